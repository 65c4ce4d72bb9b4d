"""What the runtime itself reports about a pass."""

from types import SimpleNamespace

from shared.api.kinds import CONFIG_MAP, SERVICE
from shared.api.objects import Key
from shared.api.steps import Create, Ownership, Plan
from shared.bus.connection import Epoch
from shared.bus.envelopes import ReportEnvelope
from shared.kube.errors import Rejected
from shared.runtime.controller import Controller
from shared.runtime.reconcile import Reconciler
from tests.unit.core.test_cache import event, load, marker, new_cache

ADVICE = "Add the label team."
KEY = Key("ns", "a")


class Refused(Controller):
    component = "note"
    kind = CONFIG_MAP

    async def observe(self, owner):
        return owner

    def plan(self, snapshot):
        return Plan(("act",))

    async def perform(self, step, snapshot):
        raise Rejected(403, f"The webhook denies it: {'a long quotation ' * 1000}. {ADVICE}")


class Writing(Refused):
    def plan(self, snapshot):
        return Plan((Create(SERVICE, {"metadata": {"name": "web"}}, Ownership.FOREIGN),))


def context_with(stored, **calls):
    cache, epoch = new_cache(), Epoch("one")
    load(cache, event("a", 2, epoch=epoch), marker(5, "", epoch), epoch=epoch)
    owner = {"metadata": {"namespace": "ns", "name": "a", "uid": "uid"}}
    cache.get = lambda *_: owner

    async def get(*_, **__):
        return owner

    async def store(_epoch, _subject, data, **_):
        stored.append(ReportEnvelope.decode(data).report)

    kube, bus = SimpleNamespace(get=get, **calls), SimpleNamespace(store=store)
    return SimpleNamespace(service="t", cache=cache, kube=kube, bus=bus)


async def test_a_refusal_names_its_object_and_is_remembered_until_a_plan_is_carried_out():
    async def create(*_):
        raise Rejected(403, "No.")

    controller = Writing(context_with(stored := [], create=create))
    reconciler = Reconciler(controller)
    await reconciler.run(KEY)
    assert stored[0].message == "A write to Service web is refused: No."
    assert controller.refusals == {KEY: stored[0].message}
    controller.plan = lambda _: Plan()
    await reconciler.run(KEY)
    assert controller.refusals == {}


async def test_a_disabled_components_refusal_is_replaced_once_nothing_is_left_to_do():
    async def create(*_):
        raise Rejected(403, "No.")

    controller = Writing(context_with(stored := [], create=create))
    controller.is_off = lambda _: True
    controller.refused = lambda _step, _reason, message, _snapshot: stored.append(message)
    reconciler = Reconciler(controller)
    await reconciler.run(KEY)
    assert stored[0] == stored[1].message == "A write to Service web is refused: No."
    controller.plan = lambda _: Plan()
    await reconciler.run(KEY)
    assert stored[2].reason == "Disabled"


async def test_a_long_refusal_keeps_its_last_sentence():
    await Reconciler(Refused(context_with(stored := []))).run(KEY)
    (report,) = stored
    assert report.reason == "Rejected"
    assert report.message.startswith("The webhook denies it")
    assert report.message.endswith(ADVICE)
    assert len(report.message) < 5000
