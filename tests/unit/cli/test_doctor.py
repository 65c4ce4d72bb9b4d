"""doctor and status against a stand-in for the API server and its kubelets."""

import asyncio
import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from services.cli import kernel_limits
from services.cli.main import main
from shared.api.checkup import Checkup
from tests.support.findings import production
from tests.support.kubeconfig import write_kubeconfig
from tests.unit.aggregator.fleet import Fleet, ago

ENOUGH = b"1048575 100000\n"


class ApiServer:
    def __init__(self):
        self.fleet, self.asked = Fleet(), []
        self.put()
        self.ring(["5.0.99"] * 3)
        self.answers = [ENOUGH] * 3  # by ordinal: output, an HTTP status, or None to hang
        self.closing = asyncio.Event()

    def put(self, spec=None, **fields):
        backups = {"lastName": "monday", "lastFinished": ago(hours=1)}
        fields = {"checkup": Checkup().wire(), "backups": backups, **fields}
        self.fleet.put("shop", spec=production() | (spec or {}), **fields)

    def ring(self, versions, recorded="5.0.99"):
        self.fleet.ring("shop", versions, recorded)
        for pod in self.fleet.pods["shop"]:
            pod["metadata"]["namespace"] = "shops"
            pod["status"]["containerStatuses"][0] |= {"name": "cassandra", "state": {"running": {}}}

    async def cluster(self, _):
        return web.json_response(self.fleet.clusters["shop"])

    async def record(self, _):
        return web.json_response(self.fleet.records["shop"])

    async def pods(self, _):
        items = self.fleet.pods["shop"]
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": items})

    async def execute(self, request):
        self.asked.append(request.match_info["pod"])
        answer = self.answers[int(request.match_info["pod"][-1])]
        if answer is None:
            await self.closing.wait()
        if not isinstance(answer, bytes):
            return web.json_response({"message": "no"}, status=answer or 500)
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        await socket.send_bytes(b"\1" + answer)
        await socket.send_bytes(b'\3{"status": "Success"}')
        return socket


@pytest.fixture
async def api(tmp_path):
    api, app, core = ApiServer(), web.Application(), "/api/v1/namespaces/shops"
    app.router.add_get("/apis/{group}/{version}/namespaces/shops/k8ssandras/shop", api.cluster)
    app.router.add_get(core + "/configmaps/{name}", api.record)
    app.router.add_get(core + "/pods", api.pods)
    app.router.add_get(core + "/pods/{pod}/exec", api.execute)
    async with TestServer(app) as server:
        api.kubeconfig = write_kubeconfig(tmp_path / "config", server.port, "shops")
        yield api
        api.closing.set()


@pytest.fixture
def run(api, monkeypatch, capfd):
    def exit_code():
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code

    async def run(command, *arguments):
        words = [command, "shop", "--kubeconfig", str(api.kubeconfig), *arguments]
        monkeypatch.setattr(sys, "argv", ["ringkeeper", *words])
        return await asyncio.to_thread(exit_code), capfd.readouterr().out

    return run


@pytest.fixture
def doctor(run):
    async def doctor():
        code, out = await run("doctor", "-o", "json")
        result = json.loads(out)
        assert code == bool(result["findings"])
        messages = {each["reason"]: each["message"] for each in result["findings"]}
        return messages, [each["message"] for each in result["unchecked"]]

    return doctor


def finding(reason, message="It is so."):
    return {"check": "Replication", "reason": reason, "message": message, "cure": "Mend it."}


async def test_a_cluster_fit_for_production_passes(run):
    assert await run("doctor") == (0, "shops/shop passes every check.\n")


async def test_each_finding_is_shown_as_text_with_its_cure(api, run):
    api.put({"reaper": {}}, checkup={"findings": [finding("OneReplica", "[red]\x1b[2J")]})
    code, out = await run("doctor")
    assert (code, out.splitlines()[0]) == (1, "shops/shop has 2 findings.")
    assert "Cure:  Set reaper.enabled: true." in out
    assert "OneReplica\n  [red]\\x1b[2J\n  Cure:  Mend it." in out


async def test_a_cluster_in_trouble_does_not_pass(api, doctor):
    api.put(state="Stalled", reason="ServiceSilent", degraded="RepairOverdue")
    assert list((await doctor())[0]) == ["NotReady", "Degraded"]


async def test_a_status_without_findings_leaves_the_ring_unchecked(api, doctor):
    api.put({"medusa": {}}, checkup=None)
    findings, unchecked = await doctor()
    assert list(findings) == ["NoBackup"]
    assert "has not reported" in unchecked[0]


