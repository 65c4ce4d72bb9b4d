"""The sidecar's download, on real files."""

import os
import zlib
from pathlib import Path

import pytest

from services.cassandra.node.sidecar import fetching, inventory, volume
from services.cassandra.node.sidecar.common import Refusal
from services.medusa.planning.drill_progress import DAMAGED
from tests.unit.medusa.test_volume import BACKUP, LIVE, Crash, contents, fill, manifest_of

ORDER = {"id": "r1", "backup": "monday"}
FILES = BACKUP | {
    "shop/items-1/nb-1-big-Digest.crc32": str(zlib.crc32(b"old rows")),
    "shop/items-1/nb-1-big-Statistics.db": "statistics",
    "shop/items-1/.by_nodes/nb-1-big-Data.db": "an index",
    "shop/items-1/nb-1-big-SAI+aa+note_idx+Meta.db": "",
    "nodes/nodes-1/nb-1-big-Data.db": "a keyspace and a table named nodes",
    "data/meta-1/nb-1-big-Data.db": "named like Medusa's folders",
    "meta/index-1/nb-1-big-Data.db": "and these too",
}


class Storage:
    """It chooses a file's folder by the rule of Medusa's `path_maybe_with_parent`."""

    def __init__(self, level=""):
        self.manifest = manifest_of(FILES, level)
        places = inventory.files_of(manifest_of(FILES))
        stored = (each["path"] for section in self.manifest for each in section["objects"])
        self.objects = {path: FILES[str(at)] for path, at in zip(stored, places, strict=True)}
        self.fetched = []
        self.breaks_at = None

    def __call__(self, objects, folder):
        for path in map(Path, objects):
            keeps_level = path.parent.name.startswith(".") or path.parent.name.endswith("nodes")
            name = f"{path.parent.name}/{path.name}" if keeps_level else path.name
            if len(self.fetched) == self.breaks_at:
                fill(folder, {name: "?" * len(self.objects[str(path)])})
                raise Crash
            fill(folder, {name: self.objects[str(path)]})
            self.fetched.append(str(path))


@pytest.fixture
def places(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    (tmp_path / "ringkeeper").mkdir()
    return volume.Places(tmp_path)


def fetch(places, storage, **more):
    fetching.fetch(places, ORDER | more, storage.manifest, storage)
    return {name: text for name, text in contents(places.download).items() if "/" in name}


@pytest.mark.parametrize("level", ["", "medusa-before-adding-nodes/", "medusa-v1.2.nodes/"])
def test_every_file_lands_where_cassandra_looks(places, level):
    assert fetch(places, Storage(level)) == FILES
    assert fetching.is_done(places, "r1") and not fetching.is_done(places, "r2")


def test_what_release_0_1_0_misplaced_is_not_taken_for_a_download(places):
    storage = Storage("medusa-nodes/")
    fetch(places, storage)
    misplaced = places.download / "shop/items-1/medusa-nodes"
    misplaced.mkdir()
    (misplaced.parent / "nb-1-big-Data.db").rename(misplaced / "nb-1-big-Data.db")
    assert not fetching.is_done(places, "r1")
    assert fetch(places, storage) == FILES


def test_a_download_goes_on_where_it_was_and_keeps_no_half_file(places):
    storage = Storage()
    storage.breaks_at = 6  # the first file of a table, since a broken batch is fetched again
    with pytest.raises(Crash):
        fetch(places, storage)
    storage.breaks_at = None
    assert fetch(places, storage) == FILES
    assert sorted(storage.fetched) == sorted(storage.objects)


def test_nothing_of_another_restore_is_used(places):
    fill(places.download, {"shop/items-1/.by_note/nb-1-big-Data.db": "another index"[:12]})
    places.write("downloaded", "r0")
    assert fetch(places, Storage()) == FILES


def test_a_restore_that_the_controller_has_forgotten_does_not_run_again(places):
    fill(places.live, LIVE)
    places.write("served", "r0 r1")
    fetching.prepare(places, "r2")
    with pytest.raises(Refusal, match="has run before"):
        fetching.prepare(places, "r0")


def test_an_absent_member_takes_only_the_schema(places):
    assert list(fetch(places, Storage(), schemaOnly=True).values()) == ["old schema"]


@pytest.mark.parametrize(("text", "words"), [("OLD ROWS", "checksum"), ("old", "8 bytes")])
def test_a_damaged_file_is_refused(places, text, words):
    storage = Storage()
    storage.objects["ns.shop/pod-0/data/shop/items-1/nb-1-big-Data.db"] = text
    with pytest.raises(Refusal, match=f"monday{DAMAGED}shop/items-1/nb-1-big-Data.db.*{words}"):
        fetch(places, storage)
    assert contents(places.volume) == {}


def test_statistics_that_a_later_backup_has_rewritten_serve(places):
    storage = Storage()
    storage.objects["ns.shop/pod-0/data/shop/items-1/nb-1-big-Statistics.db"] = "after a repair"
    assert "after a repair" in fetch(places, storage).values()


@pytest.mark.parametrize("keyspace", ["..", "", "a/b"])
def test_a_manifest_cannot_name_a_place_outside_a_table(places, keyspace):
    storage = Storage()
    storage.manifest[0]["keyspace"] = keyspace
    with pytest.raises(Refusal, match="outside any table"):
        fetch(places, storage)
