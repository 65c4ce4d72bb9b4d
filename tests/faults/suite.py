"""Recording the clean runs, and running points against them."""

import json
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from services.lab.lab import Lab
from services.lab.processes import MARK
from shared.api.kinds import Kind
from tests.faults import touring
from tests.faults.faults import FAULTS
from tests.faults.oracles import Outcome, judge_history, judge_state
from tests.faults.points import Batch, Point, Tour, deal, in_batches
from tests.faults.site import Ground
from tests.faults.touring import Result
from tests.faults.waves import Wave
from tests.faults.witness import WATCHED, Witness
from tests.faults.workloads import STORIES, Story
from tests.faults.zygote import Zygote

ROOT = Path(__file__).parents[2]
WAVE_WIDTH = 24


@contextmanager
def ground_in(
    lab: Lab, directory: Path, tree: Path = ROOT, watched: Sequence[Kind] = WATCHED
) -> Iterator[Ground]:
    """`tree` holds the source of the Ringkeeper to test."""
    # Marked as the lab's, so that `lab down` ends the services even if the harness is killed.
    mark = {MARK: f"{lab.state.id}/test/"}
    with Witness(lab, watched) as witness, Zygote(tree, mark) as zygote:
        yield Ground(lab, witness, zygote, directory)


@dataclass(frozen=True)
class Suite:
    ground: Ground
    jobs: int = 8
    patience: float = 90  # how long a workload may take once its fault has been lifted
    together: int = 16  # points of one fault in one run of a workload

    def record(self, stories: Sequence[Story] = STORIES, runs: int = 2) -> dict[str, Outcome]:
        """The runs must agree. A call that one of them lacks depends on timing, and is no point."""
        with ThreadPoolExecutor(self.jobs) as pool:
            record = partial(touring.record, self.ground, patience=self.patience)
            recordings = [[pool.submit(record, story) for _ in range(runs)] for story in stories]
            clean, twins, by_spec = {}, {}, {}
            for story, (first, *_) in zip(stories, recordings, strict=True):
                outcomes, specs = first.result()
                clean |= outcomes
                for name, spec in specs.items():
                    if (text := json.dumps(spec, sort_keys=True)) not in by_spec:
                        order = self.ground, story, spec, self.patience
                        by_spec[text] = pool.submit(touring.deploy_fresh, *order)
                    twins[name] = by_spec[text]
            for name, twin in twins.items():
                clean[name].fresh = twin.result()
        problems = []
        for outcomes, _ in (each.result() for runs in recordings for each in runs):
            for name, found in outcomes.items():
                wanted = clean[name]
                wrong = judge_state(found, wanted, None) + judge_history(
                    found, wanted, rewound=False
                )
                problems += [f"{name}: {each.oracle}: {each.detail}" for each in wrong]
                wanted.calls = {at: call for at, call in wanted.calls.items() if at in found.calls}
        assert not problems, "\n".join(["A run without faults broke an oracle:", *problems])
        return clean

    def run(
        self,
        points: Sequence[Point],
        clean: Mapping[str, Outcome],
        report: Callable[[Result], None],
    ) -> None:
        """Give each point one try."""
        travel = partial(
            touring.travel, self.ground, clean=clean, patience=self.patience, report=report
        )
        shared: list[Tour[Batch]] = []
        waves: list[list[Tour[Batch]]] = []
        for (lab_wide, _), group in groupby(sorted(points, key=_company), _company):
            tours = deal(in_batches(group, self.together))
            if lab_wide:
                waves += [tours[i : i + WAVE_WIDTH] for i in range(0, len(tours), WAVE_WIDTH)]
            else:
                shared += tours
        for_each(travel, sorted(shared, key=lambda tour: -len(tour.points)), self.jobs)
        for tours in waves:
            fault = FAULTS[next(iter(tours[0].points.values())).fault]
            wave = Wave(len(tours), [partial(each, self.ground.lab) for each in fault.lab_actions])
            for_each(partial(travel, wave=wave), tours, len(tours))


def _company(point: Point) -> tuple[str, bool]:
    """Points that agree in this may share a tour."""
    fault = FAULTS[point.fault]
    return fault.name if fault.lab_actions else "", fault.elections


def for_each(work, items, jobs: int) -> None:
    def telling(item) -> None:
        try:
            work(item)
        except Exception:
            traceback.print_exc()  # it is raised only when the others have ended
            raise

    pool = ThreadPoolExecutor(jobs)
    try:
        list(pool.map(telling, items))
    finally:
        pool.shutdown(cancel_futures=True)
