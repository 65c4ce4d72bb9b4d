"""What to do about one cluster's Reaper."""

from dataclasses import replace

from services.reaper import commands, facts
from services.reaper.commands import Call
from services.reaper.facts import Inventory, Snapshot
from services.reaper.planning import admin_port, ages, credentials, manifests, pausing, schedules
from shared.api import kinds, names, node
from shared.api.objects import Obj
from shared.api.phrases import listed
from shared.api.report import Concern, Report, State
from shared.api.steps import Confirm, Create, Patch, Plan
from shared.workloads import plans, pods, reports
from shared.workloads.build import Child
from shared.workloads.intent import intent_of, plain
from shared.workloads.spec_checks import heap_fault
from shared.workloads.view import View


def plan(snapshot: Snapshot, wake_after: float = plans.CHECK_SECONDS) -> Plan[Call]:
    view = snapshot.view
    if not view.active:
        return plans.withdraw(view)
    if refusal := reports.joined_ring_problem(view):
        return plans.plan(view, (), refusal, complete=False)
    stored = (*manifests.data(view), *credentials.generated(view))
    basis = (*stored, *manifests.network(view))
    if problem := reports.ring_problem(view):
        # Reaper's tables are in the ring, so its pod stops when the ring is stopped.
        is_stopped = problem.state is State.SUSPENDED
        return plans.plan(view, basis if is_stopped else (), problem, complete=is_stopped)
    assert view.record is not None
    cluster = facts.symbolic_name(view.record.cluster_name)
    if not cluster.strip("."):
        message = "Reaper needs an ASCII letter or digit in cassandra.clusterName. Disable reaper."
        return plans.plan(view, (), reports.stalled("UnusableClusterName", message), complete=False)

    if danger := next(manifests.open_ports(view.spec.reaper.pod_template), None):
        refusal = reports.stalled("InvalidSpec", f"reaper.podTemplate: {danger}.")
        return plans.plan(view, basis, refusal, complete=False)

    # A change of its keyspace's replication must not keep a running Reaper from being paused.
    data_problem = reports.data_problem(view, basis)
    is_new = view.get(kinds.DEPLOYMENT, view.name()) is None
    problem = (data_problem or _members_problem(view)) if is_new else None
    if problem := problem or credentials.problem(snapshot):
        return plans.plan(view, basis, problem, complete=False, wake_after=wake_after)

    snapshot, out_of_reach = schedules.within_reach(snapshot)
    environment = credentials.environment(snapshot)
    pause = pausing.decide(view, snapshot.inventory, cluster)
    # One that runs without the proxy gets it when its pod is replaced anyway.
    kept = admin_port.kept_pod(view, manifests.deployment(snapshot, environment, has_proxy=False))
    workload = manifests.deployment(snapshot, environment, has_proxy=not kept)
    basis = (*stored, *manifests.network(view, kept))
    known = ages.ages_of(snapshot, cluster)
    wanted = (pausing.journal(view, pause), ages.ledger(view, known), *basis, environment, workload)
    calls, report = _repairs(snapshot, pause, cluster)
    if snapshot.inventory and snapshot.keyspaces is not None:
        report = ages.with_ages(report, view, snapshot.keyspaces, known)
    report = report.copy_with(warnings=(*report.warnings, *out_of_reach))
    if kept:
        report = report.copy_with(
            warnings=(*report.warnings, admin_port.waits_for_restart(view, kept))
        )
    if refusal := _heap_problem(view, workload):  # the pod that runs goes on with its repairs
        wanted = tuple(each for each in wanted if each is not workload)
    if problem := refusal or reports.gravest(reports.workload_problem(view, wanted), data_problem):
        report = report.copy_with(
            state=problem.state, reason=problem.reason, message=problem.message
        )
    planned: Plan[Call] = plans.plan(
        view, wanted, report, complete=not refusal, then=calls, wake_after=wake_after
    )
    return replace(planned, steps=tuple(sorted(planned.steps, key=_risk)))


def _heap_problem(view: View, workload: Child) -> Report | None:
    """Only a change is refused. A Reaper that has been running so gets a warning."""

    def memory(deployment: Obj) -> object:
        intent = intent_of(deployment["spec"]["template"]) or {}
        return intent.get("settings", {}).get("heapMib"), plain(intent.get("resources"))

    current = view.get(kinds.DEPLOYMENT, view.name())
    if current and memory(current) == memory(workload.obj):
        return None
    fault = heap_fault(view.spec.reaper, view.spec.reaper.asked_heap)
    return reports.stalled("InvalidSpec", f"reaper.heapSize {fault.message}.") if fault else None


def _risk(step: object) -> int:
    """The API server may refuse what a user wrote, and that must not keep repairs from pausing."""
    if isinstance(step, Confirm):  # of the record, for the Deployment's sake
        return 1
    if not isinstance(step, Create | Patch):
        return 0
    return {kinds.DEPLOYMENT: 1, kinds.INGRESS: 2}.get(step.kind, 0)


