"""Taking one site through a story."""

import json
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial

from shared.api import kinds
from shared.api.objects import generation_of, name_of, uid_of
from tests.faults import picture
from tests.faults.faults import FAULTS, Fault
from tests.faults.faults.base import USERS_KINDS
from tests.faults.faults.series import Series
from tests.faults.oracles import Observation, Outcome, Violation, judge_history, judge_state
from tests.faults.points import Batch, Point, Tour
from tests.faults.site import ELECTIONS, Ground, Site, new_site
from tests.faults.waves import Wave
from tests.faults.witness import WATCHED
from tests.faults.workloads import Story, Workload, is_idle
from tests.support.waiting import eventually

QUIET = 0.6  # seconds without a write that make a cluster idle
RECORDING_QUIET = 1.2
NO_FAULT = "no fault"


@dataclass
class Result:
    point: Point
    struck: bool
    seconds: float
    violations: list[Violation] = field(default_factory=list)
    evidence: str = ""


class Unsettled(Exception):
    def __init__(self, violations: list[Violation]) -> None:
        super().__init__("; ".join(each.detail for each in violations))
        self.violations = violations


def record(ground: Ground, story: Story, patience: float) -> tuple[dict[str, Outcome], dict]:
    """A clean run: each workload's outcome, and the spec that it left."""
    outcomes, specs = {}, {}
    with new_site(ground, story.controllers) as site:
        for workload in story.workloads:
            observation = _begin(site, workload, None)
            # Until then it shows the last workload's end, which would be recorded as this one's.
            eventually(partial(witness_has_the_specs, site))
            try:
                _settle(site, workload.is_done, None, patience, quiet=RECORDING_QUIET)
            except Unsettled as failure:
                failure.add_note(f"in {workload.name}, with no fault; see {keep_evidence(site)}")
                raise
            outcomes[workload.name] = outcome = observation.outcome()
            outcome.calls = {name: asdict(call) for name, call in site.gate.recording.items()}
            if workload.has_fresh_twin:
                specs[workload.name] = site.history.get(kinds.K8SSANDRA, "demo")["spec"]
    shutil.rmtree(site.directory)
    return outcomes, specs


def deploy_fresh(ground: Ground, story: Story, spec: dict, patience: float) -> picture.Picture:
    with new_site(ground, story.controllers) as site:
        site.cluster.apply({"metadata": {"name": "demo"}, "spec": spec})
        _settle(site, is_idle, None, patience, quiet=RECORDING_QUIET)
        found = picture.of_objects(site)
    shutil.rmtree(site.directory)
    return found


def travel(
    ground: Ground,
    tour: Tour[Batch],
    clean: Mapping[str, Outcome],
    patience: float,
    report: Callable[[Result], None],
    wave: Wave | None = None,
) -> None:
    """A violation counts against every point that struck in its workload, and ends the tour."""
    faults = [FAULTS[each.fault] for each in tour.points.values()]
    last = max(i for i, each in enumerate(tour.story.workloads) if each.name in tour.points)
    env = ELECTIONS if any(each.elections for each in faults) else None
    with ExitStack() as exits:
        try:
            site = exits.enter_context(new_site(ground, tour.story.controllers, env))
        finally:
            if wave:  # the others would wait for ever, also for a site that failed to open
                exits.callback(wave.leave)
        exits.callback(site.close)
        legs = _Legs(site, clean, patience)
        for workload in tour.story.workloads[: last + 1]:
            batch = tour.points.get(workload.name)
            series = Series(FAULTS[batch.fault], site, batch.at, wave) if batch else None
            if wave and not batch and not workload.is_setup:
                # It has no point here, yet suffers the wave's fault, and is judged accordingly.
                series = Series(faults[0], site, [NO_FAULT], wave)
            started = time.monotonic()
            violations = legs.run(workload, series)
            seconds = round(time.monotonic() - started, 1)
            struck = {
                Point(workload.name, batch.fault, at): series.faults[at].struck
                for at in (batch.at if batch else ())
            }
            if not violations:
                for point, has_struck in struck.items():
                    report(Result(point, has_struck, seconds))
                continue
            evidence, blamed = keep_evidence(site), [each for each in struck if struck[each]]
            for point in blamed or struck or [Point(workload.name, NO_FAULT, site.namespace)]:
                report(Result(point, bool(blamed), seconds, violations, evidence))
            return
    shutil.rmtree(site.directory)


