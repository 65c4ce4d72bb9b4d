"""Shipping a commit log to the storage, and what is made of it for one moment."""

import itertools
import json
import shutil
import struct

import pytest

from services.cassandra.node.sidecar import archive, replay, shipping, spool, volume, windows
from services.cassandra.node.sidecar.archive import SECOND
from services.cassandra.node.sidecar.common import Refusal
from shared.api.sidecar import SNAPSHOT_PREFIX
from shared.api.windows import LAG, LOADED
from tests.unit.medusa.commit_log import (
    BY_TOWN,
    CARTS,
    ITEMS,
    LATER,
    LOCAL,
    PAXOS,
    ROLES,
    SCHEMA,
    VIEWS,
    Member,
    mutation,
    update,
)

HOUR = 3600 * SECOND


@pytest.fixture
def member(tmp_path, monkeypatch):
    return Member(tmp_path, monkeypatch)


def test_the_controllers_and_the_sidecar_agree_on_the_lag_and_on_their_words():
    assert LAG.total_seconds() * SECOND == archive.LAG
    assert LOADED == windows.LOADED
    assert SNAPSHOT_PREFIX == volume.SNAPSHOT_PREFIX


def test_only_what_lies_between_the_backup_and_the_moment_is_replayed(member):
    member.write(b"in the backup")
    base = member.back_up()
    member.write(b"one")
    member.close_segment()
    member.turns()
    member.write(b"two")
    at = member.now
    member.write(b"the mistake")
    member.turns(2)
    assert member.restored(base, at) == ["one", "two"]
    assert not list(member.spool.folder.glob("CommitLog*"))
    assert f"pod-0/commitlogs/CommitLog-7-{member.segment - 1}.log" in member.storage.objects


def test_a_moment_that_is_not_archived_yet_or_before_the_backup_is_refused(member):
    base = member.back_up()
    member.turns(2)
    for at in (base["since"] - 1, member.now - 14 * SECOND):
        with pytest.raises(Refusal, match="does not hold that moment"):
            member.restored(base, at)


def test_the_time_of_a_write_outranks_its_timestamp(member):
    base = member.back_up()
    member.write(b"from the future", timestamp=2**62)
    member.write(b"from the past", timestamp=5)
    member.turns()
    member.write(b"last")
    at = member.now
    member.write(b"a view's tombstone for the mistake", timestamp=at - HOUR)
    member.turns(3)
    member.write(b"backdated", timestamp=at - 1)
    member.turns(2)
    assert member.restored(base, at) == ["from the future", "from the past", "last"]


def test_logins_and_the_members_own_tables_are_left_out(member):
    base = member.back_up()
    for text, table in ((b"role", ROLES), (b"tokens", LOCAL), (b"ballot", PAXOS)):
        member.write(text, table)
    member.write(b"create", SCHEMA, key=b"shop")
    member.write(b"at each start", SCHEMA, key=b"system")
    at = member.now
    member.write(b"drop", SCHEMA, key=b"shop")
    member.turns(2)
    assert member.restored(base, at) == ["ballot"]
    assert member.restored(base, at, "schema") == ["create"]


def test_only_a_truncation_before_the_moment_counts_and_batches_are_split(member):
    base = member.back_up()
    member.write(LATER, SCHEMA, key=b"shop")
    tables = {ITEMS: b"<<<emptied>", CARTS: b"<<<cart>", LATER: b"<<<newer table>"}
    member.append(mutation(*(update(each, member.now, text) for each, text in tables.items())))
    member.truncate(ITEMS)
    member.write(b"afterwards")
    at = member.now
    member.truncate(CARTS)
    member.turns(2)
    assert member.restored(base, at) == ["cart", "newer table", "afterwards"]
    assert replay.truncated(member.root / "work/replay") == [ITEMS.hex()]


@pytest.mark.parametrize(("replicas", "repairs"), [("1", False), ("3", True)])
def test_a_change_of_replication_calls_for_a_repair(member, replicas, repairs):
    then = {"DC": "1", "class": "org.apache.cassandra.locator.NetworkTopologyStrategy"}
    base = member.back_up(shop=then)
    texts = itertools.chain(*(then | {"DC": replicas}).items())
    frozen = struct.pack(">I", 2) + b"".join(struct.pack(">I", len(t)) + t.encode() for t in texts)
    member.write(frozen, SCHEMA, key=b"shop")
    at = member.now
    member.turns(2)
    member.restored(base, at)
    assert replay.needs_repair(member.root / "work/replay") is repairs