async def test_low_kernel_limits_name_their_hosts(api, doctor):
    api.answers = [b"65530 100000\n", ENOUGH, b"1048575 1024\n"]
    findings, unchecked = await doctor()
    assert "is 65530 on worker-0." in findings["MapCountLow"]
    assert "is 1024 on worker-2." in findings["OpenFilesLow"]
    assert unchecked == []


async def test_a_host_is_asked_once_through_a_pod_that_runs(api, doctor):
    for pod in api.fleet.pods["shop"]:
        pod["spec"]["nodeName"] = "only"
    pod["status"]["containerStatuses"][0]["state"] = {"waiting": {}}
    assert await doctor() == ({}, [])
    assert api.asked == ["shop-dc1-rack1-1"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(403, "pods/exec"), (500, "500"), (b" 1024\n", "did not print"), (None, "no answer within")],
)
async def test_limits_that_cannot_be_read_are_unchecked(api, doctor, monkeypatch, answer, cause):
    if answer is None:
        monkeypatch.setattr(kernel_limits, "PATIENCE_SECONDS", 0.2)
    api.ring(["5.0.99"])
    api.answers = [answer]
    findings, (message,) = await doctor()
    assert findings == {}
    assert message.startswith("Not read on worker-0")
    assert cause in message


def test_the_script_prints_the_limits_of_its_own_process():
    map_count = int(Path("/proc/sys/vm/max_map_count").read_text())
    _, open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert subprocess.check_output(kernel_limits.READ, text=True) == f"{map_count} {open_files}\n"


async def test_status_shows_who_holds_the_lock(api, run):
    lock = {"id": "west-12", "site": "west", "operation": "Join 7", "since": "2026-01-01T00:00:00Z"}
    api.put(site={"name": "east", "lock": lock, "waiting": ["east"]})
    shown = " ".join((await run("status"))[1].split())
    assert "west-12, held by west since 2026-01-01T00:00:00Z For Join 7 Waiting east" in shown


async def test_status_counts_the_findings(api, run):
    assert "finding" not in (await run("status"))[1]
    api.put(checkup={"findings": [finding("NoBackup"), finding("NoRepair")]})
    said = "2 findings before production: NoBackup, NoRepair. See `ringkeeper doctor shop -n shops "
    assert (await run("status"))[1].splitlines()[1].startswith(said)


async def test_a_suggested_command_reaches_the_same_kubernetes(api, run):
    api.put(checkup={"findings": [finding("NoBackup")]})
    flags = f"-n shops --kubeconfig {api.kubeconfig} --context x"
    shown = "".join((await run("status", "--context", "x"))[1].split())
    assert f"`ringkeeper doctor shop {flags}`".replace(" ", "") in shown


@pytest.mark.parametrize(
    ("advice", "shown"),
    [
        ("`kubectl delete pvc data-0`", "`kubectl delete pvc data-0 -n shops FLAGS`"),
        ("`kubectl label -n shops pod a`", "`kubectl label -n shops pod a FLAGS`"),
        ("`ringkeeper nodetool shop -- info`", "`ringkeeper nodetool shop -n shops FLAGS -- info`"),
        ("`ringkeeper status -A`", "`ringkeeper status -A FLAGS`"),
        ("`ringkeeper convert -f FILE`", "`ringkeeper convert -f FILE`"),
        ("`ringkeeper validate`, or `nodetool info`", "`ringkeeper validate`, or `nodetool info`"),
    ],
)
@pytest.mark.parametrize("command", [["status"], ["wait", "--fail-on-stalled"]])
async def test_so_does_the_advice_of_a_stall(api, run, command, advice, shown):
    api.put(state="Stalled", reason="VolumeLost")
    for condition in api.fleet.clusters["shop"]["status"]["conditions"]:
        condition["message"] = f"Run {advice}."
    _, out = await run(*command, "-n", "shops", "--context", "x")
    wanted = shown.replace("FLAGS", f"--kubeconfig {api.kubeconfig} --context x")
    assert f"Run{wanted}.".replace(" ", "") in "".join(out.split())


@pytest.mark.parametrize(
    ("versions", "said"),
    [
        (["5.0.99"], "Cassandra 5.0.99 · "),
        (["4.1.10"], "Cassandra 4.1.10; the spec asks for 5.0.99"),
        (
            ["4.1.10", "4.1.9", "4.1.9"],
            "Cassandra 4.1.9 on 2 members, 4.1.10 on 1 member; the spec",
        ),
        ([None], "Cassandra 4.1.9; the spec asks for 5.0.99"),
    ],
)
async def test_status_is_headed_by_the_releases_that_members_run(api, run, versions, said):
    api.ring(versions, recorded="4.1.9")
    assert said in (await run("status"))[1].splitlines()[0]
    members = json.loads((await run("status", "-o", "json"))[1])["members"]
    assert [each["version"] for each in members] == versions
