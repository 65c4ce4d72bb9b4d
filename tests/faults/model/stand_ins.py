"""The clock, the sockets and the threads of the real observer, replaced while a run lasts."""

import asyncio
import itertools
from contextlib import ExitStack, contextmanager
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import orjson
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from services.cassandra.observe import (
    login_secrets,
    observer,
    refused_pods,
    unlabelled,
    write_outcomes,
)
from services.cassandra.planning import accepted_spec
from services.cassandra.planning.safety import exposure

_TIMED = (login_secrets, refused_pods, unlabelled, write_outcomes)
_KEYS = 8  # more than one history needs

present = SimpleNamespace(world=None, loop=None)  # the world whose pass is running


@contextmanager
def installed():
    monotonic = SimpleNamespace(monotonic=lambda: present.world.store.seconds)
    clock = SimpleNamespace(now=lambda _: present.world.store.now)
    # The first four only save time: keys are slow to make and to load, and a spec to check.
    generate, parse, turns = rsa.generate_private_key, accepted_spec.parse, itertools.count()
    key = cache(lambda _: generate(65537, 2048))
    parsed = cache(lambda text: parse(orjson.loads(text)))
    replacements = (
        (rsa, "generate_private_key", lambda *_: key(next(turns) % _KEYS)),
        (serialization, "load_pem_private_key", cache(serialization.load_pem_private_key)),
        (accepted_spec, "parse", lambda spec: parsed(orjson.dumps(spec))),
        (exposure, "internode_conflicts", _once_for_each(exposure.internode_conflicts)),
        (observer, "read_views", _read_views),
        (observer, "compute", _at_once),
        (asyncio, "to_thread", _at_once),
        *((module, "datetime", clock) for module in (observer, login_secrets)),
        *((module, "time", monotonic) for module in _TIMED),
    )
    with ExitStack() as stack:
        for each in replacements:
            stack.enter_context(patch.object(*each))
        present.loop = asyncio.new_event_loop()
        stack.callback(present.loop.close)
        yield


def run(work):
    return present.loop.run_until_complete(work)


def _once_for_each(find):
    known = {}  # by the identity of a spec, which `parse` keeps alive
    return lambda spec: iter(
        known[id(spec)] if id(spec) in known else known.setdefault(id(spec), [*find(spec)])
    )


async def _read_views(access, running):
    return {name: present.world.view(access, pod) for name, pod in running.items()}


async def _at_once(work, *arguments):
    return work(*arguments)


class NoDisks:
    """No member reports how full its disk is."""

    readings, unasked = {}, frozenset()

    async def follow(self, read, measuring):
        pass
