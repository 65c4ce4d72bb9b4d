"""The fence, against an API server in memory. The system tests put it before a real one."""

import pytest

from shared.api.kinds import CLAIM, CONFIG_MAP, K8SSANDRA, MACHINE_SET, NODE, POD, RING_TASK, SECRET
from shared.api.labels import CLUSTER, OWNER_GENERATION, OWNER_UID
from shared.api.merging import stamped_generation
from shared.api.objects import annotations_of, is_deleting, labels_of, uid_of, version_of
from shared.api.steps import (
    Confirm,
    ConfirmAbsent,
    Create,
    Delete,
    Evict,
    Ownership,
    Patch,
    PatchOwner,
    Recheck,
    SetStatus,
)
from shared.kube.destruction import DestructionRefused
from shared.kube.errors import NotFound, Rejected, TooManyRequests
from shared.kube.fence import BudgetClosed, Fence, NameTaken, Stale, Written
from shared.kube.ownership import LAST_APPLIED, cluster_of
from tests.unit.core.memory_kube import MemoryKube

OWNED, RETAINED, FOREIGN = Ownership
DELETING = {"deletionTimestamp": "now"}
EDIT = {"data": {"value": "new"}}
NOTE = PatchOwner({"metadata": {"annotations": {"note": "yes"}}})
RELEASE = {"metadata": {"finalizers": []}}


def named(name="child", **metadata):
    return {"metadata": {"name": name, **metadata}}


def stamp(uid, generation=2):
    return {OWNER_UID: uid, OWNER_GENERATION: str(generation)}


def reference(uid, kind=K8SSANDRA, name="shop"):
    identity = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid}
    return identity | {"controller": True}


class Scene:
    """The cluster `shop` at generation 2, and a fence for a plan that has just seen it."""

    def __init__(self):
        self.kube = MemoryKube()
        self.store = self.kube.store
        self.store.create(K8SSANDRA, named("shop") | {"spec": {}})
        self.plan_after(generation=2)
        self.uid = uid_of(self.owner)

    def edit_owner(self, **metadata):
        return self.store.patch(K8SSANDRA, "shop", {"metadata": metadata})

    def plan_after(self, **metadata):
        self.owner = self.edit_owner(**metadata)
        self.fence = Fence(self.kube, K8SSANDRA, self.owner)

    def add(self, kind=CONFIG_MAP, **metadata):
        child = named(**{"labels": {CLUSTER: "shop"}} | metadata)
        return self.store.create(kind, child | {"spec": {}, "data": {"value": "old"}})

    def add_ours(self, kind=CONFIG_MAP, **metadata):
        marks = {"annotations": stamp(self.uid), "ownerReferences": [reference(self.uid)]}
        return self.add(kind, **marks | metadata)

    def child(self, kind=CONFIG_MAP):
        return self.store.get(kind, "child")

    @property
    def owner_patches(self):
        return self.kube.patched.count(K8SSANDRA)

    async def refused(self, step, error, words=None):
        before = self.store.version
        with pytest.raises(error, match=words) as caught:
            await self.fence.apply(step)
        assert self.store.version == before
        return caught.value

    async def stale(self, step, check, words):
        assert (await self.refused(step, Stale, words)).check == check

    async def taken(self, step, why):
        await self.refused(step, NameTaken, f"ConfigMap test/child already exists and {why}")


@pytest.fixture
def scene():
    return Scene()


@pytest.mark.parametrize(
    ("planned", "live", "words"),
    [
        ({}, None, "is gone"),
        ({}, {"uid": "other"}, "has UID other, not uid1"),
        ({}, DELETING, "is being deleted"),
        (DELETING, {"deletionTimestamp": None}, "is not being deleted"),
        ({}, {"generation": 3}, "is at generation 3, not 2"),
        ({}, {"generation": 1}, "is at generation 1, not 2"),
    ],
)
async def test_an_owner_that_has_moved_on_is_noticed(scene, planned, live, words):
    scene.plan_after(**planned)
    await scene.fence.check_owner()
    if live:
        scene.edit_owner(**live)
    else:
        scene.store.remove(K8SSANDRA, "shop")
    with pytest.raises(Stale, match=f"^K8ssandra test/shop {words}$") as caught:
        await scene.fence.check_owner()
    assert caught.value.check == "owner"
    assert scene.kube.read_whole == []


