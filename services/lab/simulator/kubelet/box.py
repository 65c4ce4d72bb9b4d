"""What a stand-in program is given: its container, seen from inside."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol

from aiohttp import web
from aiohttp.typedefs import Handler

from services.lab.simulator.kubelet import inputs
from services.lab.simulator.kubelet.machine import Machine
from services.lab.simulator.kubelet.site import Site
from services.lab.simulator.listener import HangUp, hang_up
from services.lab.simulator.model.faults import Effect
from services.lab.simulator.model.state import Disk, Process
from services.lab.simulator.model.world import RECHECK, World
from shared.api.objects import Key, Obj, key_of

HEALTH = "health"  # failing it makes a program answer 503 while its pod stays Ready
START = "program"  # holding or failing it affects the start of a pod's stand-ins


class Refusal(Exception):
    """The program exits, and this is the end of its log."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


class Host(Protocol):
    """The running pod."""

    pod: Obj
    machine: Machine
    process: Process | None
    volumes: dict[str, str]  # the PersistentVolume behind each claim
    scratch: dict[str, dict[str, Any]]  # by volume


@dataclass
class Box:
    site: Site
    host: Host
    container: Obj
    address: str
    env: Mapping[str, str]
    files: Mapping[str, bytes]  # by path, as they were at the start
    set_ready: Callable[[bool], None]
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)  # unwound when it ends

    @property
    def pod(self) -> Obj:
        return self.host.pod

    @property
    def key(self) -> Key:
        return key_of(self.pod)

    @property
    def world(self) -> World:
        return self.site.world

    @property
    def command(self) -> list[str]:
        return [inputs.expand(each, self.env) for each in self.container.get("command", ())]

    @property
    def args(self) -> list[str]:
        return [inputs.expand(each, self.env) for each in self.container.get("args", ())]

    @property
    def cassandra(self) -> Process | None:
        """The process that runs in the same pod."""
        return self.host.process

    @property
    def unhealthy(self) -> bool:
        return self.world.faults.has(self.key, Effect.FAIL, HEALTH)

    async def files_now(self) -> Mapping[str, bytes]:
        return await inputs.files_of(self.site.kube, self.pod, self.container, self.address)

    def disk(self, path: str) -> Disk:
        """The persistent volume at this path, as Cassandra sees it."""
        name = self.host.volumes.get(self._writable_mount(path))
        if name is None:
            raise Refusal(f"{path} is not on a persistent volume")
        return self.world.disk(name)

    def storage(self, path: str) -> dict[str, Any]:
        """Whatever programs keep on the volume at this path. It lasts as long as that does."""
        volume = self._writable_mount(path)
        if volume in self.host.volumes:
            self.host.machine.volumes.add(self.host.volumes[volume])
            return self.site.stored.setdefault(self.disk(path), {})
        return self.host.scratch.setdefault(volume, {})

    def require_writable(self, *paths: str) -> None:
        for path in paths:
            self._writable_mount(path)

    def addresses(self, host: str) -> list[str]:
        """The pods that a connection to a name or an address may reach."""
        return self.site.backends(self.key.namespace, host)

    def members_at(self, host: str) -> list[Process]:
        """The running Cassandra processes among `addresses(host)`."""
        processes = self.world.namespaces[self.key.namespace].processes
        found = (processes.get(address) for address in self.addresses(host))
        return [each for each in found if each and not each.cut_off]

    def record(self, name: str, detail: str = "") -> None:
        """Add an entry of kind `program` to the log that tests read."""
        self.world.record(self.key, "program", name, detail)

    def fails(self, action: str) -> bool:
        return self.world.faults.strikes(self.key, Effect.FAIL, action)

    async def unheld(self, action: str) -> None:
        while self.world.faults.has(self.key, Effect.HOLD, action):  # noqa: ASYNC110
            await asyncio.sleep(RECHECK)

    async def serve(self, app: web.Application, port: int) -> None:
        """Answer HTTP on the pod's address until the container ends."""

        @web.middleware
        async def faults(request: web.Request, handler: Handler) -> web.StreamResponse:
            while self.host.machine.cut_off:  # noqa: ASYNC110 - the model has no events
                await asyncio.sleep(RECHECK)
            if self.unhealthy and request.headers.get("User-Agent") != "kube-probe":
                raise web.HTTPServiceUnavailable(text="injected fault")
            try:
                return await handler(request)
            except HangUp:
                return hang_up(request)

        app.middlewares.insert(0, faults)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        self.cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, self.address, port).start()

    def _writable_mount(self, path: str) -> str:
        """The name of the volume, or nothing for the container's own root."""
        mounts = [
            each
            for each in self.container.get("volumeMounts", ())
            if f"{path}/".startswith(each["mountPath"].rstrip("/") + "/")
        ]
        if mount := max(mounts, key=lambda each: len(each["mountPath"]), default=None):
            (volume,) = (v for v in self.pod["spec"]["volumes"] if v["name"] == mount["name"])
            if not mount.get("readOnly") and volume.keys() & {"emptyDir", "persistentVolumeClaim"}:
                return str(mount["name"])
        elif not self.container.get("securityContext", {}).get("readOnlyRootFilesystem"):
            return ""
        raise Refusal(f"{path}: Read-only file system")
