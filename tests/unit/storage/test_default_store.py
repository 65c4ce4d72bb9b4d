"""The default store, with real SeaweedFS: what it exposes, and what it survives."""

import itertools
import os
import random
import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import pytest

from tests.support.store import Store
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

SIZES = (0, 10, 5_000, 300_000, 10, 1_500_000)
LOOPBACK = "0100007F"


def content(name):
    number = int(name.rpartition("-")[2])
    return random.Random(name).randbytes(SIZES[number % len(SIZES)])


@contextmanager
def writers(store, prefix):
    """Four clients write until the store ends. Gives the names that it has acknowledged."""
    acknowledged, numbers, over = set(), itertools.count(), threading.Event()

    def write():
        with suppress(OSError, HTTPException):
            while not over.is_set():
                name = f"{prefix}/file-{next(numbers)}"
                store.s3.put(name, content(name))
                acknowledged.add(name)

    with ThreadPoolExecutor() as pool:
        for _ in range(4):
            pool.submit(write)
        try:
            eventually(lambda: len(acknowledged) >= 30)
            yield acknowledged
        finally:
            over.set()


def assert_whole(store, prefix, acknowledged):
    """All that was acknowledged is listed, and all that is listed can be read."""
    listed = {name for name in store.s3.names() if name.startswith(prefix)}
    assert acknowledged <= listed
    for name in listed:
        assert eventually(lambda name=name: [store.s3.get(name)], timeout=20) == [content(name)]
    eventually(lambda: store.s3.put("still-writable", b"x"))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("volume"), tmp_path_factory.mktemp("scratch")) as store:
        store.s3.put("", None)
        eventually(lambda: store.s3.put("kept", b"stored rows"))
        yield store


def test_seaweedfs_listens_on_loopback_alone(store):
    own = set()
    for each in Path(f"/proc/{store.weed.pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # a connection that has closed since
            own.add(each.readlink().name)
    tables = (Path(f"/proc/net/{kind}") for kind in ("tcp", "tcp6", "udp", "udp6"))
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if f"socket:[{row[9]}]" in own and row[3] in ("0A", "07")]
    assert len(listening) == 8
    assert {each.partition(":")[0] for each in listening} == {LOOPBACK}


@pytest.mark.parametrize(
    "target",
    [
        "GET /",
        "GET /status",
        "GET /backups",
        "GET /backups/kept",
        "GET /backups/kept?X-Amz-Credential=other/x",
        "GET /healthz/../backups/kept",
        "GET /healthz?list-type=2",
        "PUT /healthz",
        "PUT /backups/kept",
        "DELETE /backups/kept",
        "POST /?Action=CreateAccessKey",
        "POST /backups?delete",
        "PUT /buckets",
        "OPTIONS /backups",
    ],
)
def test_without_the_keys_nothing_is_read_or_changed(store, target):
    status, body = store.request(*target.split())
    assert (status, re.findall(rb"<Code>(\w+)", body)) == (403, [b"InvalidAccessKeyId"])
    assert store.s3.get("kept") == b"stored rows"


@pytest.mark.parametrize(("method", "body"), [("GET", None), ("PUT", b"x"), ("DELETE", None)])
def test_the_access_key_alone_is_not_enough(store, method, body):
    assert replace(store.s3, secret_key="wrong").signed(method, "kept", body)[0] == 403
    store.s3.put("after a refusal/é+%41", b"y")
    assert store.s3.get("after a refusal/é+%41") == b"y"
    assert store.s3.get("kept") == b"stored rows"


@pytest.mark.parametrize("sent", [10, 600_000, 12_000_000])
def test_an_upload_that_breaks_off_changes_nothing(store, sent):
    name, body = f"broken-off-{sent}", bytes(sent * 2)
    store.s3.put(name, b"earlier")
    path, headers = store.s3.signature("PUT", name, body)
    with closing(HTTPConnection(store.s3.host)) as connection:
        connection.request("PUT", path, body[:sent], headers | {"Content-Length": len(body)})
        time.sleep(0.5)  # for the proxy to pass on what it has
    time.sleep(1)  # nothing tells when SeaweedFS has dealt with it
    assert store.s3.get(name) == b"earlier"


def test_writes_survive_sigkill(store):
    with writers(store, "killed") as acknowledged:
        store.kill()
    assert_whole(store.start(), "killed", acknowledged)


def test_seaweedfs_gets_sigterm_only_after_the_last_request(store):
    with writers(store, "stopped") as acknowledged:
        assert store.stop()
    assert_whole(store.start(), "stopped", acknowledged)


def test_a_kill_between_the_two_renames_of_a_compaction_loses_nothing(store):
    names = [f"compacted/file-{number}" for number in range(2, 200, len(SIZES))]
    for name in names:
        store.s3.put(name, content(name))
    before = {each: each.read_bytes() for each in store.data.glob("*.idx")}
    inodes = {each: each.stat().st_ino for each in before}
    for name in names[:20]:
        assert store.s3.signed("DELETE", name)[0] == 204

    def compacted():
        store.request("GET", "/vol/vacuum?garbageThreshold=0.00001", port="master.port")
        return [each for each in before if each.stat().st_ino != inodes[each]]

    indexes = eventually(compacted, interval=0.5)
    store.kill()
    for index in indexes:
        index.rename(index.with_suffix(".cpx"))
        index.write_bytes(before[index])
    assert_whole(store.start(), "compacted", set(names[20:]))


@contextmanager
def mounted(image, folder):
    folder.mkdir()
    if subprocess.run(["mount", "-o", "loop", image, folder], check=False).returncode:
        pytest.skip("NOT TESTED: a power cut. This machine cannot mount a loop device")
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def test_writes_survive_a_power_cut(tmp_path):
    """A copy of the block device has what reached the disk, and nothing of the page cache."""
    if os.geteuid() or not shutil.which("mkfs.ext4"):
        pytest.skip("NOT TESTED: a power cut. It needs root and mkfs.ext4")
    disk, after = tmp_path / "disk", tmp_path / "after"
    options = "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0"
    subprocess.run(["mkfs.ext4", *options, disk, "1G"], check=True)
    with mounted(disk, tmp_path / "first") as volume, Store(volume, tmp_path) as store:
        store.s3.put("", None)
        eventually(lambda: store.s3.put("first", b"x"))
        with writers(store, "cut") as acknowledged:
            store.kill()
        subprocess.run(["cp", "--sparse=always", disk, after], check=True)
    with mounted(after, tmp_path / "second") as volume, Store(volume, tmp_path) as store:
        assert_whole(store, "cut", acknowledged)
