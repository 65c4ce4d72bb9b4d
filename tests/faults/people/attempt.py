"""One try of one point, and the four oracles that judge it."""

import re
import time
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import NamedTuple

from services.lab.client import ApiError
from shared.api import kinds
from shared.api.objects import generation_of, name_of
from shared.cql.client import CqlError
from tests.faults import picture
from tests.faults.calls import steady
from tests.faults.faults.base import wait_for
from tests.faults.oracles import Outcome, Violation, is_of_spec
from tests.faults.people import advice
from tests.faults.people.complaints import Complaint, complaints_of
from tests.faults.people.objects import is_member
from tests.faults.site import Site
from tests.faults.touring import QUIET, Unsettled, witness_has_the_specs
from tests.faults.workloads import Workload
from tests.support import medusa
from tests.support.waiting import eventually

COPY, QUORUM, RESTART, READY = "no copy lost", "no quorum lost", "no needless restart", "ready"
LASTING = 2.0  # seconds for which a complaint must stand before anyone acts on it
# These change by themselves.
_MOVING = (
    "Node ",
    "MachineSet workers-* .annotations",
    "ConfigMap demo-reaper-repairs .data",
)
_KUBERNETES_OWN = re.compile(r"PersistentVolumeClaim \S+ \.annotations \S+kubernetes\.io/")
_FOLLOWING = re.compile(
    r"(Deployment|Pod (?!demo-dc1-.-\d)|Secret \S+ \.annotations|ConfigMap (?!demo-(ring|seeds)))"
)


def objects_of(site: Site) -> picture.Picture:
    return _ours(picture.of_objects(site))


def _ours(objects: picture.Picture) -> picture.Picture:
    return {path: value for path, value in objects.items() if _is_compared(path)}


@cache
def _is_compared(path: str) -> bool:
    return is_of_spec(path) and not (path.startswith(_MOVING) or _KUBERNETES_OWN.match(path))


def _is_rolling(deployment: dict) -> bool:
    status = deployment.get("status", {})
    counts = {status.get(each, 0) for each in ("replicas", "updatedReplicas", "readyReplicas")}
    is_observed = status.get("observedGeneration") == generation_of(deployment)
    return not is_observed or counts != {deployment["spec"]["replicas"]}


class Undo(NamedTuple):
    name: str  # of what was struck, by which a complaint asks for it
    call: Callable[[], object]
    is_kept: bool = False  # Ringkeeper must put it right unasked


