"""A scaler's requests to delete particular machines, and the marks that carry them out.

A set deletes a machine whose mark is not later than the set's stamp. Each new mark is later than
that stamp, whatever the scaler's clock says, so the deletion waits for the one write that gives
the set both its new stamp and its new replicas.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.machine_scaler.planning import patches
from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.machine import (
    NEVER,
    TRIGGERED_PRIORITY,
    Machine,
    moment,
    stamp_of,
)
from shared.api import kinds
from shared.api import machines as api
from shared.api.objects import Obj, annotations_of
from shared.api.phrases import clock, listed
from shared.api.steps import Ownership, Patch


@dataclass(frozen=True)
class Entry:
    text: str
    name: str
    time: datetime | None  # None for a bare name
    well_formed: bool


@dataclass(frozen=True)
class Triggers:
    times: Mapping[str, datetime | None]  # by machine
    remaining: str | None  # the list without the entries that have been carried out
    verdict: Verdict


def entries_of(deployment: Obj) -> list[Entry]:
    entries = []
    for text in filter(
        None, map(str.strip, annotations_of(deployment).get(api.TRIGGER, "").split(","))
    ):
        name, tilde, time = text.partition("~")
        legal = name.replace("-", "").replace(".", "").isalnum() and name == name.lower()
        entries.append(Entry(text, name, moment(time), legal and (not tilde or bool(moment(time)))))
    return entries


def read(deployment: Obj, own: Iterable[Machine], existing: Collection[str]) -> Triggers:
    """A bad entry stays in the list, so that the report of it stays too."""
    machines = {each.name: each for each in own}
    times, kept, problems = {}, [], []
    for entry in entries_of(deployment):
        machine = machines.get(entry.name)
        if not entry.well_formed:
            problems.append(f"{entry.text[:100]!r} is not NAME or NAME~RFC3339")
        elif machine is None and entry.name in existing:
            problems.append(f"machine {entry.name} is not this deployment's")
        elif machine is None or machine.deleting:
            continue
        else:
            times[entry.name] = entry.time
        kept.append(entry.text)
    if api.STAMP in annotations_of(deployment) and stamp_of(deployment) is None:
        problems.append(f"{api.STAMP} is not an RFC 3339 time")
    verdict = (
        Verdict(False, "MalformedRequest", f"Ignored: {listed(problems)}.")
        if problems
        else Verdict(True, "WellFormed")
    )
    return Triggers(times, ",".join(kept) or None, verdict)


def mark_for(machine_set: Obj, suggested: datetime) -> datetime:
    return max(
        suggested.replace(microsecond=0), (stamp_of(machine_set) or NEVER) + timedelta(seconds=1)
    )


def marking(machine: Machine, mark: datetime) -> Patch:
    changes = patches.annotating({api.PRIORITY: str(TRIGGERED_PRIORITY), api.MARK: clock(mark)})
    return Patch(kinds.MACHINE, machine.obj, changes, Ownership.FOREIGN)
