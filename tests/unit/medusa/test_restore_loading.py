"""The sidecar's fetching and loading of tables, on real files beside a stand-in for Cassandra."""

import io
import json
import os
import shutil
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from services.cassandra.clients.beans import SIDECAR_ATTRIBUTES, SIDECAR_OPERATIONS
from services.cassandra.node.sidecar import (
    importing,
    loading,
    management,
    progress,
    staging,
    volume,
)
from services.cassandra.node.sidecar.common import Refusal

STATISTICS = (Path(__file__).parent / "samples/orders-Statistics.db").read_bytes()
TABLE = {
    "source": "shop.orders",
    "target": "shop.copy",
    "id": "ab-cd",
    "columns": ["id", "note", "tags", "gone", "again"],
    "replaces": True,
    "streamed": False,
}


class Crash(BaseException):
    pass


def sstable(rows):
    return {
        "nb-1-big-Data.db": rows,
        "nb-1-big-Digest.crc32": str(zlib.crc32(rows)).encode(),
        "nb-1-big-Index.db": b"index",
        "nb-1-big-Statistics.db": STATISTICS,
        "nb-1-big-TOC.txt": b"Data.db\nSAI+aa+GroupMeta.db\n",
        "nb-1-big-SAI+aa+note+TermsData.db": b"terms",
        ".by_tag/nb-1-big-Data.db": b"an index",
    }


class Member:
    """Both parts have an SSTable of the same name, as the members of a ring do."""

    def __init__(self, root):
        self.pod, self.places = SimpleNamespace(data=root), volume.Places(root)
        self.parts = {"a": sstable(b"rows of a"), "b": sstable(b"rows of b")}
        self.order = {"id": "r1", "backup": "monday", "tag": "before-r1", "reserve": 0}
        self.order |= {"sources": ["a", "b"], "tables": [dict(TABLE)]}
        self.live = root / "data/shop/copy-abcd"
        self.calls, self.taken, self.seen, self.takes = [], [], [], True
        for folder in (self.live, root / "ringkeeper", root / "data/system/local-1"):
            folder.mkdir(parents=True)
        (root / "data/system/local-1/nb-1-big-Data.db").touch()

    def fetch(self):
        def section(part, table, files):
            objects = [{"path": f"{part}/{n}", "size": len(data)} for n, data in files.items()]
            return {"keyspace": "shop", "columnfamily": f"{table}-12", "objects": objects}

        manifests = {
            part: [section(part, "orders", files), section("missing", "orders_2", files)]
            for part, files in self.parts.items()
        }
        staging.prepare(self.places, self.order)
        staging.fetch(self.places, self.order, manifests, self._transfer)
        return self

    def _transfer(self, objects, folder):
        self.seen.append(progress.progress(self.pod, self.order))
        for part, name in (each.split("/", 1) for each in objects):
            (folder / name).write_bytes(self.parts[part][name])

    def call(self, pod, operation, *arguments, **_):
        self.calls.append(verb := operation.partition("(")[0])
        if verb == "takeSnapshot":
            (folder := self.live / "snapshots" / arguments[0]).mkdir(parents=True)
            (folder / "manifest.json").touch()
        if verb == "bulkLoad":
            assert arguments[0].endswith("/shop/copy-abcd")
            self.taken += [each.read_bytes() for each in Path(arguments[0]).glob("*-Data.db")]
        for data in self.live.glob("*-Data.db") if verb == "loadNewSSTables" and self.takes else ():
            files = [*self.live.glob(data.name.replace("Data.db", "*"))]
            assert len(files) == 5
            assert (
                data.with_name(data.name.replace("Data.db", "TOC.txt")).read_text() == "Data.db\n"
            )
            self.taken.append(data.read_bytes())
            for file in files:
                file.unlink()

    def load(self):
        loading.load(self.pod, self.order)


@pytest.fixture
def member(tmp_path, monkeypatch):
    member = Member(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(importing, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(management, "call_cassandra", member.call)
    return member


@pytest.mark.parametrize("streamed", [False, True])
def test_each_part_is_loaded_once_and_its_download_goes(member, streamed):
    member.order["tables"][0]["streamed"] = streamed
    member.fetch().load()
    member.load()
    assert member.taken == [b"rows of a", b"rows of b"]
    assert [each["transferred"] / each["size"] for each in member.seen] == [0, 0.5]
    assert progress.progress(member.pod, member.order)["transferred"] == 0
    loading.clear(member.pod, member.order)
    assert not member.places.work.exists()
    with pytest.raises(Refusal, match="has run before"):
        member.fetch()


@pytest.mark.parametrize("links", range(8))
@pytest.mark.parametrize("then", [loading.load, loading.clear])
def test_a_crash_among_the_links_leaves_none_behind(member, monkeypatch, links, then):
    left, link = iter(range(links)), os.link

    def crashing(*paths):
        if next(left, None) is None:
            raise Crash
        link(*paths)

    with monkeypatch.context() as patched:
        patched.setattr(os, "link", crashing)
        with pytest.raises(Crash):
            member.fetch().load()
    then(member.pod, member.order)
    assert not any(member.live.iterdir())
    assert then is loading.clear or set(member.taken) == {b"rows of a", b"rows of b"}


def test_files_that_cassandra_passes_over_are_no_success(member):
    member.takes = False
    with pytest.raises(Refusal, match="did not take"):
        member.fetch().load()
    member.takes = True
    member.load()
    assert set(member.taken) == {b"rows of a", b"rows of b"}


@pytest.mark.parametrize(
    ("gone", "words"), [("data/shop", "does not have table"), ("ringkeeper/restore", "no longer")]
)
def test_a_load_without_its_table_or_its_download_fails(member, gone, words):
    shutil.rmtree(member.fetch().places.volume / gone)
    with pytest.raises(Refusal, match=words):
        member.load()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda m: m.parts["b"].update({"nb-1-big-Data.db": b"rows of x"}), "fails its checksum"),
        (lambda m: m.parts["b"].pop("nb-1-big-Index.db"), "lacks nb-1-big-Index.db"),
        (lambda m: m.parts["b"].update({"nb-1-big-Statistics.db": b"?"}), "is damaged"),
        (lambda m: m.parts["b"].update({"shop-orders-ka-1-Data.db": b"?"}), "3.0 or later"),
        (lambda m: m.order["tables"][0].update(columns=["note", "tags", "again"]), "column gone"),
        (lambda m: m.order.update(reserve=1 << 60), "raise storage.size"),
        (lambda m: (m.live / "snapshots/before-r1").mkdir(parents=True), "another name"),
    ],
)
def test_what_cannot_be_loaded_is_refused_by_the_fetch(member, spoil, words):
    spoil(member)
    with pytest.raises(Refusal, match=words):
        member.fetch()
    assert not member.places.work.exists()
    with pytest.raises(Refusal, match="no longer on its volume"):
        loading.snapshot(member.pod, member.order)


