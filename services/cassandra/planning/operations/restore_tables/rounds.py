"""Running one job of a stage on each member, and telling who is still awaited."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeVar

from services.cassandra.model.commands import CallSidecar, Command, Job
from services.cassandra.model.table_commands import ReadTables, TableFacts
from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, waiting
from services.cassandra.planning.operations.restore import restore_sources
from services.cassandra.planning.operations.restore_tables import outcome
from shared.api.backups import snapshot_name
from shared.api.operations import RestoreTables, TableStage
from shared.api.phrases import listed
from shared.api.sidecar import Action, SidecarRequest

Answer = TypeVar("Answer")

RING = ""  # in place of a pod, for a job that is done once for all members
STATEMENTS = "statements"  # the purpose of the jobs that change the schema, or truncate
_ASK_AGAIN = timedelta(seconds=1)
_AFTER_A_REFUSAL = timedelta(seconds=5)
_LONGEST_PAUSE = timedelta(minutes=5)


@dataclass
class Round:
    left: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)  # those whose error was an answer
    causes: dict[str, str] = field(default_factory=dict)  # of the refusals that name one
    answers: dict[str, object] = field(default_factory=dict)

    @property
    def refusal(self) -> str | None:
        return self.problem_of(self.refused[0]) if self.refused else None

    def problem_of(self, pod: str) -> str:
        return ": ".join(filter(None, (pod, self.errors[pod])))

    def results(self, kind: type[Answer]) -> dict[str, Answer]:
        results = {pod: each for pod, each in self.answers.items() if isinstance(each, kind)}
        assert len(results) == len(self.answers)
        return results


def run(
    state: ClusterState,
    operation: RestoreTables,
    purpose: str,
    commands: Mapping[str, Command | None],
    until: Callable[[object], bool] = lambda result: True,
) -> Round:
    """A command of None cannot be started now."""
    found = Round()
    for pod, command in commands.items():
        name = _job_name(operation, operation.stage, purpose, pod)
        job = state.snapshot.jobs.get(name, Job())
        if job.succeeded and until(job.result):
            found.answers[pod] = job.result
            continue
        found.left.append(pod)
        if job.error:
            found.errors[pod] = job.error
        if job.cause:
            found.causes[pod] = job.cause
        if job.failure:
            found.refused.append(pod)
        if command:
            pause = _pause_after_refusal(operation, purpose, job) if job.failure else _ASK_AGAIN
            found.steps += state.attempt(name, command, pause)
    return found


def _pause_after_refusal(operation: RestoreTables, purpose: str, job: Job) -> timedelta:
    """Each try of a transfer may move a whole table again, so its pauses double."""
    if purpose not in (Action.FETCH, Action.LOAD) or job.finished is None:
        return _AFTER_A_REFUSAL
    return min(max(_AFTER_A_REFUSAL, job.finished - operation.stage_since), _LONGEST_PAUSE)


def is_still_changing(state: ClusterState, operation: RestoreTables) -> bool:
    """A job goes on after an unlock has given up its stage."""
    stages = TableStage.PREPARING, TableStage.TRUNCATING
    names = [_job_name(operation, at, STATEMENTS, RING) for at in stages]
    names += [_job_name(operation, TableStage.LOADING, Action.LOAD, p) for p in operation.loaders]
    return any(job and job.running for job in map(state.snapshot.jobs.get, names))


def _job_name(operation: RestoreTables, stage: TableStage, purpose: str, pod: str) -> str:
    return journal.job_name(f"tables-{stage}-{purpose}-{pod}", operation)


def once(
    state: ClusterState, operation: RestoreTables, purpose: str, command: Callable[[str], Command]
) -> Round:
    """Through any member that takes Ringkeeper's login."""
    contact = state.cql_contact
    return run(state, operation, purpose, {RING: command(contact) if contact else None})


def read_tables(
    state: ClusterState,
    operation: RestoreTables,
    until: Callable[[TableFacts], bool] = lambda facts: True,
    purpose: str = "read",
) -> Round:
    # No client has been sent to a ring that restoreFrom fills.
    tables = operation.script.tables if operation.request else ()
    counters = tuple(table.target for table in tables if table.has_counters)
    commands = {
        pod: ReadTables(pod, counters) if pod in state.up else None
        for pod in state.record.local_members
    }
    return run(
        state, operation, purpose, commands, lambda got: isinstance(got, TableFacts) and until(got)
    )


def order(state: ClusterState, operation: RestoreTables, verb: Action) -> Round:
    common = SidecarRequest(
        verb=verb,
        id=operation.restore_id,
        tables=operation.script.tables,
        tag=snapshot_name(operation.request) if operation.request else "",
    )
    if verb is Action.FETCH:
        common = common.copy_with(
            backup=operation.asked.backup,
            storage=operation.location,
            bandwidth=restore_sources.medusa_of(state).bytes_per_second,
        )
    commands = {
        pod: CallSidecar(pod, common.copy_with(sources=each.sources, reserve=each.reserve))
        if state.pod(pod)
        else None
        for pod, each in operation.loaders.items()
    }
    return run(state, operation, verb, commands)


def awaiting(operation: RestoreTables, doing: str, asked: Round, progress: str = "") -> Decision:
    if where := listed(filter(None, asked.left)):
        doing += f" on {where}"
    if asked.refusal:
        message = f"{doing} fails: {asked.refusal}. It is retried. {way_out(operation)}"
        return waiting(Stall.OPERATION_FAILING, message, *asked.steps)
    if asked.errors:
        message = f"{doing}; {asked.problem_of(min(asked.errors))}. {way_out(operation)}"
    else:
        message = f"{doing}{progress}. {way_out(operation)}"
    return waiting(Progress.RESTORING, message, *asked.steps)


def way_out(operation: RestoreTables) -> str:
    if operation.stage not in outcome.NO_ROW_CHANGED:
        return "unlockNextOperation gives the restore up."
    if operation.request:
        return f"Deleting RingRestore {operation.request} calls it off."
    return "Removing restoreFrom calls it off."