@pytest.mark.parametrize("ownership", Ownership)
async def test_a_new_child_bears_the_marks_of_its_ownership(scene, ownership):
    await scene.fence.apply(Create(CONFIG_MAP, named() | EDIT, ownership))
    child, ours = scene.child(), ownership is not FOREIGN
    assert child["data"] == EDIT["data"]
    assert annotations_of(child) == (stamp(scene.uid) if ours else {})
    assert labels_of(child) == ({CLUSTER: "shop"} if ours else {})
    references = [reference(scene.uid)] if ownership is OWNED else None
    assert child["metadata"].get("ownerReferences") == references
    assert scene.fence.written == [Written(CONFIG_MAP, child, version_of(child))]
    assert scene.owner_patches == ours


async def test_a_new_child_keeps_its_own_metadata(scene):
    own = {"labels": {"a": "1"}, "annotations": {"b": "2"}}
    await scene.fence.apply(Create(CONFIG_MAP, named(**own)))
    await scene.fence.apply(Create(NODE, named()))
    assert labels_of(scene.child()) == {CLUSTER: "shop", "a": "1"}
    assert annotations_of(scene.child()) == stamp(scene.uid) | {"b": "2"}
    assert scene.owner_patches == 1


async def test_a_read_from_the_past_lets_no_old_plan_create_a_child(scene):
    scene.kube.lag()
    scene.edit_owner(generation=3)
    await scene.fence.check_owner()
    await scene.stale(Create(CONFIG_MAP, named()), "owner", "generation 3")
    scene.store.remove(K8SSANDRA, "shop")
    await scene.stale(Create(CONFIG_MAP, named()), "owner", "is gone")


async def test_a_missing_namespace_is_a_rejection(scene):
    error = await scene.refused(Create(CONFIG_MAP, named(namespace="absent")), Rejected, "absent")
    assert (error.status, error.reason) == (404, "NotFound")


@pytest.mark.parametrize("labels", [{CLUSTER: "shop"}, {}])
async def test_a_create_that_meets_our_child_only_puts_its_labels_back(scene, labels):
    scene.add_ours(SECRET, labels=labels)
    with pytest.raises(Stale, match="already exists") as caught:
        await scene.fence.apply(Create(SECRET, named() | EDIT))
    assert caught.value.check == "create"
    child = scene.child(SECRET)
    assert (labels_of(child), child["data"]) == ({CLUSTER: "shop"}, {"value": "old"})
    assert (SECRET in scene.kube.patched) == (not labels)
    assert scene.kube.read_whole == []


async def test_an_occupant_of_the_owners_kind_is_judged_by_its_spec(scene):
    spec = {"spec": {"cluster": "shop"}}
    owner = scene.store.create(RING_TASK, named("parent") | spec)
    scene.store.create(RING_TASK, named() | spec)
    scene.fence = Fence(scene.kube, RING_TASK, owner)
    await scene.stale(Create(RING_TASK, named() | spec), "create", "already exists")


async def test_a_create_judges_whatever_has_its_name(scene):
    create = Create(CONFIG_MAP, named())
    foreign = Create(CONFIG_MAP, named(labels={CLUSTER: "shop"}), FOREIGN)
    scene.add()
    await scene.stale(create, "create", "already exists")
    await scene.stale(foreign, "create", "already exists")
    scene.store.patch(CONFIG_MAP, "child", {"metadata": {"labels": {CLUSTER: "other"}}})
    await scene.taken(create, f"does not have the label {CLUSTER}=shop")
    await scene.taken(foreign, "was not made for this cluster")
    scene.store.patch(CONFIG_MAP, "child", {"metadata": {"labels": None, "annotations": None}})
    await scene.taken(foreign, "does not have the label .* do not delete it")


