"""The sidecar's queries to its own member, when the driver reaches a peer first."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from services.cassandra.node.sidecar import local_cql

OWN, PEER = "10.0.0.1", "10.0.0.2"


class Session:
    """It is connected to a peer at once, and to its own member from look number `connected_at`."""

    def __init__(self, connected_at):
        self.looks_left = connected_at

    def get_pools(self):
        self.looks_left -= 1
        reached = [PEER] if self.looks_left > 0 else [PEER, OWN]
        return [SimpleNamespace(host=SimpleNamespace(address=each)) for each in reached]

    def execute(self, query, execution_profile):
        if self.looks_left > 0:
            raise ConnectionError("Host has been marked down or removed")
        return iter([(query, execution_profile)])

    def new_session(self):
        return nullcontext(SimpleNamespace(session=self))


def test_a_query_waits_for_the_connection_to_this_member():
    with local_cql.local_queries(Session(connected_at=3), OWN) as rows:
        assert rows("SELECT") == [("SELECT", "local")]


def test_a_member_that_stays_out_of_reach_gives_the_drivers_error(monkeypatch):
    monkeypatch.setattr(local_cql, "PATIENCE_SECONDS", 0.1)
    session = Session(connected_at=1000)
    with local_cql.local_queries(session, OWN) as rows, pytest.raises(ConnectionError):
        rows("SELECT")
