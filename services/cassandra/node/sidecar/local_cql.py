"""Queries that only this member can answer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

PATIENCE_SECONDS = 30.0


@contextmanager
def local_queries(cassandra: Any, address: str) -> Iterator[Callable[[str], list[Any]]]:
    """`cassandra` is Medusa's, whose profile `local` sends a query to `address` alone."""
    with cassandra.new_session() as cql:
        # The driver returns a session once it is connected to any member, which may be a peer.
        # Until it is connected to this one too, it would report this one as down.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and not any(
            pool.host.address == address for pool in list(cql.session.get_pools())
        ):
            time.sleep(0.05)
        yield lambda query: list(cql.session.execute(query, execution_profile="local"))
