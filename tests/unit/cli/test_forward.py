"""The port-forward against a stand-in that speaks the kubelet's channel protocol."""

import asyncio
import os

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from services.cli.forward import Forwarder
from services.cli.simulated import SIMULATED_NODE
from shared.kube.client import Kube
from tests.support.kubeconfig import write_kubeconfig


def pod(name="echo", address="10.0.0.1", node="real"):
    return {
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"nodeName": node},
        "status": {"podIP": address},
    }


async def portforward(request):
    if request.match_info["pod"] == "forbidden":
        raise web.HTTPForbidden
    socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
    await socket.prepare(request)
    for channel in (b"\0", b"\1"):
        await socket.send_bytes(channel + int(request.query["ports"]).to_bytes(2, "little"))
    if request.match_info["pod"] == "closed":
        await socket.send_bytes(b"\1connection refused")
    async for message in socket:
        await socket.send_bytes(message.data)
    return socket


async def node(request):
    labels = {SIMULATED_NODE: "true"} if request.match_info["node"] == "simulated" else {}
    return web.json_response({"metadata": {"labels": labels}})


@pytest.fixture
async def forwarder(tmp_path):
    app = web.Application()
    app.router.add_get("/api/v1/namespaces/shop/pods/{pod}/portforward", portforward)
    app.router.add_get("/api/v1/nodes/{node}", node)
    async with TestServer(app) as server:
        path = write_kubeconfig(tmp_path / "config", server.port)
        async with await Kube.connect(path, "x") as kube, Forwarder(kube) as forwarder:
            yield forwarder


async def test_each_connection_carries_its_own_bytes_unchanged(forwarder):
    async def round_trip(data):
        reader, writer = await asyncio.open_connection(*await forwarder.route(pod(), 9042))
        writer.write(data)
        assert await reader.readexactly(len(data)) == data
        writer.close()

    await asyncio.gather(round_trip(os.urandom(1_000_000)), round_trip(b"\1"))


@pytest.mark.parametrize(("name", "cause"), [("closed", "refused"), ("forbidden", "HTTP 403")])
async def test_a_failure_closes_the_connection_and_says_why(forwarder, capsys, name, cause):
    reader, writer = await asyncio.open_connection(*await forwarder.route(pod(name), 9042))
    assert await reader.read() == b""
    writer.close()
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("address", "node", "direct"),
    [
        ("127.0.0.9", "simulated", True),
        ("127.0.0.9", "real", False),
        ("10.0.0.1", "simulated", False),
    ],
)
async def test_only_a_simulated_pod_is_reached_directly(forwarder, address, node, direct):
    route = await forwarder.route(pod(address=address, node=node), 9042)
    assert (route == (address, 9042)) is direct
