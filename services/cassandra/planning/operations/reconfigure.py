"""Settings without a restart: one member takes them and reads them back, and then the rest do."""

from collections.abc import Iterator
from datetime import timedelta

from services.cassandra.config.yaml_keys import release_line
from services.cassandra.manifests.pod import RENDERING, rendering_for, rendering_of
from services.cassandra.model import live_changes, pods
from services.cassandra.model.commands import SetLive
from services.cassandra.model.intent import Intent, intent_of
from services.cassandra.planning import journal, rechecks
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, Wait
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.procedure import Procedure, Proposer, Purpose
from shared.api import kinds, node
from shared.api.objects import Obj, annotations_of, name_of
from shared.api.operations import Footprint, Lane, LiveChange, Reconfigure
from shared.api.phrases import listed
from shared.api.steps import Ownership, Patch
from shared.workloads.intent import INTENT

BATCH = 50
# A refusal is mostly for good, and each try sets the other values and sets them back.
REFUSED_PAUSE = timedelta(seconds=30)


def propose(state: ClusterState) -> Decision | None:
    waiting = [pod for pod in state.live_changes if _can_take(state, pod)]
    if not waiting:
        return None
    change = state.live_changes[waiting[0]]
    alike = [pod for pod in waiting if state.live_changes[pod] == change]
    batch = alike[: BATCH if _is_proven(state, change) else 1]
    operation = Reconfigure(
        cause=f"{listed(live_changes.names(change))} changed",
        since=state.now,
        footprint=Footprint(lane=Lane.SETTINGS),
        pods=tuple(batch),
        change=change,
    )
    # A pod that is seen as it once was lacks what it has taken since.
    as_seen = rechecks.of_pods(state, batch[:1])
    begun = journal.begin_beside(state.record, operation)
    return Decision(begun, wait=_setting(operation), preconditions=as_seen)


def step(state: ClusterState, operation: Reconfigure, refusal: Wait | None) -> Decision:
    """It is carried through if the spec moves on, since a JVM may have the values already."""
    steps: list[Step] = []
    wait, left = _setting(operation), list(_unset(state, operation))
    for name, pod, old in left:
        job_name = journal.job_name(f"set-{pods.incarnation(pod)}", operation)
        job, command = state.snapshot.jobs.get(job_name), _command(name, old, operation.change)
        if job and job.succeeded:
            steps.append(_note_on(state, pod, old, operation.change))
        elif job and job.failure:
            if state.live_changes.get(name) != operation.change and not job.running:
                ended = journal.end(state.record, operation, state.now, Outcome.FAILED, job.error)
                return Decision(ended)
            wait = Wait(
                Stall.SETTING_REFUSED,
                f"Cassandra in {name} refuses a setting: {job.error}. Correct or revert it; or to "
                f"try it at a start, run `ringkeeper task restart {state.cluster} --pod {name}`.",
            )
            steps += state.attempt(job_name, command, REFUSED_PAUSE)
        else:
            steps += state.attempt(job_name, command)
    if not left:
        return Decision(journal.end(state.record, operation, state.now))
    return Decision(steps=tuple(steps), wait=wait)


def describe(state: ClusterState) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for pod, change in state.live_changes.items():
        groups.setdefault(", ".join(live_changes.names(change)), []).append(pod)
    for names, members in groups.items():
        yield f"Set {names} live, with no restart, on {listed(members)}."


def _can_take(state: ClusterState, pod: str) -> bool:
    """Cassandra has no bean for the logins' consistency level until it takes logins."""
    needs_bean = state.live_changes[pod].auth_reads_one is not None
    return state.ring.view(pod) is not None and (pod in state.up or not needs_bean)


def _unset(state: ClusterState, operation: Reconfigure) -> Iterator[tuple[str, Obj, Intent]]:
    """A member that has stopped answering is left out, and gets a turn of its own later."""
    for name in operation.pods:
        pod, view = state.pod(name), state.ring.view(name)
        old = intent_of(pod) if pod else None
        if pod is None or old is None or view is None or view.mode == "STARTING":
            continue
        if not view.has_stopped and live_changes.live_change(
            old, live_changes.applied(old, operation.change)
        ):
            yield name, pod, old


def _is_proven(state: ClusterState, change: LiveChange) -> bool:
    others = (state.snapshot.pods[name] for name in state.up if name not in state.live_changes)
    return any(
        intent and not live_changes.live_change(intent, live_changes.applied(intent, change))
        for intent in map(intent_of, others)
    )


def _command(pod: str, old: Intent, change: LiveChange) -> SetLive:
    values, levels = live_changes.jmx_values(old, change), live_changes.logger_levels(old, change)
    return SetLive(pod, release_line(old.version), values, levels)


def _note_on(state: ClusterState, pod: Obj, old: Intent, change: LiveChange) -> Patch:
    """Conditional on the pod's version, so it fails if the container has started anew since."""
    new, earlier = (
        live_changes.applied(old, change),
        annotations_of(pod).get(node.LIVE_SETTINGS, ""),
    )
    annotations = {
        INTENT: new.encode(),
        node.LIVE_SETTINGS: live_changes.for_next_start(earlier, old, change),
    }
    # Or status would say that the pod has something to take at its next restart.
    place, image = state.rack_of(name_of(pod)).place, state.snapshot.helper_image
    before, after = (rendering_for(place, each, state.record, image) for each in (old, new))
    if after and rendering_of(pod) == before:
        annotations[RENDERING] = after
    return Patch(kinds.POD, pod, {"metadata": {"annotations": annotations}}, Ownership.FOREIGN)


def _setting(operation: Reconfigure) -> Wait:
    names = listed(live_changes.names(operation.change))
    return Wait(Progress.RECONFIGURING, f"Setting {names} on {listed(operation.pods)}.")


PROCEDURE = Procedure((Proposer(Purpose.RECONFIGURE, propose, describe),), step)
