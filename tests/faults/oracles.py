"""The five oracles, over what was seen of one workload."""

from collections import Counter
from dataclasses import dataclass, field, replace

from shared.api import kinds
from tests.faults import picture
from tests.faults.calls import Call, steady
from tests.faults.faults import Fault
from tests.faults.picture import Picture
from tests.faults.site import Site
from tests.faults.workloads import Workload
from tests.support import medusa

# What must happen to a member exactly as often as in a clean run. The rest may be repeated.
_ONCE = {("normal", None), ("done", "decommission"), ("volume-lost", None)}
_REQUESTS = tuple(kind.name for kind in (kinds.RING_TASK, kinds.RING_BACKUP, kinds.RING_RESTORE))
_REQUESTS += ("ConfigMap demo-medusa-backups",)
_NOTED_BY_REQUESTS = {".restores", ".ownSnapshots"}  # in the ring record


@dataclass
class Outcome:
    objects: Picture
    ring: Picture
    effects: dict[str, int]
    budgets: list[int]
    breaches: list[str]  # of invariants that need no clean run to judge by
    fresh: Picture | None = None  # a clean run's only: the objects of its spec deployed fresh
    calls: dict[str, dict] = field(default_factory=dict)


@dataclass(frozen=True)
class Violation:
    oracle: str
    detail: str


class Observation:
    """Begins when it is made."""

    def __init__(self, site: Site, workload: Workload, fault: type[Fault]) -> None:
        self._site, self._workload, self._fault = site, workload, fault
        self._idle_from: int | None = None
        site.simulator.reset_most_down()
        self._marks = {name: len(entries) for name, entries in self._records().items()}

    def expect_idleness(self) -> None:
        """From now on, nothing but status may be written."""
        self._idle_from = len(self._calls())

    def outcome(self) -> Outcome:
        site, workload, fault = self._site, self._workload, self._fault
        new = {name: entries[self._marks[name] :] for name, entries in self._records().items()}
        effects = Counter(f"{kind} {steady(name)} {what}" for what, kind, name in new["lives"])
        effects.update(
            f"{steady(each.pod)} {each.kind} {each.name if each.kind == 'done' else ''}".strip()
            for each in new["log"]
            if {(each.kind, each.name), (each.kind, None)} & _ONCE
        )
        breaches = [
            f"{each.kind}: {each.pod}: {each.detail}"
            for each in new["violations"]
            if not (workload.discards_data and each.kind == "member-volume-deleted")
        ]
        breaches += [each.detail for each in new["log"] if each.name == "medusa-unsafe"]
        breaches += new["breaches"]
        breaches += [] if fault.shows_the_past else new["bus"]
        breaches += [] if fault.rewinds else new["stamps"]
        if self._idle_from is not None and not fault.rewinds:
            late = (each for each in self._calls()[self._idle_from :] if not each.coalesced)
            uncaused = (each.label for each in late if each.label not in fault.causes)
            breaches += [f"an idle cluster got the call {label}" for label in uncaused]
        if (down := site.simulator.most_down()) > workload.most_down:
            breaches.append(f"{down} members were down together")
        return Outcome(
            picture.of_objects(site), picture.of_ring(site), dict(effects), new["budgets"], breaches
        )

    def lost_rows(self) -> list[Violation]:
        if (wanted := self._workload.rows) is None:
            return []
        found = medusa.read(replace(self._site.cluster, name=self._workload.rows_in), "shop")
        return [] if found == [*wanted] else [Violation("end state", f"the rows are {found}")]

    def _calls(self) -> list[Call]:
        return self._site.gate.done if self._fault.shows_the_past else self._site.gate.tried

    def _records(self) -> dict[str, list]:
        site = self._site
        return {
            "lives": site.history.lives,
            "budgets": site.history.budgets,
            "stamps": site.history.regressions,
            "bus": site.relay.regressions,
            "breaches": site.breaches,
            "log": site.simulator.log(),
            "violations": site.simulator.violations(),
        }


def judge_state(found: Outcome, clean: Outcome, earlier: Outcome | None) -> list[Violation]:
    """What more time might still put right. `earlier` is the state that a rollback must restore."""
    comparisons = [("end state", found.objects | found.ring, clean.objects | clean.ring)]
    if clean.fresh is not None:
        comparisons.append(("differential", of_spec(found.objects), of_spec(clean.fresh)))
    if earlier:
        comparisons.append(("rollback", found.objects | found.ring, earlier.objects | earlier.ring))
    return [
        Violation(oracle, difference)
        for oracle, picture_found, wanted in comparisons
        for difference in picture.differences(picture_found, wanted)[:8]
    ]


def judge_history(found: Outcome, clean: Outcome, *, rewound: bool) -> list[Violation]:
    """What nothing can put right. After a restore of etcd, things are rightly done twice."""
    violations = [Violation("invariants", each) for each in found.breaches]
    if found.budgets != clean.budgets and not rewound:
        detail = f"the budget's ceiling went through {found.budgets}, not {clean.budgets}"
        violations.append(Violation("invariants", detail))
    for effect in sorted(found.effects.keys() | clean.effects.keys()):
        times, wanted = found.effects.get(effect, 0), clean.effects.get(effect, 0)
        if times != wanted and not rewound:
            violations.append(Violation("side effects", f"{effect} {times} times, not {wanted}"))
    return violations


def of_spec(objects: Picture) -> Picture:
    return {path: value for path, value in objects.items() if is_of_spec(path)}


def is_of_spec(path: str) -> bool:
    """False for what requests other than the spec have left behind."""
    return not path.startswith(_REQUESTS) and _NOTED_BY_REQUESTS.isdisjoint(path.split())
