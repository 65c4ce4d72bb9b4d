"""No plan is carried out from a cache that an etcd restore may have falsified."""

from types import SimpleNamespace

import pytest

from shared.api.kinds import CONFIG_MAP
from shared.api.objects import Key
from shared.api.steps import Plan
from shared.bus import subjects
from shared.bus.connection import Epoch, Overtaken, Stored
from shared.bus.envelopes import Listed
from shared.bus.ledger import Ledger
from shared.runtime.controller import Controller
from shared.runtime.reconcile import Reconciler
from tests.unit.core.test_cache import event, load, marker, new_cache

FIRST, SECOND = (Epoch(name, ("ns", "other")) for name in ("one", "two"))


def doubt(namespace):
    listed = Listed(epoch=FIRST.id, kind="ConfigMap", namespace=namespace, version=5, doubted=True)
    return Stored(subjects.listed("ConfigMap", namespace), 5, {}, listed.encode())


def listed(epoch):
    return event("a", 2, epoch=epoch), *(marker(5, each, epoch) for each in epoch.namespaces)


class Acting(Controller):
    kind = CONFIG_MAP
    acted = False

    async def observe(self, owner):
        return owner

    def plan(self, snapshot):
        return Plan(("act",))

    async def perform(self, step, snapshot):
        self.acted = True


async def acts(cache, meanwhile=lambda cache: None):
    """`meanwhile` happens between the plan and its steps."""
    key = Key("ns", "a")
    owner = cache.get(CONFIG_MAP, key)
    owner = owner | {"metadata": owner["metadata"] | {"uid": "uid"}}

    async def read_live(*_, **__):
        meanwhile(cache)
        return owner

    cache.get = lambda *_: owner
    kube = SimpleNamespace(get=read_live)
    controller = Acting(SimpleNamespace(service="test", cache=cache, kube=kube))
    await Reconciler(controller).run(key)
    return controller.acted


@pytest.mark.parametrize(("namespace", "expected"), [("ns", False), ("", False), ("other", True)])
async def test_a_namespace_that_cannot_be_listed_holds_up_no_other(namespace, expected):
    cache = load(new_cache(), *listed(FIRST), doubt(namespace), epoch=FIRST)
    assert await acts(cache) is expected


def hear(cache, *messages):
    for message in messages:
        cache.receive(message)
        cache.drained()


@pytest.mark.parametrize(
    "recover",
    [
        lambda cache: hear(cache, marker(6, "ns", FIRST)),
        lambda cache: cache.begin(FIRST),
        lambda cache: load(cache, *listed(FIRST), epoch=FIRST),
        lambda cache: load(cache, *listed(SECOND), epoch=SECOND),
    ],
    ids=["a list", "a load under way", "a load", "a load of a new epoch"],
)
async def test_the_end_of_a_doubt_does_not_clear_a_plan_that_was_made_in_it(recover):
    cache = load(new_cache(), *listed(FIRST), doubt("ns"), epoch=FIRST)
    assert not await acts(cache, recover)


@pytest.mark.parametrize(("namespace", "expected"), [("ns", False), ("other", True)])
async def test_an_outage_within_a_pass_voids_the_plans_of_its_namespace(namespace, expected):
    cache = load(new_cache(), *listed(FIRST), epoch=FIRST)
    outage = doubt(namespace), marker(6, namespace, FIRST)
    assert await acts(cache, lambda cache: hear(cache, *outage)) is expected
    assert await acts(cache)


async def test_a_routine_list_voids_no_plan():
    cache = load(new_cache(), *listed(FIRST), epoch=FIRST)
    assert await acts(cache, lambda cache: hear(cache, marker(6, "ns", FIRST)))


class OneSubject:
    message = None

    async def last(self, epoch, subject):
        return self.message

    async def store(self, epoch, subject, data, headers, *, replacing):
        if replacing != (self.message.sequence if self.message else 0):
            raise Overtaken(subject)
        self.message = Stored(subject, replacing + 1, headers, data)
        return self.message.sequence


async def test_doubt_is_cast_on_a_marker_that_another_watcher_has_moved():
    bus = OneSubject()
    ours, theirs = (Ledger(bus, FIRST, CONFIG_MAP, "ns", None, pytest.fail) for _ in range(2))
    await ours.publish_list((), 5)
    await theirs.publish_list((), 6)
    await ours.doubt()
    assert await theirs.is_doubted()
