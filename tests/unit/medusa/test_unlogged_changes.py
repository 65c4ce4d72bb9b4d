"""What replaying the commit log would get wrong: loaded SSTables, and what is created again."""

import pytest

from services.cassandra.node.sidecar import replay, spool, windows
from services.cassandra.node.sidecar.archive import SECOND
from tests.unit.medusa.commit_log import (
    CARTS,
    INDEXES,
    ITEMS,
    SCHEMA,
    VIEWS,
    Member,
    mutation,
    update,
)

# What follows the header of an update, in the commit logs of Cassandra 4.0.17 and 5.0.6.
DROP_TABLE = SCHEMA, b"\x10", b"\1\x30\0\5items\0\0\1"
DROP_INDEX = INDEXES, b"\x10", b"\1\x30\0\5items\4by_a\0\0\1"
DROP_VIEW = VIEWS, b"\x10", b"\1\x30\0\4by_b\0\0\1"
DROP_KEYSPACE = SCHEMA, b"\x14", b"\0\0\0\1"
NO_VIEWS = VIEWS, *DROP_KEYSPACE[1:]
ALL_ROWS = ["old item", "old cart", "new item"]


def deletion(table, flags, rows, made):
    """It names no column."""
    header = update(table, made, b"", b"shop").removesuffix(b"\1\1")
    return header.replace(b"shop\x10", b"shop" + flags) + b"\0" + rows


@pytest.fixture
def member(tmp_path, monkeypatch):
    return Member(tmp_path, monkeypatch)


def loads_after(member, base):
    breaks = windows.survey(member.storage, {"monday": {"pod-0": base}}, None)["breaks"]
    return [(spool.from_text(each["since"]), spool.from_text(each["until"])) for each in breaks]


def test_the_first_import_after_a_backup_is_a_break(member):
    member.log("Done loading")
    member.turns()
    base = member.back_up()
    member.turns()
    assert loads_after(member, base) == []
    member.log("Done loading")
    first = member.now
    member.turns()
    member.log("Done loading")
    member.turns(2)
    assert loads_after(member, base) == [(first, first)]
    assert len(member.storage.under("pod-0/commitlogs/loads")) == 3
    assert loads_after(member, member.back_up("tuesday")) == []


def test_a_bulk_load_counts_at_its_end_and_a_repairs_stream_not_at_all(member):
    member.log("#a-1 Bulk Load", "loads.log.1")
    member.turns()
    base = member.back_up()
    member.log("#b-2")
    member.turns()
    assert loads_after(member, base) == []
    member.log("#a-1")
    ended = member.now
    member.turns()
    assert loads_after(member, base) == [(ended, ended)]


def test_the_archive_never_passes_a_load_that_it_has_not_stored(member):
    base = member.back_up()
    member.turns()
    member.log("Done loading")
    loaded, member.storage.puts_left = member.now, 0
    with pytest.raises(ConnectionError):
        member.turns()
    member.storage.puts_left = 1
    with pytest.raises(ConnectionError):
        member.turns()
    assert member.chain(base).reach < loaded and loads_after(member, base) == [(loaded, loaded)]


def test_loads_are_erased_with_the_backups_before_them(member):
    bases = []
    for name in ("monday", "tuesday"):
        bases.append(member.back_up(name))
        member.log("Done loading")
        member.turns()
        member.now += 7200 * SECOND
    member.turns()
    windows.trim(member.storage, (), {"horizon": spool.to_text(bases[1]["began"])})
    assert len(member.storage.under("pod-0/commitlogs/loads")) == 1
    assert loads_after(member, bases[1])


def replayed(member, *changes, later=()):
    """The rows that are left, and the tables that the backup no longer counts for."""
    base = member.back_up()
    member.write(b"old item")
    member.write(b"old cart", CARTS)
    for each in changes:
        member.append(mutation(each))
    member.write(b"new item")
    for each in later:
        member.append(mutation(each))
    at = member.now
    member.turns(3)
    member.append(mutation(deletion(*DROP_KEYSPACE, member.now)))
    member.turns()
    rows = member.restored(base, at)
    return rows, set(map(bytes.fromhex, replay.truncated(member.root / "work/replay")))


@pytest.mark.parametrize(
    ("drop", "rows", "emptied"),
    [
        (DROP_TABLE, ["old cart", "new item"], {ITEMS}),
        (DROP_KEYSPACE, ["new item"], {ITEMS, CARTS}),
        (NO_VIEWS, ALL_ROWS, set()),
    ],
    ids=["table", "keyspace", "only its views"],
)
def test_a_table_that_is_created_again_with_its_id_has_no_earlier_rows(member, drop, rows, emptied):
    assert replayed(member, deletion(*drop, member.now)) == (rows, emptied)


def test_a_deletion_from_before_the_backup_in_a_pulled_schema_empties_nothing(member):
    assert replayed(member, deletion(*DROP_KEYSPACE, member.now - 60 * SECOND)) == (ALL_ROWS, set())


def test_a_deletion_that_a_peer_repeats_spares_the_rows_since(member):
    drop = deletion(*DROP_TABLE, member.now)
    assert replayed(member, drop, later=[drop]) == (["old cart", "new item"], {ITEMS})


def test_a_table_that_has_a_dropped_ones_id_under_another_name_is_spared(member):
    (member.root / f"data/shop/recovered-{ITEMS.hex()}").mkdir()
    assert replayed(member, deletion(*DROP_TABLE, member.now)) == (ALL_ROWS, set())


@pytest.mark.parametrize(
    ("drop", "name", "stale"),
    [
        (DROP_INDEX, b"\5items\4by_a", {"index", "built indexes"}),
        (DROP_INDEX, b"\5items\4by_c\6CUSTOM", {"sai"}),
        (DROP_INDEX, b"by_c", set()),
        (DROP_VIEW, b"by_b", {"built views"}),
    ],
    ids=["index", "a further SAI index", "another index", "view"],
)
def test_what_is_created_under_its_old_name_is_built_again(member, drop, name, stale):
    files = {
        "shop/items-1/.by_a": "index",
        "shop/items-1/nb-1-big-SAI+aa+by_a+Meta.db": "sai",
        "system/IndexInfo-1/nb-1-big-Data.db": "built indexes",
        "system/built_views-1/nb-1-big-Data.db": "built views",
        "shop/items-1/nb-1-big-Data.db": "rows",
        "shop/carts-1/nb-1-big-SAI+aa+by_ab+Meta.db": "another table's",
        "mail/items-1/.by_a": "another keyspace's",
        "system/IndexInfo-1/snapshots": "snapshots",
    }
    data = member.root / "data"
    for each in files:
        (data / each).parent.mkdir(parents=True, exist_ok=True)
        (data / each).touch()
    created = update(drop[0], member.now, name, b"shop")
    assert replayed(member, deletion(*drop, member.now), created) == (ALL_ROWS, set())
    patterns = (member.root / "work/replay/stale").read_text().split()
    assert {files[str(f.relative_to(data))] for each in patterns for f in data.glob(each)} == stale
