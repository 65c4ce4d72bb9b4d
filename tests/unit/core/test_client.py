"""What `Kube` sends and accepts, against a server on loopback."""

import asyncio
import json
import logging
import ssl
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import MappingProxyType

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from shared.api.kinds import CONFIG_MAP, SECRET
from shared.api.objects import Key
from shared.kube import credentials
from shared.kube.client import Kube
from shared.kube.errors import ApiError, ConfigError, Rejected, Unreachable
from shared.kube.library import import_sparingly
from tests.support.kubeconfig import write_kubeconfig_of

KEY = Key("test", "a")
OBJECT = {"metadata": {"namespace": "test", "name": "a"}}


def certificate(path, alternative_name):
    """Writes a self-signed certificate, named as its file is, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.name)])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    ).add_extension(x509.SubjectAlternativeName([alternative_name]), critical=False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return path


class Server:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self.requests, self.bodies, self.peers = [], [], []
        self.answer = {"text": json.dumps(OBJECT)}
        self.release = asyncio.Event()

    async def start(self, tls=None):
        runner = web.ServerRunner(web.Server(self._handle, access_log=None))
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        self._stack.callback(self.release.set)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.port = runner.addresses[0][1]
        return f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def tls(self, name):
        self.authority = str(certificate(self._folder / "server", name))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.authority)
        return context

    async def client(self, cluster=None, user=None, **options):
        cluster, user = cluster or {"server": await self.start()}, user or {"token": "first\n"}
        path = write_kubeconfig_of(self._folder / "kubeconfig", cluster, user=user)
        return await self._stack.enter_async_context(await Kube.connect(path, **options))

    @property
    def tokens(self):
        return [each.headers["Authorization"] for each in self.requests]

    async def _handle(self, request):
        self.requests.append(request)
        self.peers.append(request.get_extra_info("peercert"))
        self.bodies.append(await request.read())
        if request.path.endswith("/silent"):
            await self.release.wait()
        if "watch" in request.query:
            response = web.StreamResponse()
            await response.prepare(request)
            await response.write(
                b'{"type": "ADDED", "object": %b}\n' % self.answer["text"].encode()
            )
            await self.release.wait()
            return response
        response = web.Response(**self.answer)
        response.force_close()  # so that each request shows a certificate anew
        return response


@pytest.fixture
async def server(tmp_path):
    async with AsyncExitStack() as stack:
        yield Server(tmp_path, stack)


LOOPBACK = x509.IPAddress(ip_address("127.0.0.1"))


def plugin(path, status):
    """A kubeconfig's user whose plugin prints whatever `path` holds."""
    version = {"apiVersion": "client.authentication.k8s.io/v1"}
    path.write_text(json.dumps(version | {"kind": "ExecCredential", "status": status}))
    return {"exec": version | {"command": "cat", "args": [str(path)]}}


async def expire(server, kube):
    usual, server.answer = server.answer, {"status": 401}
    with pytest.raises(ApiError, match="401"):
        await kube.get(CONFIG_MAP, KEY)
    server.answer = usual


async def test_requests_arrive_as_they_were_asked_for(server):
    kube = await server.client()
    await kube.get(SECRET, KEY, metadata_only=True)
    await kube.patch(CONFIG_MAP, KEY, {})
    await kube.patch(CONFIG_MAP, KEY, {"data": MappingProxyType({"gone": None})})
    await kube.delete(CONFIG_MAP, KEY, uid="u", version=7)
    await kube.text("/log", {"odd": "a+b=c &%2F"})
    assert "as=PartialObjectMetadata" in server.requests[0].headers["Accept"]
    assert server.requests[1].content_type == "application/merge-patch+json"
    empty, removal, deletion = map(json.loads, server.bodies[1:4])
    assert (empty, removal) == ({}, {"data": {"gone": None}})
    assert deletion["preconditions"] == {"uid": "u", "resourceVersion": "7"}
    assert server.requests[4].query["odd"] == "a+b=c &%2F"
    assert {each.headers["User-Agent"] for each in server.requests} == {"ringkeeper"}
    assert set(server.tokens) == {"Bearer first"}


async def test_an_apply_has_no_escapes_that_yaml_lacks(server):
    await (await server.client()).apply(CONFIG_MAP, OBJECT | {"data": {"a": "🙂"}})
    assert server.requests[0].content_type == "application/apply-patch+yaml"
    assert "🙂".encode() in server.bodies[0]


async def test_what_was_cut_for_its_depth_cannot_be_written_back(server):
    server.answer = {"text": '{"spec":' + "[" * 2000 + "]" * 2000 + "}"}
    kube = await server.client()
    with pytest.raises(TypeError, match="Recursion"):
        await kube.patch(CONFIG_MAP, KEY, await kube.get(CONFIG_MAP, KEY))
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [302, 307])
async def test_a_redirect_is_a_failure_and_is_not_followed(server, status):
    server.answer = {"status": status, "headers": {"Location": "/elsewhere"}}
    with pytest.raises(ApiError) as caught:
        await (await server.client()).create(SECRET, OBJECT)
    assert (caught.value.status, len(server.requests)) == (status, 1)


