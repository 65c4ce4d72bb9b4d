"""Taking trials through their steps, in scenes that are kept while each revert works."""

import itertools
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from services.lab.client import ApiError
from shared.api import kinds, names, node
from shared.api.objects import name_of
from tests.faults import picture, workloads
from tests.faults.command import Report
from tests.faults.oracles import Violation
from tests.faults.people.attempt import COPY, QUORUM, RESTART
from tests.faults.people.fields import reading, scenes
from tests.faults.people.fields.reading import READY, RECONCILING, STALLED
from tests.faults.people.fields.trials import GOOD, Action, Step, Trial, objections, resolved
from tests.faults.points import Point
from tests.faults.site import Ground, Site, new_site
from tests.faults.suite import for_each
from tests.faults.touring import Result, Unsettled, keep_evidence
from tests.support.reaper import QUICK_POLLS

NAMED, HONOURED, REVERTS = "names the cause", "honoured", "reverts"
_BATCH = 10  # fields that share a scene
_SETUP_PATIENCE = 120
_LONGEST = 8  # times the patience, however much goes on
# These outlive the field that brought them about.
_RETAINED = tuple(
    f"{each.name} "
    for each in (
        *(kinds.CLAIM, kinds.SECRET, kinds.CONFIG_MAP, kinds.KEYSPACE, kinds.ROLE),
        *(kinds.RING_BACKUP, kinds.MACHINE_SET),
    )
)


class Stage:
    """A scene in a site, and its subject."""

    def __init__(self, site: Site, scene: scenes.Scene, patience: float) -> None:
        self.site, self.scene, self.patience = site, scene, patience
        self.name = scene.name
        self._numbers = itertools.count(1)

    def subject(self):
        return self.site.history.get(self.scene.kind, self.name)

    def status(self) -> reading.Status:
        site, kind = self.site, kinds.MACHINE if self.scene.user else self.scene.kind
        status = reading.status_of(kind, site.history.get(kind, self.name))
        rings = map(name_of, site.history.all(kinds.K8SSANDRA))
        if status.state == READY and not all(workloads.is_idle(site, each) for each in rings):
            return reading.Status(RECONCILING, f"a ring is busy; {status.words}")
        return status

    def children(self) -> picture.Picture:
        return reading.children(self.site, self.scene.kind, self.name)

    def facts(self) -> set[str]:
        found = reading.facts(self.site, self.children(), self.subject())
        return found | set(self.scene.facts(self.site))

    def write(self, spec: Mapping, *, anew: bool = False) -> str | None:
        """The API server's refusal, if any."""
        site, kind = self.site, self.scene.kind
        spec = resolved(spec, lambda late: late.read(site))
        if anew:
            self.remove()
            # What the last one left behind would be adopted.
            self.name = f"{self.scene.name}{next(self._numbers)}"
        try:
            if self.subject():
                changes = [{"op": "replace", "path": "/spec", "value": spec}]
                stored = site.kube.patch(kind, self.name, changes, site.namespace)
            else:
                stored = self._create(kind, spec)
                if self.scene.user:
                    self._create(kinds.MACHINE, self.scene.user(self.name))
        except ApiError as error:
            if error.status not in (400, 422):
                raise
            return error.message
        self.wait(partial(self._unseen, stored))
        return None

    def remove(self) -> None:
        site = self.site
        for kind in (*([kinds.MACHINE] if self.scene.user else ()), self.scene.kind):
            site.kube.delete(kind, self.name, site.namespace)
            self.wait(lambda kind=kind: site.history.get(kind, self.name) and f"{self.name} stays")

    def reach(self, state: str, says: str = "") -> None:
        def unmet() -> str | None:
            now = self.status()
            # A wait that has become a stall still says what it waits for.
            fits = now.state == state or (state, now.state) == (RECONCILING, STALLED)
            if not (fits and re.search(says, now.words)):
                return f"it is not {state} with {says!r}, but {now.state}: {now.words}"
            return None

        self.wait(unmet, NAMED if says else "ready")

    def wait(self, unmet: Callable[[], object], oracle: str = "ready", pause: float = 0.1) -> None:
        site, started = self.site, time.monotonic()
        while problem := unmet():
            site.revive()
            now = time.monotonic()
            is_stuck = now - max(started, site.history.last_change) > self.patience
            if is_stuck or now - started > _LONGEST * self.patience:
                raise Unsettled([Violation(oracle, str(problem))])
            time.sleep(pause)

    def _create(self, kind, spec):
        if kind == kinds.MACHINE_CLASS:
            scenes.watch_nodes(self.site, self.name)
        obj = {"metadata": {"name": self.name}, "spec": spec}
        return self.site.kube.create(kind, obj, self.site.namespace)

    def _unseen(self, stored) -> str | None:
        seen, wanted = self.subject(), stored["metadata"]["generation"]
        gone = ("deleted", self.scene.kind.name, self.name) in self.site.history.lives[-200:]
        is_seen = seen["metadata"]["generation"] >= wanted if seen else gone
        return None if is_seen else "the witness has not seen the edit"


