"""Small pieces of wording that the commands share."""

import difflib
import re
from collections.abc import Iterable
from datetime import timedelta

from services.cli.errors import USAGE, CommandError

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def printable(text: object) -> str:
    """One line in which no character can steer the terminal."""
    line = re.sub(r"\s*[\t\r\n]\s*", " ", str(text))
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence to append, or nothing when no name is close."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(typed.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]}?" if close else ""


def span(elapsed: timedelta) -> str:
    """At most two units, as kubectl shows ages."""
    seconds = max(0, int(elapsed.total_seconds()))
    parts: list[str] = []
    for unit, size in _UNITS.items():
        number, seconds = divmod(seconds, size)
        if number or parts:
            parts.append(f"{number}{unit}" if number else "")
    return "".join(parts[:2]) or "0s"


def parse_seconds(duration: str) -> float:
    number = r"[0-9]+(?:\.[0-9]+)?"
    if re.fullmatch(number, duration):
        return float(duration)
    if not re.fullmatch(rf"({number}[dhms])+", duration):
        raise CommandError(f"{duration!r} is not a duration such as 90s, 10m or 1h30m", USAGE)
    pieces = re.findall(rf"({number})([dhms])", duration)
    return sum(float(amount) * _UNITS[unit] for amount, unit in pieces)