class _Legs:
    def __init__(self, site: Site, clean: Mapping[str, Outcome], patience: float) -> None:
        self._site, self._clean, self._patience = site, clean, patience
        self._ends: list[Outcome] = []

    def run(self, workload: Workload, series: Series | None) -> list[Violation]:
        site, clean = self._site, self._clean[workload.name]
        earlier = self._ends[-2] if workload.undoes_last else None
        rewound = bool(series and series.kind.rewinds)
        observation = _begin(site, workload, series)

        def faults_of_state() -> list[Violation]:
            self._end = observation.outcome()
            return judge_state(self._end, clean, earlier)

        settle = partial(_settle, site, workload.is_done, series, self._patience, faults_of_state)
        try:
            if series:
                settle()
                observation.expect_idleness()
                for fault in series.in_order_of_finishing():
                    fault.finish()
                    if fault.busy:
                        settle()
                site.gate.last_call = time.monotonic()
            settle()
            violations = observation.lost_rows()
        except Unsettled as failure:
            violations = failure.violations
            self._end = observation.outcome()
        self._ends.append(self._end)
        violations += [Violation("harness", each) for each in (series.errors if series else ())]
        return violations + judge_history(self._end, clean, rewound=rewound)


def _begin(site: Site, workload: Workload, series: Series | None) -> Observation:
    site.gate.open(None)
    workload.prepare(site)
    observation = Observation(site, workload, series.kind if series else Fault)
    site.gate.open(series)
    if series:
        series.arm()
    # A fault may strike before the action has returned, and reads the moment before this one.
    site.edits.append(site.edits[-1])
    workload.act(site)
    site.edits[-1] = eventually(site.proxy.now, 180)
    site.gate.last_call = time.monotonic()
    return observation


def witness_has_the_specs(site: Site) -> bool:
    def specs(objects):
        return {(uid_of(each), generation_of(each)) for each in objects}

    return all(
        specs(site.kube.list(kind, site.namespace)) == specs(site.history.all(kind))
        for kind in WATCHED
        if kind.plural in USERS_KINDS
    )


def _settle(
    site: Site, is_done, series: Series | None, patience: float, judge=list, quiet: float = QUIET
) -> None:
    """Return once the work is done, nothing is being written and `judge` finds no fault."""
    deadline, was_unready = time.monotonic() + patience, False
    while True:
        site.revive()
        now, pause = time.monotonic(), 0.1
        is_quiet = now - max(site.gate.last_call, site.history.last_change) >= quiet
        if series:
            deadline = max(deadline, series.last_strike + patience)
        if series and series.busy:
            deadline, site.gate.last_call, was_unready = now + patience, now, True
        elif is_quiet and is_done(site):
            if not site.is_ready():
                # Quiet counts from readiness, so that the first pass after a fault is judged too.
                was_unready = True
            elif was_unready:
                was_unready, site.gate.last_call = False, now
            elif judge():
                pause = 1
            else:
                return
        if now > deadline:
            raise Unsettled(_why_unsettled(site, is_done, quiet) + judge())
        time.sleep(pause)


def _why_unsettled(site: Site, is_done, quiet: float) -> list[Violation]:
    if not is_done(site):
        owners = site.history.all(kinds.K8SSANDRA) + site.history.all(kinds.MACHINE_DEPLOYMENT)
        said = [
            c["message"] for each in owners for c in each.get("status", {}).get("conditions", ())
        ]
        return [Violation("end state", f"the work was not finished: {said[:1]}")]
    if time.monotonic() - max(site.gate.last_call, site.history.last_change) < quiet:
        return [Violation("invariants", "an idle cluster is still written to")]
    return [] if site.is_ready() else [Violation("end state", "a service is not ready")]


def keep_evidence(site: Site) -> str:
    objects = {
        f"{kind} {name_of(obj)}": obj
        for (kind, _), obj in site.history.objects.copy().items()
        if kind != kinds.SECRET.name
    }
    (site.directory / "objects.json").write_text(json.dumps(objects, indent=1))
    (site.directory / "calls.txt").write_text("\n".join(site.gate.recording))
    writes = (each for each in site.proxy.writes() if each.plural != kinds.SECRET.plural)
    lines = (f"{each.status} {each.method} {each.path} {each.body.decode()}" for each in writes)
    (site.directory / "writes.txt").write_text("\n".join(lines))
    (site.directory / "simulator.txt").write_text("\n".join(map(str, site.simulator.log())))
    return str(site.directory)
