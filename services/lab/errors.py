"""How the lab fails: with one sentence that a person can act on."""


class LabError(Exception):
    """Something that the user can read and put right. It is shown without a traceback."""
