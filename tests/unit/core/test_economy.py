"""The ways in which work is saved. None may lose a change."""

import asyncio
import subprocess
import sys

import pytest

from services.watcher import backlog
from services.watcher.tasks import together
from shared.api.objects import Key, name_of, version_of
from shared.runtime.loop import _only_status
from shared.runtime.queue import WorkQueue

A, B, C = (Key("ns", name) for name in "abc")


def version(name, number, **metadata):
    return {"metadata": {"name": name, "resourceVersion": str(number), **metadata}, "spec": {}}


async def test_an_edit_goes_first_and_so_do_the_passes_that_finish_it():
    queue = WorkQueue()
    queue.add(A)
    queue.add(B)
    queue.add_edited(C)
    assert await queue.take() == C
    queue.add(C)
    queue.done(C, slow=True)
    assert [await queue.take() for _ in range(3)] == [C, A, B]


@pytest.mark.parametrize("resting", [False, True])
async def test_polls_take_turns_and_a_change_waits_for_none(monkeypatch, resting):
    if resting:
        monkeypatch.setattr("shared.runtime.queue.RESTING_SECONDS", 0)
        monkeypatch.setattr("shared.runtime.queue.PACES", {})
    queue = WorkQueue()
    for key in (A, B, C):
        queue.add(key)
        queue.done(await queue.take(), 0)
    assert (await queue.take(), len(queue)) == (A, 0)
    queue.add(C)
    assert [await queue.take(), await queue.take()] == [C, B]
    queue.close()


class Ledger:
    def __init__(self):
        self.batches = []

    async def publish_changes(self, changes):
        self.batches.append([(name_of(obj), version_of(obj), gone) for obj, gone in changes])
        await asyncio.sleep(0)


@pytest.mark.parametrize("rush", [1, 1000])
async def test_a_backlog_publishes_the_newest_of_each_object_before_it_ends(monkeypatch, rush):
    monkeypatch.setattr(backlog, "RUSH", rush)
    changes = backlog.Backlog(ledger := Ledger(), may_linger=True)

    async def watch():
        for name, number, gone in (("a", 1, False), ("b", 2, False), ("a", 4, True)):
            changes.add(version(name, number), gone=gone)
        changes.add(version("a", 3), gone=False)
        while not ledger.batches:  # noqa: ASYNC110
            await asyncio.sleep(0)
        changes.add(version("c", 5), gone=False)
        changes.close()

    await together(watch(), changes.publish())
    assert ledger.batches == [[("b", 2, False), ("a", 4, True)], [("c", 5, False)]]


@pytest.mark.parametrize(
    ("new", "ignored"),
    [
        (version("a", 2) | {"status": {"ready": True}}, True),
        (version("a", 2, generation=2), False),
        (version("a", 2, finalizers=["ours"]), False),
        ({"metadata": version("a", 2)["metadata"]}, False),  # oversized
        (None, False),
    ],
)
def test_only_a_new_status_is_ignored(new, ignored):
    assert _only_status(version("a", 1), new) == ignored


def test_the_generated_client_is_loaded_only_for_whoever_asks():
    script = """
import sys
from shared.kube.library import import_sparingly
import_sparingly()
from kubernetes_asyncio import client, config
client.Configuration(), config.load_kube_config
assert not any(".models." in name for name in sys.modules if name.startswith("kubernetes"))
assert client.V1Pod(kind="Pod").kind == "Pod"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
