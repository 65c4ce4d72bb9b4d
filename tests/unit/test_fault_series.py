"""Points of the fault harness that share a run: none is lost, and none strikes beside another."""

from typing import ClassVar

from tests.faults.calls import Call
from tests.faults.faults import Fault, series
from tests.faults.faults.calls import Throttled
from tests.faults.points import Point, in_batches

STEP = Call("api", "journal", is_step=True)


class Lasting(Fault):
    """It lasts for as long as its point is in `lasting`."""

    lasting: ClassVar[set] = set()

    @property
    def busy(self):
        return self.at in self.lasting

    def strike(self):
        self.lasting.add(self.at)


def test_each_point_is_in_one_batch_of_its_own_fault():
    points = [Point("grow", fault, str(at)) for fault in ("crash", "429") for at in range(5)]
    batches = in_batches(points, 3)
    assert [each.at for each in batches] == [("0", "2", "4"), ("1", "3")] * 2
    assert [each.fault for each in batches] == ["crash", "crash", "429", "429"]


def test_a_point_is_not_reached_while_the_last_fault_lasts(monkeypatch):
    monkeypatch.setattr(series, "_HOLD_SECONDS", 0)
    monkeypatch.setattr(Lasting, "lasting", set())
    run = series.Series(Lasting, None, ["a", "b", "c"])
    run.after("a", STEP)
    run.after("b", STEP)
    Lasting.lasting.clear()
    run.after("c", STEP)
    assert [each.struck for each in run.faults.values()] == [True, False, True]


def test_a_call_that_the_last_fault_refuses_keeps_its_point():
    run = series.Series(Throttled, None, ["a", "b"])
    answers = [run.before(name, STEP) for name in "abbbbbb"]
    assert answers == [429] * 6 + [None]
