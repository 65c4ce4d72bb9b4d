"""What the planners and the providers say to each other."""

from dataclasses import dataclass

from shared.api.machines import MachineSettings
from shared.api.steps import DestroysMachine, RemovesPods


@dataclass(frozen=True)
class Instance:
    """A provider's counterpart of a Machine. It has that Machine's name."""

    name: str
    provider_id: str | None  # its Node's, once the provider knows it
    progress: str = ""  # in the provider's own words
    deleting: bool = False  # it has been deleted at the provider, and is not gone yet
    unprotected: bool = False  # such a deletion could be made to wait for its Machine's, and is not


@dataclass(frozen=True)
class CreateInstance:
    name: str
    settings: MachineSettings


@dataclass(frozen=True)
class DestroyInstance(DestroysMachine):
    name: str


@dataclass(frozen=True)
class EvictPods(RemovesPods):
    """Unlike a series of `Evict`, it goes on past a pod whose budget refuses."""


@dataclass(frozen=True)
class ProtectInstance:
    name: str


Call = CreateInstance | DestroyInstance | EvictPods


@dataclass(frozen=True)
class Failure:
    """How the last call of one sort ended."""

    message: str
    retry_in: float  # seconds; none or fewer once it may be tried again
