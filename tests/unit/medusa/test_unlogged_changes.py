"""What replaying the commit log would get wrong: loaded SSTables, and what is created again."""

import pytest

from services.cassandra.node.sidecar import assembly, replay, spool, windows
from services.cassandra.node.sidecar.archive import SECOND
from tests.unit.medusa.commit_log import (
    BUILT_INDEXES,
    BUILT_VIEWS,
    CARTS,
    INDEXES,
    ITEMS,
    SCHEMA,
    VIEWS,
    Member,
    mutation,
    update,
)

# From the commit log of Cassandra 5.0.6. Those of 4.0.17 differ only in their times.
TIMES = bytes.fromhex("fd43b12fce2c80f01536a72300")
DROP_TABLE = SCHEMA + b"\4shop\x10" + TIMES + b"\0\1\x30\0\5items\0\0\1"
DROP_INDEX = INDEXES + b"\4shop\x10" + TIMES + b"\0\1\x30\0\5items\4by_a\0\0\1"
DROP_VIEW = VIEWS + b"\4shop\x10" + TIMES + b"\0\1\x30\0\4by_b\0\0\1"
DROP_KEYSPACE = SCHEMA + b"\4shop\x14" + TIMES + b"\0\0\0\0\1"
PULLED = SCHEMA + b"\4shop\x14" + TIMES + b"\1\2id\0\0\0\1"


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


def replayed(member, *changes):
    """The rows that are left, and the tables that the backup no longer counts for."""
    base = member.back_up()
    member.write(b"old item")
    member.write(b"old cart", CARTS)
    for each in changes:
        member.append(mutation(each))
    member.write(b"new item")
    at = member.now
    member.turns(3)
    member.append(mutation(DROP_KEYSPACE))
    member.turns()
    rows = member.restored(base, at)
    return rows, set(map(bytes.fromhex, replay.truncated(member.root / "work/replay")))


@pytest.mark.parametrize(
    ("change", "rows", "emptied"),
    [
        (DROP_TABLE, ["old cart", "new item"], {ITEMS}),
        (DROP_KEYSPACE, ["new item"], {ITEMS, CARTS}),
        (PULLED, ["old item", "old cart", "new item"], set()),
    ],
    ids=["table", "keyspace", "an old deletion in a peer's schema"],
)
def test_a_table_that_is_created_again_with_its_id_has_no_earlier_rows(
    member, change, rows, emptied
):
    assert replayed(member, change) == (rows, emptied)


@pytest.mark.parametrize(
    ("drop", "table", "name", "emptied", "stale"),
    [
        (DROP_INDEX, INDEXES, b"by_a", {BUILT_INDEXES}, ["by_a"]),
        (DROP_INDEX, INDEXES, b"by_c", set(), []),
        (DROP_VIEW, VIEWS, b"by_b", {BUILT_VIEWS}, []),
    ],
    ids=["index", "another index", "view"],
)
def test_what_is_created_under_its_old_name_is_built_again(
    member, drop, table, name, emptied, stale
):
    _, found = replayed(member, drop, update(table, member.now, name, b"shop"))
    assert (found, replay.stale_indexes(member.root / "work/replay")) == (emptied, stale)


def test_the_files_of_a_stale_index_stay_out_of_the_data(tmp_path):
    table = f"shop/items-{ITEMS.hex()}"
    kept = {f"{table}/nb-1-big-{each}.db" for each in ("Data", "SAI+aa+by_id+Meta", "SI_by_id")}
    kept |= {f"{table}/.by_id/nb-1-big-Data.db"}
    stale = {f"{table}/nb-1-big-{each}.db" for each in ("SAI+aa+db+Meta", "SI_db")}
    stale |= {f"{table}{each}.db/nb-1-big-Data.db" for each in ("/", "")}
    for name in kept | stale:
        (tmp_path / "download" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "download" / name).touch()
    target = tmp_path / "next"
    assembly.assemble(tmp_path / "live", tmp_path / "download", target, {}, (), ["db"])
    assert {str(each.relative_to(target)) for each in target.rglob("nb-*")} == kept