def _repairs(snapshot: Snapshot, pause: pausing.Pause, cluster: str) -> tuple[list[Call], Report]:
    view, inventory = snapshot.view, snapshot.inventory
    if inventory is None:
        message = f"Reaper's API fails: {snapshot.api_problem or 'no pod answers'}."
        return [], reports.stalled("ApiFailing", message)
    calls: list[Call] = list(pause.calls)
    cause = pausing.cause(view)
    if not cause:
        calls += _upkeep(snapshot, inventory, cluster)
    report = _verdict(snapshot, inventory, calls, cluster)
    if cause:
        paused = Concern(reason="RepairsPaused", message=f"Repairs are paused: {cause}.")
        report = report.copy_with(warnings=(paused,))
    elif by_hand := sorted(
        each.keyspace_name
        for each in inventory.schedules
        if each.state == "PAUSED" and each.cluster_name == cluster and each.id not in pause.held
    ):
        message = f"Someone has paused the repair schedule of {listed(by_hand)} in Reaper."
        report = report.copy_with(warnings=(Concern(reason="SchedulePaused", message=message),))
    subjects = {commands.subject_of(each) for each in calls} - {commands.REGISTRATION}
    if refused := sorted(subjects & snapshot.refusals.keys()):
        message = f"Reaper refuses a change for {refused[0]}: {snapshot.refusals[refused[0]]}"
        report = report.copy_with(degraded=(Concern(reason="ScheduleRefused", message=message),))
    return calls, report


def _upkeep(snapshot: Snapshot, inventory: Inventory, cluster: str) -> list[Call]:
    view = snapshot.view
    # A ring made from another's backup has that one's registration, whose seed is not ours.
    inherited = {
        each.cluster_name
        for each in inventory.schedules
        if each.owner.startswith(facts.OWNER_PREFIX)
        and (each.owner, each.cluster_name) != (facts.owner_name(view), cluster)
    }
    if inherited:
        return [commands.Unregister(name) for name in sorted(inherited)]
    calls: list[Call] = []
    # A refusal is cleared only by a call that works.
    if not _is_registered(inventory, cluster) or commands.REGISTRATION in snapshot.refusals:
        calls.append(commands.Register(manifests.seed_name(view)))
    if snapshot.keyspaces is not None:
        calls += schedules.calls_for(view, inventory, snapshot.keyspaces, cluster)
    return calls


def _verdict(snapshot: Snapshot, inventory: Inventory, calls: list[Call], cluster: str) -> Report:
    if refusal := snapshot.refusals.get(commands.REGISTRATION):
        return _members_problem(snapshot.view) or reports.stalled(
            "RegistrationFailed",
            f"Reaper cannot register the cluster: {refusal}. It must reach every member on port "
            f"{node.JMX_PORT}; its log has the cause.",
        )
    is_inherited = any(isinstance(each, commands.Unregister) for each in calls)
    if is_inherited or not _is_registered(inventory, cluster):
        return reports.waiting("Registering", "Registering the cluster with Reaper.")
    if snapshot.jmx_problem:
        return _members_problem(snapshot.view) or reports.stalled(
            "JmxFailing",
            f"Reaper reaches no member on port {node.JMX_PORT}: {snapshot.jmx_problem}. If Secret "
            f"{names.jmx_name(snapshot.view.cluster)} has changed, restart the members with "
            "`ringkeeper task restart NAME`; otherwise check network policies.",
        )
    if snapshot.keyspaces is None:
        message = f"Cannot read the ring's keyspaces: {snapshot.schema_problem}."
        return reports.waiting("SchemaUnreadable", message)
    scheduled = {each.keyspace_name for each in inventory.schedules if each.cluster_name == cluster}
    if not scheduled and any(isinstance(each, commands.AddSchedule) for each in calls):
        return reports.waiting("Scheduling", "Scheduling repairs.")
    keyspaces = "keyspace" if len(scheduled) == 1 else "keyspaces"
    return reports.ready(f"Reaper has repair schedules for {len(scheduled)} {keyspaces}.")


def _is_registered(inventory: Inventory, cluster: str) -> bool:
    return cluster in {*inventory.clusters, *(each.cluster_name for each in inventory.schedules)}


def _members_problem(view: View) -> Report | None:
    """Reaper's first start creates tables, which takes a whole ring on one release."""
    if view.record and (view.record.upgrade or view.record.on_another_line):
        return reports.waiting("WaitingForCassandra", "Waiting for Cassandra's upgrade to finish.")
    for name, pod in sorted(manifests.members(view).items()):
        if pod is None or not pods.is_ready(pod):
            return reports.waiting("WaitingForCassandra", f"Waiting for {name} to be ready.")
        if not _serves_jmx(pod):
            message = f"Waiting for {name} to restart with remote JMX."
            return reports.waiting("WaitingForCassandra", message)
    return None


def _serves_jmx(pod: Obj) -> bool:
    return any(each["name"] == node.JMX_VOLUME for each in pod["spec"].get("volumes", ()))