class Attempt:
    """Begins when it is made. Without a `clean` run, the cluster is at rest and must stay so."""

    def __init__(
        self, site: Site, workload: Workload, patience: float, clean: Outcome | None = None
    ) -> None:
        self.site, self.cluster, self.workload = site, site.cluster, workload
        self.expected: picture.Picture | None = _ours(clean.objects) if clean else objects_of(site)
        self.most_down = workload.most_down if clean else 0
        self.undos: list[Undo] = []
        self.wiped: set[str] = set()  # the pods whose logs say that their volumes are empty
        self.followed: list[Complaint] = []
        self.has_lost_member = False
        self.is_spent = False  # the site is no fit start for another point
        self._patience, self._effects = patience, clean.effects if clean else {}
        self._excused: set[str] = set()
        self._overlooked: re.Pattern | None = None
        self._rows: list[int] = []
        self._violations: list[Violation] = []
        self._usual = {each.reason for each in complaints_of(site) if each.is_warning}
        self._harm = site.simulator.violations()
        self._lives, self._breaches = len(site.history.lives), len(site.breaches)
        site.simulator.reset_most_down()

    def excuse(self, *pods: str, down: int = 0) -> None:
        """Pods and Machines that match may be made anew, and `down` members be down together."""
        self._excused.update(map(steady, pods))
        self.most_down = max(self.most_down, down)

    def excuse_components(self) -> None:
        """A password or a pinned default has changed, and the pods that read it must follow."""
        others = (each for each in self.site.history.all(kinds.POD) if not is_member(each))
        self.excuse(*map(name_of, others))
        self._overlooked = _FOLLOWING

    def violate(self, oracle: str, detail: str) -> None:
        self._violations.append(Violation(oracle, detail))

    def complaints(self) -> list[Complaint]:
        return [each for each in complaints_of(self.site) if each.reason not in self._usual]

    def act(self) -> None:
        """Do the workload's action. The status from before it is not taken for its end."""
        self.workload.act(self.site)
        eventually(partial(witness_has_the_specs, self.site))

    def await_complaint(self) -> list[Complaint]:
        """For a fault that cannot pass by itself: the status from before it is not believed."""
        wait_for(self.complaints, self._patience)
        if not (found := self.complaints()):
            raise Unsettled([Violation(READY, "the status shows nothing wrong")])
        return found

    def settle(self, *, compare: bool = True, is_busy: Callable[[], bool] = bool) -> None:
        """Follow any advice until the work is done. With `compare`, objects must be as expected."""
        site, since = self.site, {}
        site.gate.last_call = time.monotonic()
        deadline = time.monotonic() + self._patience
        while True:
            site.revive()
            now = time.monotonic()
            since = {each: since.get(each, now) for each in self.complaints()}
            lasting = (each for each, first in since.items() if now - first >= LASTING)
            if is_busy() or any(map(self._follow, lasting)):
                site.gate.last_call, deadline = time.monotonic(), now + self._patience
            elif not (unmet := self._unmet(compare)):
                return
            elif now > deadline:
                raise Unsettled([Violation(READY, each) for each in unmet])
            time.sleep(0.2)

    def undo(self, is_due: Callable[[Undo], bool] = lambda _: True) -> bool:
        """Take deeds back, each once. False if none was due."""
        due = [each for each in reversed(self.undos) if is_due(each)]
        for each in due:
            self.undos.remove(each)
            each.call()
        return bool(due)

    def revert(self) -> bool:
        """Take back what is not Ringkeeper's to put right, and no advice has had undone."""
        return self.undo(lambda each: not each.is_kept)

    def verdict(self, work: Callable[["Attempt"], object]) -> list[Violation]:
        """Do the work, and ask every oracle once the cluster has settled."""
        try:
            work(self)
            self.settle()
            self._check_rows()
        except Unsettled as failure:
            self._violations += failure.violations
        except (ApiError, AssertionError) as error:
            self.violate("harness", repr(error))
            self.is_spent = True
        self._check_history()
        if self._violations:
            self._violations += [Violation("after the advice", str(e)) for e in self.followed]
        return self._violations

    def _follow(self, complaint: Complaint) -> bool:
        # The cluster's conditions repeat what its components say.
        is_known = any(each.message in complaint.message for each in self.followed) or any(
            complaint.message in each.message for each in self.followed
        )
        if is_known or not advice.follow(self, complaint):
            return False
        self.followed.append(complaint)
        return True

    def _unmet(self, compare: bool) -> list[str]:
        site = self.site
        said = self.complaints()
        if any(not each.is_warning for each in said) or not self.workload.is_done(site):
            return [f"not ready after {len(self.followed)} pieces of advice", *map(str, said)]
        if time.monotonic() - max(site.gate.last_call, site.history.last_change) < QUIET:
            return [f"an idle cluster still gets calls, as {site.gate.tried[-1:]}"]
        if not site.is_ready():
            return ["a service is not ready"]
        if self.workload.rows is not None:
            try:
                self._rows = medusa.read(self.cluster, "shop")
            except (ApiError, CqlError) as error:  # as when a loss has yet to be noticed
                return [f"it says Ready, but a read from every replica fails: {error}"]
        if not compare or self.expected is None:
            return []
        # On a busy machine the status may lag, and the next point must not begin in mid-roll.
        if rolling := [*filter(_is_rolling, site.history.all(kinds.DEPLOYMENT))]:
            return [f"it says Ready, but Deployment {name_of(each)} rolls" for each in rolling]
        found = picture.differences(objects_of(site), self.expected)
        wrong = [each for each in found if not (self._overlooked and self._overlooked.match(each))]
        return [f"it says Ready, but {each}" for each in wrong[:8]]

    def _check_rows(self) -> None:
        if self.workload.rows is None:
            return
        if self._rows != [*self.workload.rows]:
            self.violate(COPY, f"the rows are {self._rows}")
        for name, keyspace in self.site.simulator.ring().keyspaces.items():
            if name == "shop" and keyspace.empty_replicas:
                self.violate(COPY, f"{keyspace.empty_replicas} lack rows of {name}")

    def _check_history(self) -> None:
        site = self.site
        for each in site.simulator.violations():
            if each not in self._harm:
                self.violate(COPY, f"{each.kind}: {each.pod}: {each.detail}")
        if (down := site.simulator.most_down()) > self.most_down:
            self.violate(QUORUM, f"{down} members were down together, not {self.most_down}")
        lives = site.history.lives[self._lives :]
        made = Counter(
            (kind, steady(name))
            for event, kind, name in lives
            if event == "created" and kind in (kinds.POD.name, kinds.MACHINE.name)
        )
        for (kind, name), times in made.items():
            wanted = self._effects.get(f"{kind} {name} created", 0)
            if times > wanted and not any(fnmatchcase(name, each) for each in self._excused):
                self.violate(RESTART, f"{kind} {name} was made {times} times, not {wanted}")
        for each in site.breaches[self._breaches :]:
            self.violate(READY, each)
