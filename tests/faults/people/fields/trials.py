"""Each field's steps, in order. A step is one fault point."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from services.cli import manifests
from services.cli.documents import Document
from shared.api.caching import cached_property
from tests.faults.people.fields.scenes import SCENES, Scene
from tests.faults.people.fields.schema import Field, all_fields, with_values
from tests.faults.people.fields.tables import ENTRIES
from tests.faults.people.fields.values import Entry, Late, Value
from tests.faults.points import Point


class Action(StrEnum):
    SET = "set"
    EDIT = "edit"  # of a field that is fixed, to the value that CHANGE then creates anew
    CHANGE = "change"
    MALFORMED = "malformed"
    REFUSED = "refused"
    UNWORKABLE = "unworkable"
    REVERT = "revert"


@dataclass(frozen=True)
class Step:
    action: Action
    number: int  # among those with this action
    spec: Mapping
    says: str = ""
    ends: str = ""


@dataclass(frozen=True)
class Trial:
    field: Field
    entry: Entry

    @property
    def scene(self) -> Scene:
        return SCENES[self.entry.scene]

    @cached_property
    def start(self) -> dict:
        return _with(self.scene.spec, self.entry.needs)

    @cached_property
    def steps(self) -> list[Step]:
        return list(self._steps())

    def point(self, step: Step) -> Point:
        at = f"{self.field} {step.number}" if step.number else str(self.field)
        return Point(self.entry.scene, step.action.value, at)

    def _steps(self) -> Iterator[Step]:
        entry = self.entry
        good = [self._step(each, 0, v) for each, v in zip(GOOD, entry.good, strict=False)]
        yield from good[:1]
        if entry.fixed and good:
            other = (*entry.good[1:], *entry.unworkable)
            yield from (self._step(Action.EDIT, 0, each, entry.fixed) for each in other[:1])
        yield from good[1:]
        # A field beside which others are required is malformed among those.
        first = next(iter((*entry.good, *entry.unworkable)))
        also = first.also if isinstance(first, Value) else {}
        malformed = [Value(each, also=also) for each in self.field.malformed()]
        for action, values in (
            (Action.MALFORMED, malformed),
            (Action.REFUSED, entry.refused),
            (Action.UNWORKABLE, entry.unworkable),
        ):
            yield from (self._step(action, n, each) for n, each in enumerate(values, 1))
        yield Step(Action.REVERT, 0, good[-1].spec if entry.lasting else self.start)

    def _step(self, action: Action, number: int, value: object, says: str = "") -> Step:
        value = value if isinstance(value, Value) else Value(value)
        spec = _with(self.start, {**value.also, self.field.path: value.value})
        says = says or value.says or ("" if action in GOOD else self.field.name)
        return Step(action, number, spec, says, "" if action is Action.EDIT else value.ends)


GOOD = Action.SET, Action.CHANGE


def all_trials() -> list[Trial]:
    return [Trial(each, ENTRIES[str(each)]) for each in all_fields()]


def resolved(value: object, read: Callable[[Late], object]) -> object:
    if isinstance(value, Mapping):
        return {key: resolved(each, read) for key, each in value.items()}
    if isinstance(value, list):
        return [resolved(each, read) for each in value]
    return read(value) if isinstance(value, Late) else value


def objections(trial: Trial, step: Step) -> str:
    """What `ringkeeper validate` says against the step's resource."""
    kind, spec = trial.field.kind, resolved(step.spec, lambda late: late.sample)
    head = {"apiVersion": kind.api_version, "kind": kind.name}
    body = {**head, "metadata": {"name": trial.scene.name}, "spec": spec}
    found = manifests.Manifests()
    manifests.add(found, Document("", json.loads(json.dumps(body))))
    return " ".join(f"{each.field}: {each.message}" for each in found.problems)


def _with(spec: Mapping, values: Mapping[str, object]) -> dict:
    return with_values(spec, {path.lstrip("/"): value for path, value in values.items()})
