"""Runs the stand-in program of one container, and starts it again when it ends."""

import asyncio
import logging
from collections.abc import Callable

import aiohttp

from services.lab.simulator.kubelet import inputs
from services.lab.simulator.kubelet.box import START, Box, Host, Refusal
from services.lab.simulator.kubelet.mirror import RETRY
from services.lab.simulator.kubelet.site import Site
from services.lab.simulator.kubelet.status import Container
from services.lab.simulator.programs import Program
from shared.api.objects import Obj, is_deleting
from shared.kube.errors import KubeError

FIRST_BACKOFF = 0.2
LONGEST_BACKOFF = 2.0

log = logging.getLogger(__name__)


def next_backoff(seconds: float) -> float:
    return min(max(seconds * 2, FIRST_BACKOFF), LONGEST_BACKOFF)


class Supervisor:
    def __init__(
        self,
        site: Site,
        host: Host,
        address: str,
        spec: Obj,
        status: Container,
        program: Program,
        changed: Callable[[], None],
    ) -> None:
        self._site, self._host, self._address = site, host, address
        self._spec, self._status, self._program, self._changed = spec, status, program, changed
        self._willing = asyncio.Event()  # the program calls itself ready
        self._killed = asyncio.Event()

    def kill(self) -> None:
        self._killed.set()

    async def run(self, to_completion: bool = False) -> None:
        """For ever, or for an init container until it has succeeded."""
        backoff = FIRST_BACKOFF
        while True:
            box = await self._create()
            self._status.run(ready=False)
            self._changed()
            ending = await self._attempt(box, to_completion)
            if ending is None:
                return
            if is_deleting(self._host.pod):
                # A task group drops a cancellation that arrives together with a failure.
                raise asyncio.CancelledError
            self._status.end(ending.code, str(ending))
            box.record("exit", str(ending))
            self._status.back_off(backoff)
            self._changed()
            await asyncio.sleep(backoff)
            backoff = next_backoff(backoff)

    async def _create(self) -> Box:
        while True:
            sources = self._site.kube, self._host.pod, self._spec, self._address
            try:
                env, files = await inputs.variables_of(*sources), await inputs.files_of(*sources)
            except inputs.Missing as error:
                self._status.wait("CreateContainerConfigError", str(error))
                self._changed()
            except KubeError as error:
                log.warning("cannot create %s: %s", self._status.name, error)
            else:
                return Box(
                    self._site, self._host, self._spec, self._address, env, files, self._set_ready
                )
            await asyncio.sleep(RETRY)

    async def _attempt(self, box: Box, to_completion: bool) -> Refusal | None:
        self._willing.clear()
        self._killed.clear()
        ending = None
        try:
            async with box.cleanup, asyncio.TaskGroup() as group:
                others = group.create_task(self._await_kill()), group.create_task(self._probe())
                await box.unheld(START)
                if box.fails(START):
                    raise Refusal("injected fault")
                box.record("start", self._status.name)
                await self._program.run(box)
                if to_completion:
                    for task in others:
                        task.cancel()
                else:
                    self._set_ready(True)
        except* Exception as errors:
            error = errors.exceptions[0]
            if not isinstance(error, Refusal):
                log.error("the stand-in in %s failed", box.key, exc_info=error)
            ending = error if isinstance(error, Refusal) else Refusal(repr(error))
        return ending

    async def _await_kill(self) -> None:
        await self._killed.wait()
        raise Refusal("", 137)

    def _set_ready(self, ready: bool) -> None:
        if ready:
            self._willing.set()
        else:
            self._willing.clear()
            self._status.ready = False
            self._changed()

    async def _probe(self) -> None:
        """The container's own probes must pass once, so that a wrong port or path shows."""
        while await self._willing.wait():
            if not self._status.ready and await self._probes_pass() and self._willing.is_set():
                self._status.ready = True
                self._changed()
            await asyncio.sleep(RETRY)

    async def _probes_pass(self) -> bool:
        ports = {each.get("name"): each["containerPort"] for each in self._spec.get("ports", ())}
        try:
            for name in ("startupProbe", "readinessProbe", "livenessProbe"):
                probe = self._spec.get(name, {})
                if get := probe.get("httpGet"):
                    url = f"http://{self._address}:{ports.get(get['port'], get['port'])}"
                    async with aiohttp.request(
                        "GET",
                        url + get.get("path", "/"),
                        headers={"User-Agent": "kube-probe"},
                        allow_redirects=False,
                        raise_for_status=True,
                    ):
                        pass
                elif target := probe.get("tcpSocket") or probe.get("grpc"):
                    port = ports.get(target["port"], target["port"])
                    (await asyncio.open_connection(self._address, port))[1].close()
        except (aiohttp.ClientError, OSError):
            return False
        return True
