"""Pieces of the sentences that go into reports and conditions."""

from collections.abc import Iterable
from datetime import datetime


def listed(names: Iterable[str], most: int = 4) -> str:
    items = list(names)
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def each_of(names: Iterable[str], noun: str = "", most: int = 4) -> str:
    """The subject of a verb in the singular: "Claim a", or "Each of the Claims a, b"."""
    items = list(names)
    if len(items) < 2:
        return f"{noun} {listed(items)}".lstrip()
    opening = "Each of" if noun[:1].isupper() else "each of"
    return " ".join([opening, *([f"the {noun}s"] if noun else []), listed(items, most)])


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def clock(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def shortened(message: str, limit: int) -> str:
    """Cuts a long message in the middle, since it ends with what to do."""
    half = (limit - 1) // 2
    return message if len(message) <= limit else f"{message[:half]}…{message[-half:]}"
