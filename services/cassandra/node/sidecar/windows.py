"""Which moments the backups and the archived commit logs can bring back, and erasing the rest."""

import json
from collections.abc import Iterable, Iterator
from functools import cache, partial

from . import spool
from .archive import LAG, Archive, Store
from .common import Json

LOADED = "SSTables were loaded"
_BREAKS = "ringkeeper-breaks"  # the ring's history is short, and goes with its record


def base_of(store: Store, backup: str, member: str) -> Json | None:
    """Where in its commit log that member's part was made."""
    note = store.under("ringkeeper", backup).get(f"{member}.json")
    base: Json | None = json.loads(store.get(note)).get("log") if note else None
    return base


def survey(store: Store, bases: dict[str, dict[str, Json]], at: str | None) -> Json:
    """`bases` are by whole backup, and then by member."""
    archive_of = cache(partial(Archive, store))
    spans, loads = [], set()
    for name, parts in bases.items():
        chains = {member: archive_of(member).chain(base) for member, base in parts.items()}
        loads |= {archive_of(member).first_load(base) for member, base in parts.items()}
        moment = spool.from_text(at) if at else 0
        spans.append(
            {
                "backup": name,
                "began": spool.to_text(min(each["began"] for each in parts.values())),
                "since": spool.to_text(max(each["since"] for each in parts.values())),
                "until": spool.to_text(min(each.reach for each in chains.values()) - LAG),
                "timelines": {member: base["timeline"] for member, base in parts.items()},
                "broken": [member for member, each in chains.items() if not each.unbroken],
                "away": [member for member, each in chains.items() if each.was_away(moment)],
                "undurable": sorted({k for each in parts.values() for k in each["undurable"]}),
            }
        )
    breaks = [json.loads(store.get(each)) for each in store.under(_BREAKS).values()]
    breaks += [
        {"since": spool.to_text(first), "until": spool.to_text(last), "cause": LOADED}
        for first, last in sorted(filter(None, loads))
    ]
    return {"spans": spans, "breaks": breaks}


def trim(store: Store, members: Iterable[str], order: Json) -> None:
    """Keeps what follows each backup that began since the order's `horizon`, or is in `keep`."""
    horizon = spool.from_text(order["horizon"]) if order.get("horizon") else 0
    noted = list(_bases(store))
    kept = [
        (member, base)
        for backup, member, base in noted
        if base["began"] >= horizon or backup in order.get("keep", ())
    ]
    for member in sorted({*members, *(member for _, member, _ in noted)}):
        Archive(store, member).trim((base for whose, base in kept if whose == member), spool.now())
    oldest = min((base["began"] for _, _, base in noted), default=spool.now())
    stored = store.under(_BREAKS)
    for each in order.get("breaks", ()):
        name = f"{spool.from_text(each['since'])}-{spool.from_text(each['until'])}"
        if name not in stored and spool.from_text(each["until"]) >= oldest:
            store.put(store.path(_BREAKS, name), json.dumps(each).encode())
    if past := [blob for name, blob in stored.items() if int(name.partition("-")[2]) < oldest]:
        store.erase(past)


def _bases(store: Store) -> Iterator[tuple[str, str, Json]]:
    """Of unfinished backups too."""
    for path, blob in store.under("ringkeeper").items():
        backup, _, file = path.partition("/")
        if file.endswith(".json") and (base := json.loads(store.get(blob)).get("log")):
            yield backup, file.removesuffix(".json"), base
