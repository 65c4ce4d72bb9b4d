"""Taking an adoption's steps, one write at a time, each conditional on what was read."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass

from services.cassandra.clients.access import Route
from services.cli.adoption import back, forward, quiet_period
from services.cli.adoption.members import Members, readings
from services.cli.adoption.plan import STOPPED_AT, Stage
from services.cli.adoption.state import AdoptionState, observe
from services.cli.adoption.steps import Step, Write
from services.cli.connection import is_transient
from services.cli.errors import CommandError
from shared.api import kinds
from shared.api.objects import Key, Obj, key_of, uid_of, version_of
from shared.api.phrases import clock
from shared.api.steps import Create, Delete, Patch, SetStatus
from shared.kube.client import Kube
from shared.kube.errors import AlreadyExists, Conflict, KubeError, NotFound

POLL_SECONDS = 1.0


@dataclass
class Driver:
    kube: Kube
    route: Route
    key: Key  # of the plan's ConfigMap
    takes_back: bool
    lost: Collection[str]  # old pods
    say: Callable[[str], None]
    last_message: str = ""

    async def run(self) -> None:
        while (pause := await self.advance()) is not None:  # noqa: ASYNC110 - it polls Kubernetes
            await asyncio.sleep(pause)

    async def advance(self) -> float | None:
        """At most one step. Returns the seconds to wait before the next, or None at the end."""
        try:
            state = await observe(self.kube, self.key)
            if state is None:
                raise CommandError(f"the plan, ConfigMap {self.key}, has been deleted meanwhile")
            step = await self._next(state)
            if step.write:
                # Another run may have turned the adoption around since it was read.
                noted = {"annotations": {STOPPED_AT: clock(state.now)}} if step.stops_member else {}
                await self._write(Patch(kinds.CONFIG_MAP, state.stored, {"metadata": noted}))
                await self._write(step.write)
        except (AlreadyExists, Conflict):
            return POLL_SECONDS / 5
        except KubeError as error:
            if not is_transient(error) and not (
                isinstance(error, NotFound) and error.reason == "NotFound"
            ):
                raise
            step = Step(f"Trying again: {error}.")
        is_repeated, self.last_message = step.message == self.last_message, step.message
        if not is_repeated:
            self.say(step.message)
        if isinstance(step.write, Delete) and step.write.kind == kinds.CONFIG_MAP:
            return None if key_of(step.write.current) == self.key else 0
        return 0 if step.write and not is_repeated else POLL_SECONDS

    async def _next(self, state: AdoptionState) -> Step:
        stage = state.plan.stage
        if self.takes_back != (stage is Stage.RETURNING):
            raise CommandError("another `ringkeeper adopt` has taken this ring the other way")
        if stage is Stage.RETURNING:
            step = next(back.returning(state, self.lost))
        else:
            step = next(
                forward.moving(state) if stage is Stage.MOVING else forward.finishing(state)
            )
        if step.needs_all_up and (cause := await self._down(state)):
            return Step(f"Waiting for every member to be up. {cause}")
        return step

    async def _down(self, state: AdoptionState) -> str | None:
        plan, pods = state.plan, {}
        for index, member in enumerate(plan.members):
            name = state.new_pod(member) if index < state.moved else member.pod
            if member.pod in self.lost:
                continue
            if not state.is_ready(name):
                return f"Pod {name} is not ready."
            pods[member.host_id] = state.pods[name]
        if self.lost:  # no read reaches all replicas then, so readiness has to do
            return None
        login = plan.login
        if login and (copy := plan.copied_secret) and copy in state.secrets:
            login = login.copy_with(secret=copy, username=None, key=None)
        secret = state.secrets.get(login.secret) if login else None
        return await Members(self.route, login, readings(login, secret)).missing(pods)

    async def _write(self, write: Write) -> None:
        match write:
            case Create(kind, obj):
                metadata = {**obj["metadata"], "namespace": self.key.namespace}
                await self.kube.create(kind, {**obj, "metadata": metadata})
            case Patch(kind, current, changes):
                await self.kube.patch(kind, key_of(current), conditional(current, changes))
            case Delete(kind, current):
                uid, version = uid_of(current), version_of(current)
                await self.kube.delete(kind, key_of(current), uid=uid, version=version)
            case SetStatus(kind, current, status):
                quiet_period.confirm(await self.kube.replace_status(kind, current, status), status)


def conditional(current: Obj, changes: Obj) -> Obj:
    seen = {field: current["metadata"][field] for field in ("uid", "resourceVersion")}
    return {**changes, "metadata": {**changes.get("metadata", {}), **seen}}
