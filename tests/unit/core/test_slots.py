"""When a pass gives its slot to the next key. The clocks and the timers are the test's."""

import asyncio
from types import SimpleNamespace

import pytest

from shared.runtime import slots


class Clock:
    def __init__(self):
        self.now, self.worked, self.timer = 0.0, 0.0, None

    def call_later(self, _, *call):
        self.timer = call
        return SimpleNamespace(cancel=lambda: None)

    def run(self, seconds, *, busy):
        for _ in range(round(seconds / slots.SLOT_SECONDS)):
            self.now += slots.SLOT_SECONDS
            self.worked += slots.SLOT_SECONDS * busy
            call, self.timer = self.timer, None
            if call:
                call[0](*call[1:])


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    clocks = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.worked)
    monkeypatch.setattr(slots, "time", clocks)
    monkeypatch.setattr(slots, "asyncio", SimpleNamespace(get_running_loop=lambda: clock))
    return clock


def test_a_pass_that_waits_gives_its_slot_up_once(clock):
    free = asyncio.Semaphore(0)
    slot = slots.Slot(free, lambda: False)
    clock.run(slots.SLOT_SECONDS, busy=0.05)
    assert slot.was_given_up
    slot.release()
    assert free._value == 1


def test_a_busy_process_takes_on_no_more_passes(clock):
    free = asyncio.Semaphore(0)
    slot = slots.Slot(free, lambda: False)
    clock.run(3, busy=0.5)
    assert free.locked()
    slot.release()
    assert (free._value, slot.was_given_up) == (1, False)


@pytest.mark.parametrize(("seconds", "busy"), [(slots.SLOT_SECONDS, 0), (4, 1)])
def test_a_kept_slot_is_given_up_when_the_work_ends_or_at_last(clock, seconds, busy):
    free = asyncio.Semaphore(0)
    slots.Slot(free, lambda: False)
    clock.run(1, busy=1)
    clock.run(seconds, busy=busy)
    assert not free.locked()


def test_nor_does_one_whose_api_server_is_behind(clock):
    free = asyncio.Semaphore(0)
    slots.Slot(free, lambda: True)
    clock.run(slots.LONGEST_SLOT_SECONDS - 1, busy=0)
    assert free.locked()
    clock.run(1, busy=0)
    assert not free.locked()


@pytest.mark.parametrize(
    ("unanswered", "latency", "is_behind"), [(8, 1, True), (8, 0.01, False), (1, 1, False)]
)
def test_requests_that_hang_while_others_are_answered_do_not_hold_slots(
    unanswered, latency, is_behind
):
    assert slots.is_behind(unanswered, latency, concurrency=8) == is_behind