def test_a_snapshot_follows_a_flush_and_is_taken_again_only_if_it_was_cut_short(member):
    (member.fetch().live / "snapshots/before-r1").mkdir(parents=True)
    for _ in range(2):
        loading.snapshot(member.pod, member.order)
    assert member.calls == ["forceKeyspaceFlush", "takeSnapshot"]
    member.load()
    with pytest.raises(Refusal, match="would now discard newer"):
        loading.snapshot(member.pod, member.order)


def test_an_old_snapshot_is_neither_relied_on_nor_overwritten(member):
    loading.snapshot(member.fetch().pod, member.order)
    os.utime(member.live / "snapshots/before-r1/manifest.json", (0, 0))
    with pytest.raises(Refusal, match="too old"):
        loading.snapshot(member.pod, member.order)
    assert member.calls.count("takeSnapshot") == 1


def test_links_in_a_table_that_was_dropped_hold_up_no_later_restore(member, monkeypatch):
    def refuse(*_, **__):
        raise Refusal("Unknown keyspace/cf pair (shop.copy)")

    member.takes = False
    with pytest.raises(Refusal):
        member.fetch().load()
    monkeypatch.setattr(management, "call_cassandra", refuse)
    loading.clear(member.pod, member.order)
    assert not member.places.work.exists()
    assert member.places.read("importing") is None


def test_an_earlier_restores_links_are_taken_before_the_next_snapshot(member):
    member.takes = False
    with pytest.raises(Refusal):
        member.fetch().load()
    member.takes, member.order["id"] = True, "r2"
    loading.snapshot(member.fetch().pod, member.order)
    assert member.calls[-1] == "takeSnapshot"
    assert member.taken == [b"rows of a"]
    assert not any(member.live.glob("*.db"))


@pytest.mark.parametrize("then", [loading.clear, loading.load, loading.snapshot])
def test_a_stream_that_outlives_its_order_is_waited_for(member, monkeypatch, then):
    def killed(*_, **__):
        raise Crash

    member.order["tables"][0]["streamed"] = True
    with monkeypatch.context() as patched:
        patched.setattr(management, "call_cassandra", killed)
        with pytest.raises(Crash):
            member.fetch().load()
    looks = ["Repair", *["Bulk Load"] * 9]

    def current_streams(pod):
        assert not member.calls
        return [{"description": looks.pop(0)}] if looks else []

    monkeypatch.setattr(loading, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(management, "current_streams", current_streams)
    if then is loading.snapshot:
        member.order["id"] = "r2"
    then(member.pod if then is not loading.snapshot else member.fetch().pod, member.order)
    assert (looks, member.places.read("streaming")) == ([], None)


def test_streams_are_read_as_the_agent_allows_and_a_refusal_names_its_call(tmp_path, monkeypatch):
    asked = []
    answers = [
        {"status": 200, "value": [{"description": "Bulk Load"}]},
        {"status": 200, "value": None},
        {"status": 500, "error": "Stream failed"},
    ]

    def answer(opener, request, timeout):
        asked.append(json.loads(request.data))
        return io.StringIO(json.dumps(answers.pop(0)))

    for key in ("username", "password"):
        (tmp_path / key).write_text(key)
    pod = SimpleNamespace(management=tmp_path, address="127.0.0.1", management_port=1)
    monkeypatch.setattr(management, "management_context", lambda _: None)
    monkeypatch.setattr("urllib.request.OpenerDirector.open", answer)
    assert management.current_streams(pod) == [{"description": "Bulk Load"}]
    assert (asked[0]["mbean"], asked[0]["attribute"]) in SIDECAR_ATTRIBUTES
    management.call_cassandra(pod, "bulkLoad(java.lang.String)", "folder", timeout=None)
    assert (asked[1]["mbean"], asked[1]["operation"]) in SIDECAR_OPERATIONS
    with pytest.raises(Refusal, match="Cassandra refused bulkLoad: Stream failed"):
        management.call_cassandra(pod, "bulkLoad(java.lang.String)", "folder", timeout=None)
