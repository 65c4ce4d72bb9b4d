"""A pod's status in the kubelet's words, and the writing of it."""

import asyncio
import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from services.lab.simulator.kubelet.mirror import RETRY
from shared.api.kinds import Kind
from shared.api.objects import Obj, key_of, uid_of
from shared.kube.client import Kube, path_of
from shared.kube.errors import Conflict, KubeError, NotFound, Rejected

log = logging.getLogger(__name__)


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def patch_status(kube: Kube, kind: Kind, obj: Obj, status: Obj) -> None:
    """Keep trying while the API server is away. Conditions of other types are left alone."""
    key = key_of(obj)
    while True:
        try:
            await kube.request(
                "PATCH",
                path_of(kind, key.namespace, key.name, "status"),
                {"metadata": {"uid": uid_of(obj)}, "status": status},
                content_type="application/strategic-merge-patch+json",
            )
        except (NotFound, Conflict):
            return
        except KubeError as error:
            log.warning("status of %s %s: %s", kind.name, key, error)
            if isinstance(error, Rejected) and error.status == 422:
                return
            await asyncio.sleep(RETRY)
        else:
            return


@dataclass
class Container:
    name: str
    image: str
    state: dict[str, Any] = field(default_factory=dict)
    last_state: dict[str, Any] = field(default_factory=dict)
    ready: bool = False
    restarts: int = 0

    @property
    def running(self) -> bool:
        return "running" in self.state

    def wait(self, reason: str, message: str = "") -> None:
        self._leave_state()
        self.state, self.ready = {"waiting": {"reason": reason, "message": message}}, False

    def back_off(self, seconds: float) -> None:
        message = f"back-off {seconds:g}s restarting failed container={self.name}"
        self.wait("CrashLoopBackOff", message)

    def run(self, ready: bool) -> None:
        self._leave_state()
        self.restarts += bool(self.last_state)
        self.state, self.ready = {"running": {"startedAt": timestamp()}}, ready

    def end(self, code: int, message: str = "") -> None:
        ended = {
            "exitCode": code,
            "reason": "Error" if code else "Completed",
            "message": message,
            "startedAt": self.state.get("running", {}).get("startedAt", timestamp()),
            "finishedAt": timestamp(),
        }
        self.state, self.ready = {"terminated": ended}, False

    def wire(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "image": self.image,
            "imageID": "",
            "ready": self.ready,
            "started": self.running,
            "restartCount": self.restarts,
            "state": self.state,
            "lastState": self.last_state,
        }

    def _leave_state(self) -> None:
        if "terminated" in self.state:
            self.last_state = self.state


class PodStatus:
    def __init__(self, pod: Obj, host_address: str) -> None:
        spec = pod["spec"]
        self.init = [Container(c["name"], c["image"]) for c in spec.get("initContainers", ())]
        self.main = [Container(c["name"], c["image"]) for c in spec["containers"]]
        self.sidecars: list[Container] = []  # init containers that keep running
        self.address = ""
        self.phase = "Pending"
        self.initialized = not self.init
        self._host_address = host_address
        self._start_time = timestamp()
        self._transitions: dict[str, tuple[bool, str]] = {}
        for container in (*self.init, *self.main):
            container.wait("PodInitializing" if self.init else "ContainerCreating")

    @property
    def ready(self) -> bool:
        return all(container.ready for container in (*self.sidecars, *self.main))

    def unreachable(self) -> dict[str, Any]:
        """All that the node controller says of a pod on a silent node."""
        return {"conditions": [self._condition("Ready", False)]}

    def wire(self) -> dict[str, Any]:
        status = {
            "phase": self.phase,
            "startTime": self._start_time,
            "hostIP": self._host_address,
            "hostIPs": [{"ip": self._host_address}],
            "conditions": [
                self._condition("PodReadyToStartContainers", bool(self.address)),
                self._condition("Initialized", self.initialized, "ContainersNotInitialized"),
                self._condition("ContainersReady", self.ready, "ContainersNotReady"),
                self._condition("Ready", self.ready, "ContainersNotReady"),
            ],
            "initContainerStatuses": [container.wire() for container in self.init],
            "containerStatuses": [container.wire() for container in self.main],
        }
        if self.address:
            status |= {"podIP": self.address, "podIPs": [{"ip": self.address}]}
        return status

    def _condition(self, name: str, holds: bool, reason: str | None = None) -> dict[str, Any]:
        if name not in self._transitions or self._transitions[name][0] != holds:
            self._transitions[name] = holds, timestamp()
        return {
            "type": name,
            "status": str(holds),
            "reason": None if holds else reason,
            "lastTransitionTime": self._transitions[name][1],
        }
