"""How a process of services fails."""


class ServeError(Exception):
    """The process cannot start, or a service in it has crashed."""