async def test_a_secret_reaches_no_log_and_no_error(server, caplog):
    kube = await server.client()
    caplog.set_level(logging.DEBUG)
    server.answer = {"text": json.dumps(OBJECT | {"data": {"a": "hunter2"}})}
    secret = await kube.get(SECRET, KEY)
    server.answer = {"status": 422, "text": '{"message": "Invalid value: hunter2"}'}
    with pytest.raises(Rejected) as caught:
        await kube.create(SECRET, secret)
    assert "hunter2" not in f"{caught.value!r} {caught.value.__context__} {caplog.text}"


async def test_silence_ends_a_request_and_a_watch(server):
    kube = await server.client(timeout=0.05)
    with pytest.raises(Unreachable, match="timed out"):
        await kube.get(CONFIG_MAP, Key("test", "silent"))
    assert kube.unanswered == 0
    assert kube.latency > 0
    with pytest.raises(Unreachable, match="timed out"):
        async for _ in kube.watch(CONFIG_MAP, version=1, seconds=0.05):
            pass


async def test_no_number_of_watches_makes_a_write_wait(server):
    kube = await server.client()
    watches = [kube.watch(CONFIG_MAP, version=1, seconds=60) for _ in range(101)]
    for watch in watches:
        await anext(watch)
    write = asyncio.create_task(kube.patch(CONFIG_MAP, KEY, {}))
    await asyncio.sleep(0)
    assert kube.unanswered == 1
    assert await write == OBJECT
    for watch in watches:
        await watch.aclose()


async def test_only_the_kubeconfig_names_a_proxy(server, monkeypatch):
    proxy, url = await server.start(), await server.start()
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    for cluster in ({"server": url}, {"server": url, "proxy-url": proxy}):
        await (await server.client(cluster)).text("/version")
    assert [each.raw_path for each in server.requests] == ["/version", f"{url}/version"]


async def test_the_server_is_verified_as_the_kubeconfig_says(server):
    unknown = {"server": await server.start(server.tls(x509.DNSName("api.test")))}
    misnamed = unknown | {"certificate-authority": server.authority}
    name = {"tls-server-name": "api.test"}
    for cluster in (unknown | name, misnamed):
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            await (await server.client(cluster)).get(CONFIG_MAP, KEY)
    for cluster in (misnamed | name, unknown | {"insecure-skip-tls-verify": True}):
        assert await (await server.client(cluster)).get(CONFIG_MAP, KEY)
    with pytest.raises(ConfigError, match="cannot use kubeconfig"):
        await server.client(unknown | {"certificate-authority-data": "bm9uZQ=="})


async def test_a_plugin_is_asked_again_once_its_token_is_refused(server, tmp_path):
    kube = await server.client(user=plugin(tmp_path / "login", {"token": "first"}))
    plugin(tmp_path / "login", {"token": "second"})
    await expire(server, kube)
    await kube.get(CONFIG_MAP, KEY)
    assert server.tokens == ["Bearer first", "Bearer second"]


async def test_a_plugins_next_certificate_is_presented(server, tmp_path):
    def issue(name):
        pem = certificate(tmp_path / name, LOOPBACK).read_text()
        tls.load_verify_locations(tmp_path / name)
        return plugin(tmp_path / "login", {"clientCertificateData": pem, "clientKeyData": pem})

    tls = server.tls(LOOPBACK)
    tls.verify_mode = ssl.CERT_REQUIRED
    cluster = {"server": await server.start(tls), "certificate-authority": server.authority}
    kube = await server.client(cluster, issue("first"))
    issue("second")
    await expire(server, kube)
    await kube.get(CONFIG_MAP, KEY)
    assert [each["subject"][0][0][1] for each in server.peers] == ["first", "second"]


async def test_a_pods_token_is_read_again_as_it_rotates(server, tmp_path, monkeypatch):
    import_sparingly()
    from kubernetes_asyncio.config import incluster_config

    await server.start(server.tls(LOOPBACK))
    token = tmp_path / "token"
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    monkeypatch.setattr(credentials, "_NAMESPACE_FILE", tmp_path / "namespace")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", server.authority)
    monkeypatch.setattr(incluster_config, "TOKEN_REFRESH_PERIOD", timedelta(0))
    token.write_text("first")
    async with await Kube.connect() as kube:
        await kube.get(CONFIG_MAP, KEY)
        token.write_text("second")
        await kube.get(CONFIG_MAP, KEY)
    assert server.tokens == ["Bearer first", "Bearer second"]
