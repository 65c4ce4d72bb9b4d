"""The queue, the settings, the client's own checks, and how reports are followed."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from services.machine_scaler.settings import ScalerSettings
from services.reaper.settings import ReaperSettings
from services.watcher.settings import WatcherSettings
from shared.api.kinds import POD
from shared.api.objects import Key
from shared.api.report import Report, State
from shared.bus import subjects
from shared.bus.connection import Bus, Epoch, Stored, _cancellable
from shared.bus.envelopes import Heartbeat, ReportEnvelope
from shared.kube.client import Kube, path_of
from shared.kube.errors import ConfigError, KubeError
from shared.runtime import Context, Settings
from shared.runtime.peers import SILENCE_SECONDS, Peers
from shared.runtime.queue import WorkQueue

A, B, C = (Key("ns", name) for name in "abc")


async def test_wakes_coalesce_and_a_running_key_waits_its_turn():
    queue = WorkQueue()
    queue.add(A, routine=True)
    queue.add(A)
    assert await queue.take() == A
    queue.add(A)
    queue.add(A)
    assert len(queue) == 0
    queue.done(A)
    assert await queue.take() == A
    queue.done(A, 0)
    assert len(queue) == 0
    assert await queue.take() == A


async def test_changes_go_before_routine_and_slow_keys_last():
    queue = WorkQueue()
    queue.add(A)
    queue.done(await queue.take(), slow=True)
    queue.add(A)
    queue.add(B, routine=True)
    queue.add(C)
    assert [await queue.take() for _ in range(3)] == [C, B, A]


async def test_a_swallowed_cancellation_is_restored():
    async def careless():
        with _cancellable(), suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    task = asyncio.create_task(careless())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


def test_namespaces_are_a_comma_list(monkeypatch):
    monkeypatch.setenv("RINGKEEPER_NAMESPACES", "shop, mail,,shop")
    assert Settings().namespaces == ("mail", "shop")


@pytest.mark.parametrize(
    ("field", "value"),
    [("namespaces", "a.>"), ("concurrency", "0"), ("nats_url", "http://me:hunter2@127.0.0.1")],
)
def test_a_bad_setting_is_named(monkeypatch, field, value):
    monkeypatch.setenv(f"RINGKEEPER_{field.upper()}", value)
    with pytest.raises(ValidationError, match=field) as error:
        Settings()
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("text", [None, "", "users: [token: hunter2", "current-context: gone"])
async def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(ConfigError, match=str(path)) as error:
        await Kube.connect(path)
    assert "hunter2" not in str(error.value)


def test_a_name_stays_one_path_segment():
    assert path_of(POD, "ns", "a/b?c") == "/api/v1/namespaces/ns/pods/a%2Fb%3Fc"
    with pytest.raises(KubeError):
        path_of(POD, "ns", "..")


def report(uid="u", generation=2, instance="i", sequence=5):
    envelope = ReportEnvelope(
        component="cassandra",
        namespace=A.namespace,
        name=A.name,
        uid=uid,
        generation=generation,
        instance=instance,
        sequence=sequence,
        report=Report(state=State.READY, reason="Ready", message="Up."),
    )
    return Stored(subjects.report("cassandra", A), 1, {}, envelope.encode())


@pytest.fixture
def peers():
    context = Context("test", Settings(), None, Bus("nats://127.0.0.1:1"))  # never connected
    peers = Peers(context, lambda _: None, lambda: None)
    peers.begin(Epoch("one"))
    peers.receive(report())
    return peers


@pytest.mark.parametrize(
    ("later", "accepted"),
    [
        (report(sequence=6), True),
        (report(sequence=4), False),
        (report(instance="restarted", sequence=1), True),
        (report(instance="restarted", generation=1), False),
        (report(uid="recreated", generation=1, sequence=6), True),
    ],
)
def test_reports_never_regress(peers, later, accepted):
    peers.receive(later)
    assert (peers.reports(A)["cassandra"].encode() == later.data) == accepted


def test_a_listener_that_was_paused_takes_nobody_for_silent(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("shared.runtime.peers.time", clock)
    context = Context("test", Settings(), None, Bus("nats://127.0.0.1:1"))  # never connected
    peers = Peers(context, lambda _: None, lambda: None)
    peers.drained()
    peers._on_heartbeat(Heartbeat(service="watcher", instance="i").encode())

    def after(seconds):
        clock.now += seconds
        return peers.alive("watcher"), peers.alive("reaper")

    assert after(10 * SILENCE_SECONDS) == (True, None)
    awake = [after(0.25) for _ in range(int(4 * SILENCE_SECONDS))]
    assert awake[-1] == (False, False)


def test_a_report_outlives_its_epoch_but_yields_to_any_in_the_next(peers):
    peers.begin(Epoch("two"))
    assert peers.reports(A)["cassandra"].generation == 2
    peers.receive(report(generation=1, sequence=6))
    assert peers.reports(A)["cassandra"].generation == 1


def test_an_unreadable_report_unseats_the_one_before(peers):
    peers.receive(Stored(subjects.report("cassandra", A), 2, {}, b'{"format":2}'))
    assert not peers.reports(A)


@pytest.mark.parametrize("settings", [Settings, WatcherSettings, ScalerSettings, ReaperSettings])
def test_an_empty_variable_counts_as_unset(settings, monkeypatch):
    for name in settings.model_fields:
        monkeypatch.setenv(f"{settings.model_config['env_prefix']}{name}".upper(), "")
    assert not settings().model_fields_set