async def test_an_occupant_that_no_read_shows_yet_is_a_stale_view(scene):
    scene.kube.lag()
    scene.add(labels={})
    await scene.stale(Create(CONFIG_MAP, named()), "create", "already exists")


CHANGES = {
    "patch": lambda child: Patch(CONFIG_MAP, child, EDIT),
    "foreign patch": lambda child: Patch(CONFIG_MAP, child, EDIT, FOREIGN),
    "confirm": lambda child: Confirm(CONFIG_MAP, child),
    "delete": lambda child: Delete(CONFIG_MAP, child),
    "status": lambda child: SetStatus(CONFIG_MAP, child, {"done": True}),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_write_is_conditional_on_what_the_plan_saw(scene, change):
    step = CHANGES[change](scene.add_ours())
    scene.store.patch(CONFIG_MAP, "child", {"data": {"value": "theirs"}})
    await scene.stale(step, "precondition", "resourceVersion")
    scene.store.remove(CONFIG_MAP, "child")
    await scene.stale(step, "precondition", "not found")
    # After etcd was restored, another object can have the version that the plan saw.
    scene.store.version = version_of(step.current) - 1
    scene.add_ours()
    await scene.stale(step, "precondition", "uid")
    assert scene.fence.written == []


@pytest.mark.parametrize("change", CHANGES)
async def test_a_plan_builds_on_its_own_writes(scene, change):
    child = scene.add_ours()
    await scene.fence.apply(Patch(CONFIG_MAP, child, {"data": {"first": "yes"}}))
    await scene.fence.apply(CHANGES[change](child))
    last = scene.fence.written[-1]
    assert (last.kind, last.version) == (CONFIG_MAP, scene.store.version)
    assert scene.child() == (None if change == "delete" else last.obj)
    assert last.obj.get("status") == ({"done": True} if change == "status" else None)
    assert scene.owner_patches == 0


@pytest.mark.parametrize("change", ["patch", "foreign patch", "confirm", "delete"])
async def test_a_newer_generations_child_is_left_alone(scene, change):
    child = scene.add_ours(annotations=stamp(scene.uid, 3))
    scene.kube.lag()
    scene.edit_owner(generation=3)
    words = "ConfigMap test/child was written for generation 3, and this plan is for generation 2"
    await scene.stale(CHANGES[change](child), "fence", words)


async def test_a_create_leaves_a_newer_generations_child_alone(scene):
    await scene.fence.apply(Create(CONFIG_MAP, named("first")))
    scene.edit_owner(generation=3)
    scene.add_ours(annotations=stamp(scene.uid, 3))
    await scene.stale(Create(CONFIG_MAP, named()), "fence", "generation 3")


async def test_a_stamp_that_is_ahead_of_the_owner_itself_is_put_back(scene):
    child = scene.add_ours(annotations=stamp(scene.uid, 7))
    with pytest.raises(Stale, match="generation 7"):
        await scene.fence.apply(Patch(CONFIG_MAP, child, EDIT))
    assert annotations_of(scene.child()) == stamp(scene.uid)
    assert scene.child()["data"] == child["data"]


async def test_nobody_is_told_to_delete_an_object_that_may_only_have_lost_its_labels(scene):
    scene.add(SECRET, labels={})
    words = (
        f"do not delete it, but run `kubectl label --overwrite -n test secret child a=1 {CLUSTER}"
    )
    await scene.refused(Create(SECRET, named(labels={"a": "1"})), NameTaken, words)


async def test_a_journal_or_a_phase_that_admission_puts_back_is_a_rejection(scene, monkeypatch):
    child = scene.add_ours()
    monkeypatch.setattr(scene.store, "update", lambda kind, obj: child)
    await scene.refused(Patch(CONFIG_MAP, child, EDIT, RETAINED), Rejected, "not keep data.value")
    await scene.refused(SetStatus(CONFIG_MAP, child, {"phase": "A"}), Rejected, "status.phase")


@pytest.mark.parametrize("generation", [1, 2, "mangled"])
async def test_a_patch_moves_the_stamp_up(scene, generation):
    child = scene.add_ours(annotations=stamp(scene.uid, generation))
    await scene.fence.apply(Patch(CONFIG_MAP, child, EDIT))
    assert annotations_of(scene.child()) == stamp(scene.uid)
    assert scene.child()["data"] == EDIT["data"]


async def test_a_foreign_object_needs_no_label_and_gets_no_stamp(scene):
    child = scene.add(labels={})
    await scene.fence.apply(Confirm(CONFIG_MAP, child))
    assert scene.child() == child
    await scene.taken(Patch(CONFIG_MAP, child, EDIT), "does not have the label")
    await scene.taken(Delete(CONFIG_MAP, child), "does not have the label")
    await scene.fence.apply(Patch(CONFIG_MAP, child, EDIT, FOREIGN))
    assert (scene.child()["data"], annotations_of(scene.child())) == (EDIT["data"], {})
    await scene.fence.apply(Delete(CONFIG_MAP, child, FOREIGN))
    assert scene.child() is None


async def test_our_child_is_ours_without_its_label(scene):
    await scene.fence.apply(Patch(CONFIG_MAP, scene.add_ours(labels={}), {}))
    assert labels_of(scene.child()) == {CLUSTER: "shop"}


async def test_an_owner_of_no_cluster_adopts_nothing(scene):
    scene.fence = Fence(scene.kube, MACHINE_SET, scene.store.create(MACHINE_SET, named("pool")))
    await scene.taken(Patch(CONFIG_MAP, scene.add(labels={}), {}), "does not have the label")


@pytest.mark.parametrize("ownership", [OWNED, RETAINED])
@pytest.mark.parametrize("controller", [None, "gone", "uid1"])
async def test_adoption_replaces_only_the_controller(scene, ownership, controller):
    bystander = {"uid": "bystander"}
    before = reference(controller) if controller else {"uid": scene.uid}
    child = scene.add(ownerReferences=[bystander, before])
    await scene.fence.apply(Patch(CONFIG_MAP, child, {}, ownership))
    ours = [reference(scene.uid)] if ownership is OWNED else []
    assert scene.child()["metadata"]["ownerReferences"] == [bystander, *ours]
    assert annotations_of(scene.child()) == stamp(scene.uid)
    assert scene.owner_patches == (controller == "gone")


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("field", ["kind", "apiVersion"])
async def test_another_kinds_child_is_never_adopted(scene, stamped, field):
    controller = reference("theirs", name="boss") | {field: "Other"}
    child = (scene.add_ours if stamped else scene.add)(ownerReferences=[controller])
    await scene.taken(Patch(CONFIG_MAP, child, {}), f"is controlled by {controller['kind']} boss")
    await scene.fence.apply(Patch(CONFIG_MAP, child, EDIT, FOREIGN))
    assert scene.child()["data"] == EDIT["data"]


@pytest.mark.parametrize("by_stamp", [True, False])
async def test_another_owners_child_is_adopted_once_that_owner_is_gone(scene, by_stamp):
    rival = uid_of(scene.store.create(K8SSANDRA, named("rival")))
    marks = (
        {"annotations": stamp(rival, 9)} if by_stamp else {"ownerReferences": [reference(rival)]}
    )
    child = scene.add(**marks)
    step = Patch(CONFIG_MAP, child, {})
    await scene.taken(step, "belongs to K8ssandra test/rival")
    if by_stamp:
        await scene.taken(Confirm(CONFIG_MAP, child), "belongs to")
    scene.store.remove(K8SSANDRA, "rival")
    await scene.fence.apply(step)
    assert annotations_of(scene.child()) == stamp(scene.uid)
    assert scene.kube.read_whole == []


async def test_an_earlier_owner_takes_nothing_back_from_its_namesake(scene):
    scene.kube.lag()
    scene.edit_owner(uid="successor")
    step = Patch(CONFIG_MAP, scene.add(annotations=stamp("successor", 1)), {})
    await scene.stale(step, "owner", "has UID successor")


async def test_a_list_that_still_shows_the_earlier_owner_is_a_stale_view(scene):
    child = scene.add_ours()
    scene.kube.lag()
    scene.plan_after(uid="successor")
    await scene.stale(Patch(CONFIG_MAP, child, {}), "owner", "an earlier K8ssandra test/shop")


async def test_a_deletion_adopts_nothing(scene):
    scene.plan_after(**DELETING)
    await scene.taken(Delete(CONFIG_MAP, scene.add(annotations=stamp("gone"))), "has another")


@pytest.mark.parametrize("deleting", [True, False])
@pytest.mark.parametrize("stamped", [True, False])
async def test_a_deletion_proves_its_owner_before_it_takes_the_unstamped(scene, deleting, stamped):
    scene.plan_after(**DELETING if deleting else {})
    await scene.fence.apply(Delete(CONFIG_MAP, scene.add_ours() if stamped else scene.add()))
    assert scene.child() is None
    assert scene.owner_patches == (deleting and not stamped)


async def test_a_delete_passes_its_options_on(scene):
    await scene.fence.apply(Delete(CONFIG_MAP, scene.add_ours(), grace_seconds=0, orphan=True))
    assert scene.kube.deletions == [{"grace_seconds": 0, "orphan": True}]


@pytest.mark.parametrize("metadata", [{}, DELETING])
async def test_a_delete_that_lingers_is_awaited_only_if_it_changed_something(scene, metadata):
    await scene.fence.apply(Delete(CONFIG_MAP, scene.add_ours(finalizers=["a"], **metadata)))
    assert is_deleting(scene.child())
    assert scene.fence.written == [Written(CONFIG_MAP, scene.child(), scene.store.version)]


async def test_a_delete_that_answers_with_the_old_version_is_awaited_past_it(scene):
    pod = scene.add(POD)
    await scene.fence.apply(Delete(POD, pod, FOREIGN))
    assert scene.fence.written == [Written(POD, pod, version_of(pod) + 1)]


@pytest.mark.parametrize("kind", [POD, CLAIM])
async def test_a_pod_or_claim_that_is_gone_counts_as_deleted(scene, kind):
    child = scene.add(kind, **DELETING)
    scene.store.remove(kind, "child")
    await scene.fence.apply(Delete(kind, child, FOREIGN))
    assert scene.fence.written == [Written(kind, child, version_of(child) + 1)]


async def test_every_step_meets_the_check_against_destruction(scene):
    scene.add(CLAIM)
    claim = scene.store.patch(CLAIM, "child", {"spec": {"volumeName": "disk"}})
    await scene.refused(Delete(CLAIM, claim, FOREIGN), DestructionRefused, "holds data")


async def test_destruction_is_judged_by_the_owners_metadata_as_last_read(scene):
    child = scene.add_ours()
    scene.plan_after(**DELETING)
    scene.edit_owner(finalizers=["orphan"])
    await scene.fence.check_owner()
    await scene.refused(Delete(CONFIG_MAP, child), DestructionRefused, "--cascade=orphan")


@pytest.mark.parametrize("deleting", [DELETING, {}])
@pytest.mark.parametrize("before", [["a"], []])
@pytest.mark.parametrize("changes", [RELEASE, {"metadata": {"finalizers": ["a"]}}, {}])
async def test_a_patch_is_awaited_at_the_version_that_it_made(scene, deleting, before, changes):
    child = scene.add(finalizers=before, **deleting)
    await scene.fence.apply(Patch(CONFIG_MAP, child, changes, FOREIGN))
    assert (scene.child() is None) == bool(deleting and before and changes is RELEASE)
    assert [each.version for each in scene.fence.written] == [scene.store.version]


async def test_absence_is_proved_by_a_write(scene):
    step = ConfirmAbsent(CONFIG_MAP, "child")
    await scene.fence.apply(step)
    scene.kube.lag()
    scene.add()
    await scene.stale(step, "precondition", "ConfigMap child exists")
    scene.kube.failure = NotFound(404, "no route")
    await scene.stale(step, "precondition", "no route")


async def test_a_recheck_refuses_another_version_and_writes_nothing(scene):
    seen = scene.add()
    step, version = Recheck(CONFIG_MAP, "child", seen, {}), scene.store.version
    await scene.fence.apply(step)
    assert (scene.store.version, scene.fence.written) == (version, [])
    await scene.fence.apply(Patch(CONFIG_MAP, seen, {"data": {"new": "1"}}, FOREIGN))
    await scene.stale(step, "precondition", "ConfigMap child is not as the cache has it")


async def test_a_recheck_takes_for_absent_what_no_cache_would_have(scene):
    step = Recheck(CONFIG_MAP, "child", None, {"team": "a"})
    await scene.fence.apply(step)
    child = scene.add()
    await scene.fence.apply(step)
    labelling = {"metadata": {"labels": {"team": "a"}}}
    await scene.fence.apply(Patch(CONFIG_MAP, child, labelling, FOREIGN))
    await scene.stale(step, "precondition", "ConfigMap child is not as the cache has it")


async def test_an_eviction_is_awaited_unless_it_only_asks_or_is_refused(scene):
    pod = scene.add(POD)
    await scene.fence.apply(Evict(pod, dry_run=True))
    scene.kube.failure = TooManyRequests(429, "the budget says no")
    await scene.refused(Evict(pod), BudgetClosed, "the budget says no")
    assert (scene.child(POD), scene.fence.written) == (pod, [])
    scene.kube.failure = None
    await scene.fence.apply(Evict(pod))
    assert scene.child(POD) is None
    assert scene.fence.written == [Written(POD, pod, version_of(pod), evicted=True)]


async def test_a_plan_follows_its_own_edits_of_the_owner(scene):
    await scene.fence.apply(PatchOwner({"spec": {"size": 3}}))
    await scene.fence.apply(NOTE)
    await scene.fence.check_owner()
    owner = scene.store.get(K8SSANDRA, "shop")
    assert (owner["spec"], annotations_of(owner)) == ({"size": 3}, {"note": "yes"})
    assert scene.fence.written[-1] == Written(K8SSANDRA, owner, version_of(owner))
    assert scene.owner_patches == 2


@pytest.mark.parametrize("metadata", [{"annotations": {LAST_APPLIED: "{}"}}, RELEASE["metadata"]])
async def test_an_owner_is_patched_past_what_no_planner_reads(scene, metadata):
    scene.edit_owner(**metadata)
    await scene.fence.apply(NOTE)
    assert annotations_of(scene.store.get(K8SSANDRA, "shop"))["note"] == "yes"


@pytest.mark.parametrize(
    "metadata", [{"labels": {"a": "1"}}, {"annotations": {"a": "1"}}, {"finalizers": ["a"]}]
)
async def test_an_owner_is_not_patched_past_an_edit_of_its_metadata(scene, metadata):
    scene.edit_owner(**metadata)
    await scene.stale(NOTE, "owner", "the metadata of K8ssandra test/shop has changed")


async def test_an_owner_that_always_conflicts_is_given_up(scene):
    scene.kube.lag()
    scene.store.patch(K8SSANDRA, "shop", {"status": {"ready": True}})
    await scene.stale(NOTE, "precondition", "resourceVersion")
    assert scene.owner_patches == 5


@pytest.mark.parametrize(
    ("text", "generation"),
    [("7", 7), ("9" * 19, 10**19 - 1), ("9" * 20, 0), ("-1", 0), ("²", 0), ("", 0), (None, 0)],
)
def test_a_mangled_generation_is_zero(text, generation):
    annotations = {} if text is None else {OWNER_GENERATION: text}
    assert stamped_generation(named(annotations=annotations)) == generation


def test_only_our_own_kinds_name_their_cluster_in_the_spec():
    labelled = named(labels={CLUSTER: "label"})
    both = labelled | {"spec": {"cluster": "spec"}}
    found = [cluster_of(kind, both) for kind in (K8SSANDRA, RING_TASK, POD)]
    assert (*found, cluster_of(RING_TASK, labelled)) == ("child", "spec", "label", "label")
