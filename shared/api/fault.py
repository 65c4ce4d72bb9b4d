"""What is wrong with one field."""

from dataclasses import dataclass

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Fault:
    path: Path  # keys and list indices, from whatever was checked down to the field
    message: str  # follows the field's name and a colon, and says what to write instead

    def under(self, *parents: str | int) -> "Fault":
        return Fault((*parents, *self.path), self.message)

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in self.path)
        return f"{''.join(steps).removeprefix('.')}: {self.message}"


def shown(value: object) -> str:
    """A wrong value, short enough for a message."""
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a map"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return text if len(text := repr(value)) <= 40 else f"{text[:40]}…"
