"""Prometheus's login: the plans, and the real proxy."""

import base64
import json
import re
from copy import deepcopy

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from services.monitoring import login_proxy
from shared.api import kinds, monitoring
from shared.api.report import State
from shared.workloads.intent import INTENT
from tests.unit.monitoring.test_planning import World

both_ways = pytest.mark.parametrize("crds", [False, True])


def workload(world):
    return deepcopy(world.one(monitoring.PROMETHEUS) or world.one(kinds.DEPLOYMENT))["spec"]


def has_login(world):
    text = json.dumps(workload(world))
    on_loopback = "listen-address=127.0.0.1:9090" in text or '"listenLocal": true' in text
    return on_loopback and "login_proxy" in text


def grafana_beside(world, crds=False):
    grafana = World("grafana", crds)
    grafana.objects = world.objects
    grafana.owner["spec"]["prometheus"] = world.owner["spec"]["prometheus"]
    for name, secret in world.objects.get(kinds.SECRET, {}).items():
        secret["metadata"]["uid"] = name
    return grafana.settle()


def backend(world):
    (path,) = world.one(kinds.INGRESS)["spec"]["rules"][0]["http"]["paths"]
    return path["backend"]["service"]["name"]


@both_ways
def test_a_new_one_has_it_and_grafana_follows(crds):
    world = World("prometheus", crds).running()
    assert has_login(world)
    assert world.one(kinds.SECRET, "-admin")["data"] != world.one(kinds.SECRET, "-reader")["data"]
    grafana = grafana_beside(world, crds)
    holder = grafana.one(monitoring.DATASOURCE if crds else kinds.DEPLOYMENT)
    assert '{"name": "shop-prometheus-reader", "key": "password"}' in json.dumps(holder)
    if not crds:
        (source,) = yaml.safe_load(grafana.one(kinds.CONFIG_MAP)["data"]["datasources"])[
            "datasources"
        ]
        assert source["secureJsonData"] == {"basicAuthPassword": "$PROMETHEUS_PASSWORD"}


def test_a_spoiled_intent_of_prometheus_does_not_take_grafanas_login():
    world = World("prometheus", False).running()
    world.one(kinds.DEPLOYMENT)["spec"]["template"]["metadata"]["annotations"][INTENT] += "x"
    assert "shop-prometheus-reader" in json.dumps(grafana_beside(world).one(kinds.DEPLOYMENT))


def as_in_release_0_1(value):
    """Takes the setting out of every intent, however deeply that is quoted."""
    for key, each in value.items():
        if isinstance(each, dict):
            as_in_release_0_1(each)
        elif isinstance(each, str):
            value[key] = re.sub(r'\\*"login\\*":false,', "", each)


@both_ways
def test_turning_it_on_replaces_the_pod(crds):
    world = World("prometheus", crds, login=False).running()
    assert has_login(world.edit(login=True).settle())


@both_ways
def test_a_running_one_keeps_its_pod_and_its_ingress_is_closed_at_once(crds):
    world = World("prometheus", crds, login=False, ingress={"enabled": True}).running()
    as_in_release_0_1(world.objects)
    before, grafana = workload(world), deepcopy(grafana_beside(world).one(kinds.DEPLOYMENT))
    world.edit(login=True).settle()
    assert workload(world) == before
    assert grafana_beside(world).one(kinds.DEPLOYMENT) == grafana
    assert [each.reason for each in world.plan().report.warnings] == ["PrometheusHasNoLogin"]
    assert backend(world) == "shop-prometheus-login"
    front = world.one(kinds.DEPLOYMENT, "-login")["spec"]["template"]["metadata"]["labels"]
    assert world.one(kinds.SERVICE, "-login")["spec"]["selector"].items() <= front.items()
    assert not world.one(kinds.SERVICE)["spec"]["selector"].items() <= front.items()

    world.add_pod("successor", world.objects[kinds.POD].pop("server")["metadata"])
    assert has_login(world.settle())
    assert (backend(world), world.one(kinds.DEPLOYMENT, "-login")) == ("shop-prometheus", None)
    assert grafana_beside(world).one(kinds.DEPLOYMENT) != grafana


def test_arguments_that_would_listen_everywhere_are_refused():
    own = {"spec": {"containers": [{"name": "prometheus", "args": ["--log.level=debug"]}]}}
    assert World("prometheus", podTemplate=own).says() == (State.STALLED, "InvalidSpec")


async def test_the_proxy_passes_on_only_logins_and_probes(tmp_path):
    seen = []

    async def prometheus(request):
        seen.append((request.raw_path, await request.text()))
        return web.json_response({"status": "success"})

    upstream = web.Application()
    upstream.router.add_route("*", "/{path:.*}", prometheus)
    (tmp_path / "username").write_text("admin")
    (tmp_path / "password").write_text("first\n")
    async with TestServer(upstream) as server:
        proxy = login_proxy.application(f"http://127.0.0.1:{server.port}", [tmp_path])
        async with TestClient(TestServer(proxy)) as client:

            async def status(path, password=None):
                pair = base64.b64encode(f"admin:{password}".encode()).decode()
                login = {} if password is None else {"Authorization": f"Basic {pair}"}
                return (await client.post(path, data="query=up", headers=login)).status

            for path in ("/api/v1/query", "/-/ready", "/-/reload", "/metrics"):
                assert [await status(path), await status(path, "wrong")] == [401, 401]
            assert (await client.get("/-/ready?x")).status == 401
            assert seen == []
            assert (await client.get("/-/ready")).status == 200
            assert await status("/api/v1/query?a=%2B", "first") == 200
            assert seen[-1] == ("/api/v1/query?a=%2B", "query=up")
            (tmp_path / "password").write_text("")
            assert [await status("/", "first"), await status("/", "")] == [401, 401]
