"""The commands against a real API server, on statuses that the test writes itself."""

import json
import os
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest

from shared.api.kinds import CONFIG_MAP, K8SSANDRA, RING_TASK
from tests.support.console import COMMAND, ringkeeper

HOSTILE = "[bold red]x[/oops] :smile: \x1b[2J"
SHOWN = r"[bold red]x[/oops] :smile: \x1b[2J"
SPEC = {"cassandra": {"version": "5.0.6", "datacenters": [{"name": "dc1", "size": 3}]}}
TIME = "2026-01-01T00:00:00Z"


@pytest.fixture
def run(lab, kube, namespace):
    kube.create(K8SSANDRA, {"metadata": {"name": "shop"}, "spec": SPEC}, namespace)
    return partial(ringkeeper, lab=lab)


@pytest.fixture
def say(kube, namespace):
    def say(state, generation=1, message="", reason=None, **more):
        conditions = [
            {
                "type": name,
                "status": str(name == state),
                "reason": reason or f"Is{state}",
                "message": message,
                "observedGeneration": generation,
                "lastTransitionTime": TIME,
            }
            for name in ("Ready", "Reconciling", "Stalled")
        ]
        status = {"observedGeneration": generation, "ready": state == "Ready", **more}
        change = {"status": {**status, "conditions": conditions}}
        kube.patch(K8SSANDRA, "shop", change, namespace, subresource="status")

    return say


@contextmanager
def following(lab, *arguments):
    with subprocess.Popen(
        [*COMMAND, *arguments],
        env=os.environ | lab.environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, words):
    assert any(words in line for line in process.stdout), f"it ended without saying {words!r}"


def test_status_shows_everything_as_text(run, say, kube, namespace):
    operation = {"id": "1", "type": "Join", "cause": HOSTILE, "since": TIME, "blockedBy": "no room"}
    say(
        "Stalled",
        message=HOSTILE,
        operation=operation,
        warnings=[{"reason": "SharedHost", "message": HOSTILE}],
        components={"cassandra": {"ready": False, "reason": "Why", "message": f"{HOSTILE}!"}},
        datacenters=[{"name": "DC_East", "size": 4, "members": 3, "up": 2, "updated": 3}],
    )
    record = {"metadata": {"name": "shop-ring"}, "data": {"record.json": "{"}}
    kube.create(CONFIG_MAP, record, namespace)
    screen = run("status", "-n", namespace, env={"FORCE_COLOR": "1", "COLUMNS": "200"}).stdout
    assert screen.count(SHOWN) == 4
    assert "\x1b[2J" not in screen
    for words in ("Stalled", "Join", "no room", "SharedHost", "DC_East", "is damaged"):
        assert words in screen
    items = json.loads(run("status", "-A", "-o", "json").stdout)["items"]
    assert [each["state"] for each in items if each["namespace"] == namespace] == ["Stalled"]


def test_status_watch_prints_each_change(run, say, lab, namespace):
    with following(lab, "status", "shop", "-n", namespace, "--watch") as watch:
        read_until(watch, "NotObserved")
        say("Stalled", message="The disk is full.")
        read_until(watch, "The disk is full.")


def test_a_wrong_name_gets_a_suggestion(run, namespace):
    assert "Did you mean shop?" in run("status", "shp", "-n", namespace, expect=1).stderr


def test_wait_ignores_a_ready_from_an_earlier_generation(run, say, lab, kube, namespace):
    say("Ready")
    kube.patch(K8SSANDRA, "shop", {"spec": {"deletionPolicy": "Delete"}}, namespace)
    assert "generation 2" in run("wait", "shop", "-n", namespace, "--timeout=0", expect=4).stderr
    say("Stalled", 2, HOSTILE)
    assert SHOWN in run("wait", "shop", "-n", namespace, "--fail-on-stalled", expect=3).stderr
    with following(lab, "wait", "shop", "-n", namespace) as wait:
        read_until(wait, "IsStalled")
        say("Ready", 2)
        read_until(wait, "IsReady")
        assert wait.wait() == 0


def test_wait_ends_once_the_cluster_has_stopped(run, say, namespace):
    say("Suspended", reason="Stopped")
    assert "shop is stopped" in run("wait", "shop", "-n", namespace, expect=4).stderr


def test_wait_ends_when_the_cluster_is_deleted(run, lab, kube, namespace):
    with following(lab, "wait", "shop", "-n", namespace) as wait:
        read_until(wait, "Waiting")
        kube.delete(K8SSANDRA, "shop", namespace)
        read_until(wait, "was deleted")
        assert wait.wait() == 1


def test_task_passes_on_its_flags_and_its_failure(run, lab, kube, namespace):
    flags = "--datacenter DC_East --rack r1 --keyspace a --keyspace b --source-datacenter west"
    with following(
        lab, "task", "rebuild", "shop", "-n", namespace, *flags.split(), "--wait"
    ) as cli:
        read_until(cli, "Pending")
        (task,) = kube.list(RING_TASK, namespace)
        assert task["spec"] == {
            "cluster": "shop",
            "type": "rebuild",
            "datacenter": "DC_East",
            "rack": "r1",
            "keyspaces": ["a", "b"],
            "sourceDatacenter": "west",
        }
        failed = {"status": {"phase": "Failed", "message": "No such datacenter."}}
        kube.patch(RING_TASK, task["metadata"]["name"], failed, namespace, subresource="status")
        read_until(cli, "failed: No such datacenter.")
        assert cli.wait() == 1


def test_cqlsh_needs_a_ready_pod(run, namespace):
    assert "no ready pod" in run("cqlsh", "shop", "-n", namespace, expect=1).stderr