def test_an_open_segment_is_not_uploaded_again_and_its_pieces_are_merged(member):
    base = member.back_up()
    for number in range(70):
        member.write(b"%d" % number + b" " * 800)
        member.turns()
    at = member.now
    member.turns(2)
    pieces = member.storage.under("pod-0/commitlogs/open")
    assert sum(each.size for each in pieces.values()) < 2.2 * member.offset
    windows.trim(member.storage, (), {})
    assert len(member.storage.under("pod-0/commitlogs/open")) == 2 + 6
    assert list(map(int, member.restored(base, at))) == list(range(70))


@pytest.mark.parametrize("puts", range(6))
def test_a_failure_after_any_upload_loses_nothing(member, puts):
    base = member.back_up()
    member.write(b"one")
    member.turns()
    for text in (b"two", b"three"):
        member.write(text)
        member.close_segment()
    member.write(b"four")
    member.storage.puts_left = puts
    with pytest.raises(ConnectionError):
        member.turns()
    member.storage.puts_left = None
    shipping.resume(member.spool, member.storage)
    member.write(b"five")
    at = member.now
    member.turns(2)
    assert member.restored(base, at) == ["one", "two", "three", "four", "five"]


@pytest.mark.parametrize("how", ["dropped from the spool", "vanished", "erased from storage"])
def test_a_missing_segment_ends_the_window_until_the_next_backup(member, how):
    base = member.back_up()
    member.write(b"safe")
    at = member.now
    member.turns(2)
    member.close_segment()
    member.write(b"partly archived")
    member.turns()
    member.write(b"missing")
    missing, name = member.now, member.file.name
    member.close_segment(lost=how == "dropped from the spool")
    if how == "vanished":
        (member.spool.folder / name).unlink()
    member.write(b"after the hole")
    member.turns(3)
    if how == "erased from storage":
        del member.storage.objects[f"pod-0/commitlogs/{name}"]
    chain = member.chain(base)
    assert not chain.unbroken and chain.reach < missing
    assert member.restored(base, at) == ["safe"]
    later = member.back_up("tuesday")
    member.write(b"again")
    at = member.now
    member.turns(2)
    assert member.restored(later, at) == ["again"]


def test_damage_in_the_storage_is_noticed(member):
    base = member.back_up()
    member.write(b"precious")
    at = member.now
    member.turns(2)
    objects = member.storage.objects
    objects.update({k: v.replace(b"precious", b"precioux") for k, v in objects.items()})
    with pytest.raises(Refusal, match="is damaged at byte"):
        member.restored(base, at)


