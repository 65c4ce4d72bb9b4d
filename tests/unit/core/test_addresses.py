"""Addresses of either family in URLs and messages."""

import socket

import pytest
from yarl import URL

from shared.api.addresses import host_and_port
from shared.cql.client import CqlError, connect


@pytest.mark.parametrize("host", ["10.0.0.1", "fd00::1", "fd00::1:9042", "ring.example.com"])
def test_a_host_and_its_port_can_be_told_apart_again(host):
    url = URL(f"http://{host_and_port(host, 9042)}")
    assert (url.host, url.port) == (host, 9042)


async def test_a_failed_cql_connection_names_an_ipv6_member_in_brackets(monkeypatch):
    async def unreachable(*_, **__):
        raise socket.gaierror(socket.EAI_FAIL, "unreachable")

    monkeypatch.setattr("asyncio.open_connection", unreachable)
    with pytest.raises(CqlError, match=r"cannot connect to \[::1\]:9042: unreachable"):
        async with connect("::1", 9042, None):
            pass


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (TimeoutError(), "timed out"),
        (ConnectionResetError(), "the connection was closed"),  # as in a TLS handshake
        (OSError("Multiple exceptions: refused, refused"), "Multiple exceptions: refused"),
    ],
)
async def test_only_a_cql_connection_that_timed_out_is_said_to_have(monkeypatch, error, cause):
    async def failing(*_, **__):
        raise error

    monkeypatch.setattr("asyncio.open_connection", failing)
    with pytest.raises(CqlError, match=f":9042: {cause}"):
        async with connect("127.0.0.1", 9042, None):
            pass