@contextmanager
def staged(ground: Ground, scene: scenes.Scene, patience: float) -> Iterator[Stage]:
    # No call is intercepted here, so the services go straight to the API server.
    env = QUICK_POLLS | {"KUBECONFIG": str(ground.lab.kubeconfig)}
    with new_site(ground, scene.services, env) as site, ExitStack() as exits:
        exits.callback(site.simulator.undo)
        scenes.furnish(site)
        for prepare in scene.before:
            prepare(site, exits)
        stage = Stage(site, scene, _SETUP_PATIENCE)
        if scene.after:
            stage.write(scene.spec)
            stage.reach(READY)
        for prepare in scene.after:
            prepare(site, exits)
        stage.patience = patience
        yield stage


class Run:
    """One trial on a stage."""

    def __init__(self, stage: Stage, trial: Trial) -> None:
        self.stage, self.trial, self.entry = stage, trial, trial.entry
        self._expected: picture.Picture = {}

    def begin(self) -> None:
        stage = self.stage
        if self.entry.anew:
            stage.remove()
            return
        if stage.name != stage.scene.name:
            stage.remove()
            stage.name = stage.scene.name
        patience, stage.patience = stage.patience, _SETUP_PATIENCE / 2
        try:
            self._apply(self.trial.start)
            stage.reach(READY)
            self._expected = self._at_rest()
        finally:
            stage.patience = patience

    def take(self, step: Step) -> list[Violation]:
        site, found = self.stage.site, []
        harm, lives = site.simulator.violations(), len(site.history.lives)
        running = {
            (each.name, name_of(obj)) for each in _REPLACEABLE for obj in site.history.all(each)
        }
        site.simulator.reset_most_down()
        try:
            if step.action in GOOD:
                self._give(step)
            elif step.action is Action.REVERT:
                self._revert(step)
            else:
                self._spoil(step)
        except Unsettled as failure:
            found += failure.violations
        if self.entry.anew and self.stage.scene.kind.name not in _REQUESTS:
            return found  # the subject's own members and machines come and go with it
        fresh = (each for each in site.simulator.violations() if each not in harm)
        found += [Violation(COPY, f"{each.kind}: {each.pod}: {each.detail}") for each in fresh]
        if (down := site.simulator.most_down()) > self.entry.most_down:
            found.append(Violation(QUORUM, f"{down} members were down together"))
        ended = Counter(
            name
            for what, kind, name in site.history.lives[lives:]
            if what == "deleted" and (kind, name) in running and _is_guarded(kind, name)
        )
        for name, times in ended.items():
            allowed = self._restarts(step, name)
            if times > allowed:
                found.append(Violation(RESTART, f"{name} went {times} times, not {allowed}"))
        return found

    def _restarts(self, step: Step, name: str) -> int:
        may = self.entry.restarts and re.match(self.entry.restarts, name)
        if not may or step.action in (Action.REFUSED, Action.EDIT):
            return 0
        return self.entry.rolls

    def _give(self, step: Step) -> None:
        stage, simulator = self.stage, self.stage.site.simulator
        if self.entry.anew:
            stage.remove()
        before, mark = stage.facts(), len(simulator.log())
        self._apply(step.spec, anew=self.entry.anew)
        stage.reach(step.ends or READY)

        def unhonoured() -> str | None:
            changed = before ^ stage.facts()
            if not step.says:
                return None if changed else "nothing has changed"
            # The controllers' own reads name every keyspace, whatever the field says.
            entries = (each for each in simulator.log()[mark:] if each.name != "select")
            done = (f"{e.pod} {e.kind} {e.name} {e.detail}" for e in entries)
            lines = [*sorted(changed), *done, stage.status().words]
            shown = any(re.search(step.says, each) for each in lines)
            return None if shown else f"nothing shows {step.says!r}: {str(lines)[-600:]}"

        if not self.entry.latent:
            stage.wait(unhonoured, HONOURED, pause=0.5)
            stage.reach(step.ends or READY)
        if self.entry.lasting:
            self._expected = self._at_rest()

    def _spoil(self, step: Step) -> None:
        stage, is_edit = self.stage, step.action is Action.EDIT
        before, earlier = _specs(stage.children()), (stage.subject() or {}).get("spec")
        refusal = stage.write(step.spec, anew=self.entry.anew and not is_edit)
        if refusal and not re.search(step.says, refusal):
            raise Unsettled([Violation(NAMED, f"the API server says {refusal!r}")])
        if refusal:
            return
        stage.reach(step.ends or STALLED, step.says)
        is_refused = is_edit or (step.action is Action.REFUSED and not self.entry.anew)
        if is_refused and step.ends == READY:  # it goes on as if the field were not set
            before = _specs(self._expected)
            stage.wait(lambda: picture.differences(_specs(stage.children()), before), NAMED, 0.5)
        if is_refused and (wrong := picture.differences(_specs(stage.children()), before)):
            raise Unsettled([Violation(NAMED, f"refused, but {each}") for each in wrong[:4]])
        if is_edit:
            self._apply(earlier)
            stage.reach(READY)

    def _revert(self, step: Step) -> None:
        stage = self.stage
        if self.entry.anew:
            stage.remove()
            rings = partial(stage.site.history.all, kinds.K8SSANDRA)
            is_idle = partial(workloads.is_idle, stage.site)
            stage.wait(lambda: [n for n in map(name_of, rings()) if not is_idle(n)], REVERTS)
            return
        self._apply(step.spec)
        stage.reach(READY)

        def unlike() -> list[str]:
            found = {
                path: value
                for path, value in stage.children().items()
                if path in self._expected or not path.startswith(_RETAINED)
            }
            return picture.differences(_lasting(found), _lasting(self._expected))[:6]

        stage.wait(unlike, REVERTS, pause=0.5)

    def _apply(self, spec: Mapping, *, anew: bool = False) -> None:
        if refusal := self.stage.write(spec, anew=anew):
            raise Unsettled([Violation("ready", f"the API server says {refusal!r}")])

    def _at_rest(self) -> picture.Picture:
        """Kubernetes collects what is no longer wanted in its own time."""
        found: picture.Picture = {}

        def is_moving() -> list[str]:
            found.clear()
            found.update(self.stage.children())
            return [path for path, value in found.items() if path.endswith(" .deleting") and value]

        self.stage.wait(is_moving, pause=0.3)
        return found


