"""The real client and the real sidecar's server, on loopback. No order here needs Medusa."""

import base64
import json
import os
import threading
from pathlib import Path

import aiohttp
import pytest
from cryptography.fernet import Fernet

from services.cassandra.node.sidecar import management, server, volume, worker
from services.cassandra.node.sidecar.common import Pod, Refusal
from services.cassandra.node.sidecar.inventory import MANIFEST
from shared.api import sidecar
from shared.api.objects import Key
from shared.api.sidecar import Action, Cause, SidecarRequest
from shared.runtime.sidecar import OrderFailed, OrderUnanswered, Sidecars
from tests.unit.medusa.test_volume import BACKUP, fill, manifest_of

POD = {"metadata": {"name": "pod-0"}, "status": {"podIP": "127.0.0.1"}}
HOLD = SidecarRequest(verb=Action.HOLD, id="r1")


class Secrets:
    def __init__(self, key):
        self.key = key

    async def get(self, *_):
        return {"data": {sidecar.KEY_FIELD: base64.b64encode(self.key)}}


@pytest.fixture
def pod(tmp_path, monkeypatch):
    paths = dict.fromkeys(("DATA", "RUNTIME", "MANAGEMENT"), tmp_path) | {"KEY": tmp_path / "key"}
    ports = dict.fromkeys(("PORT", "CQL_PORT", "MANAGEMENT_PORT"), 0)
    for name, value in {"POD": "pod-0", "ADDRESS": "127.0.0.1", **paths, **ports}.items():
        monkeypatch.setenv(f"SIDECAR_{name}", str(value))
    monkeypatch.chdir(Path(__file__).parents[3])
    for name, content in (("key", Fernet.generate_key()), ("held", b"")):
        (tmp_path / name).write_bytes(content)
    (tmp_path / "ringkeeper").mkdir()
    volume.Places(tmp_path).write("downloaded", "r1")
    fill(volume.Places(tmp_path).download, BACKUP | {MANIFEST: json.dumps(manifest_of(BACKUP))})
    with server.Server(Pod.from_environment()) as listener:
        monkeypatch.setattr(sidecar, "PORT", listener.socket.getsockname()[1])
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        yield listener.pod
        listener.shutdown()


async def give(order, key, target=POD):
    async with aiohttp.ClientSession() as session:
        return await Sidecars(Secrets(key), session, Key("ns", "demo")).carry_out(target, order)


async def test_an_order_is_carried_out_or_refused_in_words(pod):
    assert (await give(HOLD, pod.key.read_bytes())).stopped
    assert volume.Places(pod.data).read("hold") == "r1"
    with pytest.raises(OrderFailed, match="no longer on its volume") as refusal:
        await give(HOLD.copy_with(id="r2"), pod.key.read_bytes())
    assert not isinstance(refusal.value, OrderUnanswered)
    assert refusal.value.cause == Cause.DOWNLOAD_GONE


async def test_an_order_with_another_key_or_for_another_pod_does_nothing(pod):
    with pytest.raises(OrderUnanswered, match="another key"):
        await give(HOLD, Fernet.generate_key())
    with pytest.raises(OrderUnanswered, match="421"):
        await give(HOLD, pod.key.read_bytes(), {**POD, "metadata": {"name": "pod-1"}})
    assert volume.Places(pod.data).read("hold") is None


def test_an_order_that_hangs_gives_way_to_the_next(pod, monkeypatch):
    dispatcher, mark = server.Dispatcher(pod), volume.Places(pod.data).mark("downloaded")
    mark.unlink()
    os.mkfifo(mark)  # reading it never ends
    with monkeypatch.context() as patch:
        patch.setattr(server, "ANSWER_SECONDS", 0)
        assert dispatcher.answer(HOLD.wire()) == {"state": "running"}
    while (answer := dispatcher.answer({"verb": "abort", "id": "r1"}))["state"] == "running":
        pass
    assert answer["state"] == "done"
    assert dispatcher.answer(HOLD.wire()) == {
        "state": "failed",
        "error": "a later order took its place",
    }


def test_every_verb_of_the_contract_is_served():
    assert set(server.LANES) == set(worker.MODULES) == set(Action)


def test_no_secret_of_an_order_reaches_a_log_or_an_answer():
    order = {
        "login": ["medusa", "it's a pässword"],
        "credentials": "[default]\naws_access_key_id = AKIAIOSFODNN7EXAMPLE\n"
        "aws_secret_access_key = short-key_1\n",
    }
    text = "medusa: it's a pässword, AKIAIOSFODNN7EXAMPLE, short-key_1"
    assert worker.censored(text, order) == "medusa: [hidden], [hidden], [hidden]"


@pytest.mark.parametrize(
    ("cause", "lacks_ca"),
    [
        ("unable to get local issuer certificate", True),
        ("self-signed certificate in certificate chain", True),
        ("certificate has expired", False),
    ],
)
def test_a_store_with_a_private_ca_names_the_field_to_set(cause, lacks_ca):
    failure = OSError(
        "SSL validation failed for https://s3.example:8333/backups?list-type=2 "
        f"[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: {cause} (_ssl.c:1016)"
    )
    explained = worker._explained(failure)
    assert cause in explained
    assert ("caSecretRef" in explained) == lacks_ca


def test_a_snapshot_that_only_a_restart_makes_possible_says_so(pod, monkeypatch):
    def refuse(*_, **__):
        link = "/data/shop/t-1/snapshots/s/nb-1-big-SAI+aa+RowToToken.db"
        raise Refusal(f"Tried to create duplicate hard link to {link}")

    monkeypatch.setattr(management, "call_cassandra", refuse)
    with pytest.raises(Refusal, match=f"task restart NAME --pod {pod.name}"):
        management.take_snapshot(pod, "monday")


def test_the_archiver_lasts_and_starts_again_after_a_failure_or_for_other_keys(pod, monkeypatch):
    jobs = []

    class Job:
        def __init__(self, _, order):
            self.over, self.answer = threading.Event(), {"error": "no route"}
            jobs.append(self)

        def end(self, _):
            self.over.set()

    monkeypatch.setattr(server, "Job", Job)
    dispatcher = server.Dispatcher(pod)

    def error(keys):
        answer = dispatcher.answer({"verb": "archive", "id": "", "credentials": keys})
        return sidecar.Answer.model_validate(answer).result.archiving.error

    assert [error("old"), error("old"), len(jobs)] == ["", "", 1]
    assert [error("new"), jobs[0].over.is_set(), len(jobs)] == ["", True, 2]
    jobs[1].over.set()
    assert [error("new"), len(jobs)] == ["no route", 3]