def test_a_backup_never_leads_into_another_timeline(member):
    before = member.back_up()
    member.write(b"abandoned")
    member.turns(2)
    ended = member.now
    shutil.rmtree(member.root / "commitlog")
    member.spool.folder.mkdir(parents=True)
    member.spool.write("timeline", "second")
    member.begin_segment(member.now // 1000)
    member.write(b"at start", LOCAL)
    after = member.back_up("tuesday")
    member.write(b"new")
    at = member.now
    member.turns(2)
    assert member.chain(before).reach == ended
    assert member.restored(after, at) == ["new"]


def test_a_volume_from_a_snapshot_begins_another_timeline(member):
    member.turns()
    old = (member.spool.folder / "progress").read_text()
    member.turns(2)
    member.spool.write("progress", old)
    shipping.resume(member.spool, member.storage)
    assert member.spool.timeline != "first"


def test_a_member_that_was_down_at_the_moment_is_named(member):
    base = member.back_up()
    member.turns(2)
    early = member.now - 20 * SECOND
    member.write(b"draining", LOCAL)
    member.turns(8)
    down = member.now - 30 * SECOND
    member.close_segment(restart=True)
    member.write(b"at start", LOCAL)
    member.turns(2)
    chain = member.chain(base)
    assert chain.unbroken
    assert [chain.was_away(each) for each in (early, down, down + HOUR)] == [False, True, False]
    member.turns(50)
    assert member.chain(base).was_away(member.now - 30 * SECOND)


def test_trimming_keeps_what_follows_the_kept_backups_and_then_nothing(member):
    bases = {}
    for name in ("old", "anchor", "new"):
        member.write(b"at start", LOCAL)
        bases[name] = member.back_up(name)
        member.write(name.encode())
        member.close_segment()
        member.turns()
        member.now += 2 * HOUR
    member.write(b"open")
    at = member.now
    member.turns(2)
    times = [spool.to_text(at - 9 * SECOND), spool.to_text(at)]
    noted = {"since": times[0], "until": times[1], "cause": "a member joined"}
    order = {"horizon": spool.to_text(bases["new"]["began"]), "keep": ["anchor"], "breaks": [noted]}
    windows.trim(member.storage, (), order)
    assert member.restored(bases["anchor"], at) == ["anchor", "new", "open"]
    found = windows.survey(member.storage, {k: {"pod-0": v} for k, v in bases.items()}, None)
    assert [each["broken"] for each in found["spans"]] == [["pod-0"], [], []]
    assert json.dumps(found["breaks"]) == json.dumps([noted])

    member.storage.erase(list(member.storage.under("ringkeeper").values()))
    member.now += 2 * HOUR
    windows.trim(member.storage, ["pod-0"], {})
    assert member.storage.objects == {}


def test_a_compressed_log_is_refused_by_name(member):
    member.file.write_bytes(struct.pack(">IQH", 7, member.segment, 60) + bytes(100))
    with pytest.raises(Refusal, match="compressed or encrypted"):
        member.turns()


def test_a_keyspace_that_bypasses_the_log_is_refused_from_then_on(member):
    base = member.back_up()
    before = member.now
    strategy = b"\0\0\0\1\0\0\0\5class\0\0\0*org.apache.cassandra.locator.LocalStrategy"
    member.write(b"$\0\x08\0\x08;" + strategy, SCHEMA, key=b"cache")
    at = member.now
    member.turns(2)
    assert member.restored(base, before) == []
    with pytest.raises(Refusal, match="cache had durable_writes off"):
        member.restored(base, at)


@pytest.mark.parametrize("view", [BY_TOWN, LATER])
def test_the_mistakes_removal_of_a_recent_row_of_a_view_is_left_out(member, view):
    base = member.back_up()
    row = b"\x08\0\0\0\1\x08" + LATER + b"\x08\1\x08<<<create>"
    tables = {SCHEMA: b"", VIEWS: row}
    member.append(mutation(*(update(each, member.now, b, b"shop") for each, b in tables.items())))
    member.write(b"row")
    at = member.now
    member.write(b"removed from the view", view, timestamp=at)
    member.turns(2)
    assert member.restored(base, at) == ["row"]


def test_a_member_that_was_long_away_since_the_backup_is_named(member):
    base = member.back_up()
    member.write(b"draining", LOCAL)
    member.turns()
    member.now += 4 * HOUR
    member.close_segment(restart=True)
    member.now += HOUR
    member.turns()
    member.write(b"after its repair")
    member.turns()
    assert member.chain(base).was_away(member.now)


def test_a_dropped_segment_that_cassandra_still_has_leaves_no_hole(member):
    base, closed = member.back_up(), member.file
    member.write(b"one")
    (member.spool.folder / f"{closed.name}.lost").touch()
    member.begin_segment(member.segment + 1)
    member.write(b"two")
    at = member.now
    member.turns(2)
    assert member.restored(base, at) == ["one", "two"]
    assert closed.exists() and not list(member.spool.folder.glob("CommitLog*"))
    assert (member.spool.folder / "closed").read_text() == f"{member.segment - 1}\n"


def test_a_torn_segment_does_not_take_the_place_of_its_pieces(member):
    base = member.back_up()
    member.write(b"precious")
    at = member.now
    member.turns(2)
    member.file.write_bytes(member.file.read_bytes().replace(b"precious", bytes(8)))
    member.close_segment(restart=True)
    member.turns()
    assert not member.chain(base).unbroken
    assert member.restored(base, at) == ["precious"]
