"""What turns a planner into a running service."""

from shared.runtime.context import Context
from shared.runtime.controller import Controller
from shared.runtime.errors import ServeError
from shared.runtime.loop import run_controllers
from shared.runtime.observer import Observer
from shared.runtime.serve import serve
from shared.runtime.settings import Settings

__all__ = [
    "Context",
    "Controller",
    "Observer",
    "ServeError",
    "Settings",
    "run_controllers",
    "serve",
]