_REPLACEABLE = kinds.POD, kinds.MACHINE
_REQUESTS = ("RingTask", "RingBackup", "RingRestore", "CassandraKeyspace", "CassandraRole")
_MEMBER = re.compile(r"demo-dc\d-\w+-\d+")
# Kubernetes names these anew each time, and the record keeps what has happened.
_PASSING = re.compile(
    rf"Pod (?!{_MEMBER.pattern} )|ConfigMap {names.record_name('demo')} |Machine|Node"
)


_NO_LEVELS = f"{node.LOG_LEVELS}\n"  # a running member is told so, where a new one is told nothing


def _is_guarded(kind: str, name: str) -> bool:
    return kind == kinds.MACHINE.name or bool(_MEMBER.fullmatch(name))


def _lasting(objects: picture.Picture) -> picture.Picture:
    kept = (each for each in objects.items() if each[1] != _NO_LEVELS)
    return {path: value for path, value in kept if not _PASSING.match(path)}


def _specs(objects: picture.Picture) -> picture.Picture:
    """Without the policies for outsiders, which select no pod that a refused spec could make."""
    found = _lasting(objects).items()
    return {k: v for k, v in found if " .spec " in k and "demo-outside-" not in k}


def check_malformed(ground: Ground, trial: Trial, step: Step) -> list[Violation]:
    """A dry run shows that nothing can change, so this needs no scene."""
    spec = resolved(step.spec, lambda late: late.sample)
    said = {"validate": objections(trial, step), "the API server": ""}
    try:
        obj = {"metadata": {"name": trial.scene.name}, "spec": spec}
        ground.lab.kube.create(trial.field.kind, obj, "default", dry_run=True)
    except ApiError as error:
        said["the API server"] = error.message
    return [
        Violation(NAMED, f"{who} says {words[:300]!r}")
        for who, words in said.items()
        if step.says not in words
    ]


