"""How work that keeps failing is paced. There is no jitter, since a plan must be repeatable."""

from datetime import timedelta

TRIES = 3  # after which a failure is more than a blip: a task fails, and other work is reported
_LONGEST_PAUSE_SECONDS = 300


def pause_after(failures: int) -> timedelta:
    """None at first, then a second, doubling with each further failure."""
    seconds = 2 ** min(failures - 1, 16) if failures else 0
    return timedelta(seconds=min(seconds, _LONGEST_PAUSE_SECONDS))
