"""The interface of a provider. tests/system/machines/test_providers.py is its contract."""

from dataclasses import dataclass
from typing import Protocol

from services.machine_scaler.planning.instances import Instance
from shared.api import machines as api
from shared.api import names
from shared.api.machines import MachineSettings
from shared.api.objects import Obj, labels_of
from shared.kube.errors import KubeError


class ProviderError(Exception):
    """Its message is shown to the user, on the Machine or the MachineClass."""


FAILURES = (ProviderError, KubeError)


class Provider(Protocol):
    """It serves one MachineClass, and sees and touches no instance of another.

    Instances go by their Machine's name. A failure is raised, and never passes for absence.
    """

    async def create(self, name: str, settings: MachineSettings) -> None:
        """Make the instance, or finish making it. However often it is called, there is one."""

    async def find(self, name: str) -> Instance | None:
        """None until `create` has got to its end."""

    async def protect(self, name: str) -> None:
        """Make a deletion by anyone else wait for `delete`, where the provider has a way."""

    async def delete(self, name: str) -> bool:
        """Destroy all that `create` made, without draining. True once nothing is left."""

    async def list(self) -> list[Instance]: ...


@dataclass(frozen=True)
class Inventory:
    """The labels that tie instances to a class. They hold no UID, so they outlast a restore."""

    namespace: str
    class_name: str

    @property
    def selector(self) -> dict[str, str]:
        return {api.INVENTORY: names.machine_pool(self.namespace, self.class_name)}

    def labels(self, name: str) -> dict[str, str]:
        return {**self.selector, api.INSTANCE: name}

    def holds(self, name: str, obj: Obj) -> bool:
        return self.labels(name).items() <= labels_of(obj).items()
