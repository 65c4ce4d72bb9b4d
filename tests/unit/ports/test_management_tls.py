"""The management port's TLS, over real handshakes."""

import contextlib
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web

from services.cassandra.clients.jolokia import Jolokia, ManagementUnreachable
from services.cassandra.model.intent import INTENT, Intent
from services.cassandra.node import init
from services.cassandra.node.files import Layout
from services.cassandra.node.sidecar.common import Pod
from services.cassandra.node.sidecar.tls import management_context
from services.cassandra.observe.views import read_views
from services.cassandra.tls import certificates
from services.cassandra.tls.renewal import SETTLE
from services.cassandra.tls.trust import Trust
from services.lab.simulator.tls import server_context
from shared.api import node, tls
from shared.cql.credentials import Credentials
from tests.unit.node.test_init import settings
from tests.unit.ring.world import scenes
from tests.unit.tls import test_certificates
from tests.unit.tls.test_certificates import Secrets, secret_of


def pod(stage="Required", pod_format=2):
    intent = Intent(version="5.0.6", image="cassandra", heap_size="1Gi", tls=stage)
    return {
        "metadata": {"annotations": {INTENT: intent.encode(), node.POD_FORMAT: str(pod_format)}}
    }


@pytest.fixture
def secrets(monkeypatch):
    """Of a ring whose first certificate has expired by now."""
    monkeypatch.setattr(test_certificates, "START", datetime.now(UTC) - timedelta(days=400))
    made = Secrets()
    made.hosts = [tls.ANY_MEMBER]
    made.oldest_pod = made.now
    return made.settle()


async def answers(secret, context):
    async def handle(_):
        return web.json_response([{"status": 200, "value": True}])

    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=server_context(secret)).start()
        async with aiohttp.ClientSession() as session:
            agent = Jolokia(session, *runner.addresses[0], Credentials("a", "b"), context)
            with contextlib.suppress(ManagementUnreachable):
                return await agent.call({})
        return False
    finally:
        await runner.cleanup()


async def test_a_pod_stays_manageable_through_expiry_and_a_new_authority(secrets):
    def context():
        return Trust.read(secrets.stored["shop-tls"]).for_management(pod())

    at_start = secrets.stored["shop-tls"]
    secrets.after(timedelta(days=250))
    assert await answers(at_start, context())
    own = certificates.new_authority("mine", secrets.now)
    secrets.stored["own"], secrets.given = secret_of(own), "own"
    for _ in range(3):
        secrets.after(SETTLE)
    assert secrets.bundle.trusted == (own.certificate,)
    assert await answers(at_start, context())
    assert await answers(secrets.stored["shop-tls"], context())

    secrets.oldest_pod, revision = secrets.now + SETTLE, secrets.revision
    secrets.after(SETTLE)
    assert not await answers(at_start, context())
    assert secrets.revision == revision


def test_each_pod_is_called_as_it_was_rendered(secrets):
    trust = Trust.read(secrets.stored["shop-tls"])
    assert isinstance(trust.for_management(pod("Accepted")), ssl.SSLContext)
    assert trust.for_management(pod("Off")) is None
    assert trust.for_management(pod(pod_format=1)) is None
    with pytest.raises(ManagementUnreachable) as failure:
        Trust().for_management(pod())
    assert not failure.value.refused


async def test_a_secret_that_cannot_be_read_is_named_in_the_status():
    async def management(each):
        Trust().for_management(each)

    views = await read_views(SimpleNamespace(management=management), {"any": pod()})
    world = scenes.ready()
    world._view = lambda _: views["any"]
    scenes.until_reason(world, "CertificatesUnusable")
    assert "Secret shop-tls cannot be read" in world.report.message


async def test_the_pod_serves_https_and_its_sidecar_trusts_only_that(secrets, tmp_path):
    logins = dict.fromkeys((*init.AGENTS, "username"), b"x")
    for name, content in (secrets.data | logins).items():
        (tmp_path / name).write_bytes(content)
    folders = dict.fromkeys(("management", "jmx", "tls", "agents"), tmp_path)
    layout = Layout(runtime=tmp_path / "runtime", **folders)
    init.lay_down(settings(tls="Required", remote_jmx=True, jmx_registry_tls=True), layout)
    assert "protocol=https" in (layout.runtime / "conf/jolokia.properties").read_text()
    arguments = (layout.runtime / "settings.sh").read_text()
    assert "jmxremote.ssl=true" in arguments
    assert secrets.bundle.password.decode() not in arguments

    sidecar = Pod(**dict.fromkeys(Pod.__dataclass_fields__) | {"runtime": layout.runtime})
    assert await answers(secrets.stored["shop-tls"], management_context(sidecar))
    assert not await answers(Secrets().stored["shop-tls"], management_context(sidecar))
