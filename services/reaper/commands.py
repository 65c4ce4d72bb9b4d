"""What Reaper can be told."""

from dataclasses import dataclass
from datetime import datetime

from services.reaper.facts import Run, Schedule


@dataclass(frozen=True)
class Terms:
    """How a keyspace is repaired."""

    days: int
    intensity: float
    parallelism: str
    segments: int
    adaptive: bool


@dataclass(frozen=True)
class Register:
    seed: str


@dataclass(frozen=True)
class Unregister:
    cluster: str


@dataclass(frozen=True)
class AddSchedule:
    cluster: str
    keyspace: str
    owner: str
    terms: Terms
    first: datetime


@dataclass(frozen=True)
class ChangeSchedule:
    schedule: Schedule
    terms: Terms


@dataclass(frozen=True)
class DropSchedule:
    schedule: Schedule


@dataclass(frozen=True)
class StartRun:
    """A run like those that the schedule starts."""

    schedule: Schedule


@dataclass(frozen=True)
class SetState:
    work: Schedule | Run
    state: str


Call = Register | Unregister | AddSchedule | ChangeSchedule | DropSchedule | StartRun | SetState

REGISTRATION = "the cluster"


def subject_of(call: Call) -> str:
    match call:
        case Register() | Unregister():
            return REGISTRATION
        case AddSchedule():
            return f"keyspace {call.keyspace}"
        case SetState():
            return f"keyspace {call.work.keyspace_name}"
        case _:
            return f"keyspace {call.schedule.keyspace_name}"
