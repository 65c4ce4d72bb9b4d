"""What the runtime itself reports about a pass."""

from types import SimpleNamespace

from shared.api.kinds import CONFIG_MAP
from shared.api.objects import Key
from shared.api.steps import Plan
from shared.bus.connection import Epoch
from shared.bus.envelopes import ReportEnvelope
from shared.kube.errors import Rejected
from shared.runtime.controller import Controller
from shared.runtime.reconcile import Reconciler
from tests.unit.core.test_cache import event, load, marker, new_cache

ADVICE = "Add the label team."


class Refused(Controller):
    component = "note"
    kind = CONFIG_MAP

    async def observe(self, owner):
        return owner

    def plan(self, snapshot):
        return Plan(("act",))

    async def perform(self, step, snapshot):
        raise Rejected(403, f"The webhook denies it: {'a long quotation ' * 1000}. {ADVICE}")


async def test_a_long_refusal_keeps_its_last_sentence():
    cache, epoch, key, stored = new_cache(), Epoch("one"), Key("ns", "a"), []
    load(cache, event("a", 2, epoch=epoch), marker(5, "", epoch), epoch=epoch)
    owner = {"metadata": {"namespace": "ns", "name": "a", "uid": "uid"}}
    cache.get = lambda *_: owner

    async def get(*_, **__):
        return owner

    async def store(_epoch, _subject, data, **_):
        stored.append(ReportEnvelope.decode(data).report)

    kube, bus = SimpleNamespace(get=get), SimpleNamespace(store=store)
    await Reconciler(Refused(SimpleNamespace(service="t", cache=cache, kube=kube, bus=bus))).run(
        key
    )
    (report,) = stored
    assert report.reason == "Rejected"
    assert report.message.startswith("The webhook denies it")
    assert report.message.endswith(ADVICE)
    assert len(report.message) < 5000