def run(
    ground: Ground,
    trials: Sequence[Trial],
    points: Collection[Point],
    jobs: int,
    patience: float,
    report: Report,
) -> None:
    """A trial takes all its steps, and those among `points` are reported."""

    def wanted(trial: Trial, *, malformed: bool) -> list[Step]:
        steps = (each for each in trial.steps if (each.action is Action.MALFORMED) == malformed)
        return [each for each in steps if trial.point(each) in points]

    batches = []
    for name in scenes.SCENES:
        due = [t for t in trials if t.entry.scene == name and wanted(t, malformed=False)]
        due.sort(key=lambda each: each.entry.lasting)
        size = len(due) if scenes.SCENES[name].is_exclusive else _BATCH
        batches.append([due[i : i + size] for i in range(0, len(due), size or 1)])
    dealt = [each for hand in itertools.zip_longest(*batches) for each in hand if each]
    for_each(partial(_play, ground, points, patience, report), dealt, jobs)
    for trial in trials:
        for step in wanted(trial, malformed=True):
            report(Result(trial.point(step), True, 0, check_malformed(ground, trial, step)))


def _play(ground, points, patience: float, report: Report, trials: list[Trial]) -> None:
    while trials:
        trial, is_clean = trials[0], True
        try:
            with staged(ground, trial.scene, patience) as stage:
                is_fit = True
                while trials and is_fit:
                    passed = _try(Run(stage, trial := trials.pop(0)), points, report)
                    is_clean &= all(passed)
                    is_fit = passed[-1] and not trial.entry.lasting
            if is_clean:
                shutil.rmtree(stage.site.directory)
        except Exception as error:  # one scene that cannot be set must not end the others
            cause = f"its scene failed: {error!r} {getattr(error, '__notes__', '')}"
            for point in (trial.point(e) for e in trial.steps if e.action is not Action.MALFORMED):
                if point in points:
                    report(Result(point, True, 0, [Violation("ready", cause)]))
            trials[:] = [each for each in trials if each is not trial]


def _try(run: Run, points: Collection[Point], report: Report) -> list[bool]:
    run.begin()
    passed = []
    for step in (each for each in run.trial.steps if each.action is not Action.MALFORMED):
        started, point = time.monotonic(), run.trial.point(step)
        violations = run.take(step)
        evidence = keep_evidence(run.stage.site) if violations else ""
        if point in points or violations:
            seconds = round(time.monotonic() - started, 1)
            report(Result(point, True, seconds, violations, evidence))
        passed.append(not violations)
    return passed
