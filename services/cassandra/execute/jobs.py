"""Commands that outlast a pass: each runs in the background and wakes its cluster when done."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import structlog

from services.cassandra.clients import ring_lock, statements
from services.cassandra.clients.access import Access
from services.cassandra.clients.management import (
    Management,
    ManagementBusy,
    ManagementError,
    ManagementUnreachable,
)
from services.cassandra.clients.transfers import forget_available_ranges, forget_transferred_ranges
from services.cassandra.clients.views import Detail
from services.cassandra.execute import restore_jobs, role_jobs
from services.cassandra.model import commands, table_commands
from services.cassandra.model.commands import Job, StartJob
from services.cassandra.model.ring import NoAnswer
from services.cassandra.model.ring_state import LEAVING_MODES
from services.cassandra.model.snapshot import Snapshot
from shared.api import kinds
from shared.api.node import pod_format
from shared.api.objects import Obj, key_of, uid_of
from shared.api.quantity import amount
from shared.cql.client import CqlError
from shared.kube.client import Kube
from shared.kube.errors import KubeError
from shared.runtime.settings import TRUNCATE_SECONDS
from shared.runtime.sidecar import OrderFailed, OrderUnanswered

log = structlog.get_logger()

REMEMBERED = timedelta(minutes=30)


class Jobs:
    """Of one cluster."""

    def __init__(
        self, kube: Kube, on_finish: Callable[[], None], truncate_seconds: float = TRUNCATE_SECONDS
    ) -> None:
        self._kube = kube
        self._on_finish = on_finish
        self._truncate_seconds = truncate_seconds
        self._jobs: dict[str, Job] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def states(self) -> Mapping[str, Job]:
        oldest = datetime.now(UTC) - REMEMBERED
        self._jobs = {
            name: job
            for name, job in self._jobs.items()
            if job.finished is None or job.finished > oldest
        }
        return dict(self._jobs)

    def start(self, step: StartJob, snapshot: Snapshot, access: Access) -> None:
        last = self._jobs.get(step.name, Job())
        self._jobs[step.name] = replace(last, started=datetime.now(UTC), finished=None, result=None)
        if unanswered := self._tasks.get(step.name):
            unanswered.cancel()
        self._tasks[step.name] = asyncio.create_task(self._run(step, snapshot, access))

    def close(self) -> None:
        """Cassandra carries on with what it was asked; whoever comes next asks again."""
        for task in self._tasks.values():
            task.cancel()

    async def _run(self, step: StartJob, snapshot: Snapshot, access: Access) -> None:
        log.info("job started", job=step.name, command=repr(step.command))
        problem, unknown, result, cause = None, False, None, None
        try:
            result = await self._carry_out(step, snapshot, access)
        except (ManagementError, CqlError, KubeError, OrderFailed) as error:
            problem = str(error).rstrip(".")
            unknown = isinstance(error, ManagementUnreachable | ManagementBusy | OrderUnanswered)
            cause = error.cause if isinstance(error, OrderFailed) else None
        except Exception as error:  # a job left running for ever would stall its cluster silently
            log.exception("job crashed", job=step.name)
            problem = f"an internal error, {type(error).__name__}"
        log.info("job finished", job=step.name, error=problem)
        self._jobs[step.name] = replace(
            self._jobs[step.name],
            finished=datetime.now(UTC),
            error=problem,
            outcome_unknown=unknown,
            result=result,
            cause=cause,
        )
        del self._tasks[step.name]
        self._on_finish()

    def _note(self, name: str, progress: object) -> None:
        self._jobs[name] = replace(self._jobs[name], result=progress)

    async def _carry_out(self, step: StartJob, snapshot: Snapshot, access: Access) -> object:
        match command := step.command:
            case (
                commands.CallSidecar()
                | commands.InspectBackup()
                | commands.ReadTokens()
                | table_commands.DescribeSchema()
                | table_commands.ChangeSchema()
                | table_commands.ReadTables()
                | table_commands.TruncateTables()
            ):
                return await restore_jobs.carry_out(
                    command, snapshot, access, self._kube, self._truncate_seconds
                )
            case commands.RunWork(pod, work):
                if work.holds_rows:
                    await _forget_earlier_decommission(access, snapshot.pods[pod])
                node = await access.management(snapshot.pods[pod])
                await node.run(work, partial(self._note, step.name))
            case (
                commands.SetLive()
                | commands.RemoveHost()
                | commands.ReloadSeeds()
                | commands.StartCql()
            ):
                await _call(await access.management(snapshot.pods[command.pod]), command)
            case commands.ForgetRebuiltRanges(pod):
                async with access.admin_cql(snapshot.pods[pod]) as cql:
                    await forget_available_ranges(cql)
            case commands.StopWork(pod, action, job):
                if task := self._tasks.pop(job, None):
                    task.cancel()
                    del self._jobs[job]
                if pod_format(snapshot.pods[pod]) > 1:
                    await (await access.management(snapshot.pods[pod])).stop(action)
            case commands.ExpandClaim(name, size):
                await expand_claim(self._kube, snapshot.claims[name], size)
            case (
                commands.SetReplication()
                | commands.SetOwnReplication()
                | commands.CreateLockTable()
                | commands.ChangeLock()
            ):
                return await _over_cql(command, snapshot, access)
            case _:
                await role_jobs.carry_out(command, snapshot, access, self._kube)
        return None


async def expand_claim(kube: Kube, claim: Obj, size: str) -> None:
    spec = {"resources": {"requests": {"storage": size}}}
    changes = {"metadata": {"uid": uid_of(claim)}, "spec": spec}
    stored = await kube.patch(kinds.CLAIM, key_of(claim), changes)
    if amount(stored["spec"]["resources"]["requests"]["storage"]) < amount(size):
        raise KubeError("a mutating webhook or policy puts its size back")


async def _over_cql(
    command: commands.SetReplication
    | commands.SetOwnReplication
    | commands.CreateLockTable
    | commands.ChangeLock,
    snapshot: Snapshot,
    access: Access,
) -> object:
    pod = command.pod
    async with access.admin_cql(snapshot.pods[pod]) if pod else access.seed_cql() as cql:
        match command:
            case commands.ChangeLock(_, change):
                return await ring_lock.change(cql, change)
            case commands.CreateLockTable(_, replicas):
                await ring_lock.create(cql, replicas)
            case commands.SetOwnReplication(_, replication, foreign):
                for keyspace, replicas in replication.items():
                    await statements.set_own_replication(cql, keyspace, replicas, foreign)
            case commands.SetReplication(_, replication):
                for keyspace, replicas in replication.items():
                    await statements.set_replication(cql, keyspace, replicas)
    return None


async def _call(
    node: Management,
    command: commands.SetLive | commands.RemoveHost | commands.ReloadSeeds | commands.StartCql,
) -> None:
    match command:
        case commands.SetLive(_, line, values, log_levels):
            await node.set_live(line, values, log_levels)
        case commands.RemoveHost(_, host_id, force):
            await node.remove_host(host_id, force=force)
        case commands.ReloadSeeds():
            await node.reload_seeds()
        case commands.StartCql():
            await node.start_cql()


async def _forget_earlier_decommission(access: Access, pod: Obj) -> None:
    """A member that is still leaving resumes, since its successors have had every write."""
    view = await (await access.management(pod)).view(Detail.FORMAT_1)
    if isinstance(view, NoAnswer):
        raise ManagementUnreachable(view.error)
    if view.mode not in (*LEAVING_MODES, "DECOMMISSIONED"):
        async with access.admin_cql(pod) as cql:
            await forget_transferred_ranges(cql)
