"""The fence: one owner's steps, carried out so that none can undo a newer decision.

Each child carries its owner's UID and the generation that last changed it, and each write is
conditional on the version that was judged. Reads may come from the past; writes cannot.
"""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, assert_never

from shared.api.kinds import CLAIM, CONFIG_MAP, POD, RING_RESTORE, RING_TASK, SECRET, Kind
from shared.api.labels import CLUSTER, OWNER_GENERATION
from shared.api.merging import stamped_generation
from shared.api.objects import (
    Key,
    Obj,
    annotations_of,
    controller_of,
    generation_of,
    is_deleting,
    key_of,
    labels_of,
    uid_of,
    version_of,
)
from shared.api.steps import (
    Confirm,
    ConfirmAbsent,
    Create,
    Delete,
    Evict,
    KubeStep,
    Ownership,
    Patch,
    PatchOwner,
    Recheck,
    SetStatus,
)
from shared.kube.client import Kube
from shared.kube.destruction import DestructionCheck
from shared.kube.errors import AlreadyExists, Conflict, NotFound, Rejected, TooManyRequests
from shared.kube.ownership import (
    LAST_APPLIED,
    cluster_of,
    stamped,
    stamped_uid,
)

_OWNER_PATCH_ATTEMPTS = 5


class Stale(Exception):
    """The plan rests on a view that has been overtaken. `check` names what noticed."""

    def __init__(self, check: str, message: str) -> None:
        super().__init__(message)
        self.check = check


class NameTaken(Exception):
    """A wanted name belongs to someone else."""


class BudgetClosed(Exception):
    """The disruption budget allows no eviction now."""


@dataclass(frozen=True)
class Written:
    """A write that a cache must show before its owner is planned again."""

    kind: Kind
    obj: Obj  # the object as last known
    version: int  # the write happened at this version or later
    evicted: bool = False  # an eviction's answer has no version: wait for the pod to be going


class Fence:
    """Serves one plan of one owner."""

    def __init__(self, kube: Kube, kind: Kind, owner: Obj) -> None:
        self._kube = kube
        self._kind = kind
        self._owner = owner
        self._expected_owner = owner  # moves on only by this plan's own PatchOwner
        self._live_owner = owner
        self._owner_proved = False
        self._latest: dict[tuple[Kind, Key], Obj] = {}
        self._destruction = DestructionCheck(kube, kind, self._latest)
        self.written: list[Written] = []

    async def check_owner(self) -> None:
        """Refuse unless a consistent read shows the owner as the plan saw it."""
        key = key_of(self._owner)
        self._accept_owner(await self._kube.get(self._kind, key, metadata_only=True))

    async def check_destruction(self, step: object) -> None:
        """Refuse any step, a controller's own too, that would destroy data without grounds."""
        owner = {**self._owner, "metadata": self._live_owner["metadata"]}
        await self._destruction.admit(step, owner)

    async def apply(self, step: KubeStep) -> None:
        await self.check_destruction(step)
        try:
            await self._apply(step)
        except Conflict as error:
            raise Stale("precondition", error.message) from None
        except NotFound as error:
            if isinstance(step, Create):  # its namespace or its CRD is missing
                raise Rejected(error.status, error.message, error.reason) from None
            raise Stale("precondition", error.message) from None

    async def _apply(self, step: KubeStep) -> None:
        match step:
            case Create():
                await self._create(step)
            case Patch():
                await self._change(step)
            case Confirm(kind, current):
                current = self._newest(kind, current)
                await self._admit(kind, current, Ownership.FOREIGN)
                await self._patch(kind, current, {})
            case Recheck():
                await self._recheck(step)
            case ConfirmAbsent(kind, name):
                await self._confirm_absent(kind, name)
            case Delete():
                await self._delete(step)
            case Evict(pod, dry_run):
                await self._evict(pod, dry_run)
            case PatchOwner(changes):
                await self._patch_owner(changes)
            case SetStatus(kind, current, status):
                current = self._newest(kind, current)
                result = await self._kube.replace_status(kind, current, status)
                self._record(kind, result)
                if phase := status.get("phase"):
                    _require_kept(kind, result, "status", {"phase": phase})
            case _:
                assert_never(step)

    async def _create(self, step: Create) -> None:
        body = self._stamped(step.obj, step.obj, step.ownership)
        if step.kind.namespaced:
            body["metadata"].setdefault("namespace", key_of(self._owner).namespace)
        if step.ownership is not Ownership.FOREIGN:
            # An absent child has no stamp to refuse an old spec with.
            await self._prove_owner()
        try:
            self._record(step.kind, await self._kube.create(step.kind, body))
        except AlreadyExists as error:
            await self._meet_occupant(step, body)
            raise Stale("create", error.message) from None

    async def _meet_occupant(self, step: Create, wanted: Obj) -> None:
        """Return if the cache is merely behind. The occupant's contents are never touched."""
        kind = step.kind
        occupant = await self._kube.get(kind, key_of(wanted), metadata_only=kind != self._kind)
        if occupant is None:
            return
        if stamped_uid(occupant) == uid_of(self._owner):
            await self._check_generation(kind, occupant)
            if cluster_of(kind, occupant) != cluster_of(kind, wanted):
                # Without its labels the watcher cannot see it.
                await self._patch(kind, occupant, {"metadata": {"labels": labels_of(wanted)}})
        elif CLUSTER in labels_of(wanted) and not (
            cluster_of(kind, occupant) or controller_of(occupant)
        ):
            raise _unlabelled(kind, occupant, labels_of(wanted))
        elif step.ownership is not Ownership.FOREIGN:
            await self._check_adoptable(kind, occupant)
        elif labels_of(occupant).get(CLUSTER) != labels_of(wanted).get(CLUSTER):
            raise _taken(kind, occupant, "was not made for this cluster")

    async def _patch(self, kind: Kind, current: Obj, changes: Obj) -> Obj:
        metadata = {
            **(changes.get("metadata") or {}),
            "uid": uid_of(current),
            "resourceVersion": current["metadata"]["resourceVersion"],
        }
        result = await self._kube.patch(kind, key_of(current), {**changes, "metadata": metadata})
        # Losing its last finalizer deletes an object, yet the answer may bear the old version.
        released = (
            is_deleting(result) and "finalizers" in metadata and not metadata["finalizers"]
        ) and bool(current["metadata"].get("finalizers"))
        self._record(kind, result, at_least=version_of(current) + 1 if released else 0)
        return result

    async def _confirm_absent(self, kind: Kind, name: str) -> None:
        try:
            await self._kube.patch(kind, Key(key_of(self._owner).namespace, name), {})
        except NotFound as error:
            if error.reason == "NotFound":  # and not a gateway's own 404
                return
            raise
        raise Stale("precondition", f"{kind.name} {name} exists, and the cache lacks it")

    async def _change(self, step: Patch) -> None:
        kind, changes, ownership = step.kind, step.changes, step.ownership
        current = self._newest(kind, step.current)
        await self._admit(kind, current, ownership)
        result = await self._patch(kind, current, self._stamped(changes, current, ownership))
        # The next steps rest on a journal, a key or a receipt, and must not run without.
        if kind in (CONFIG_MAP, SECRET) and ownership is Ownership.RETAINED:
            _require_kept(kind, result, "data", changes.get("data") or {})
        elif kind in (RING_TASK, RING_RESTORE):
            _require_kept(kind, result, "metadata.annotations", _annotated(changes))

    async def _recheck(self, step: Recheck) -> None:
        key = Key(key_of(self._owner).namespace, step.name)
        found = await self._kube.get(step.kind, key, metadata_only=True)
        if step.current:
            is_as_seen = found is not None and version_of(found) == version_of(step.current)
        else:
            is_as_seen = found is None or not step.selector.items() <= labels_of(found).items()
        if not is_as_seen:
            raise Stale("precondition", f"{step.kind.name} {step.name} is not as the cache has it")

    async def _delete(self, step: Delete) -> None:
        current = self._newest(step.kind, step.current)
        await self._admit(step.kind, current, step.ownership)
        if is_deleting(self._owner) and stamped_uid(current) != uid_of(self._owner):
            # No stamp ties this object to us, so it may be a later namesake's.
            await self._prove_owner()
        try:
            result = await self._kube.delete(
                step.kind,
                key_of(current),
                uid=uid_of(current),
                version=version_of(current),
                grace_seconds=step.grace_seconds,
                orphan=step.orphan,
            )
        except NotFound:
            if step.kind not in (POD, CLAIM):  # Kubernetes removes these itself, all the time
                raise
            result = None
        changed = result is None or not is_deleting(current)
        self._record(step.kind, result or current, at_least=version_of(current) + changed)

    async def _evict(self, pod: Obj, dry_run: bool) -> None:
        try:
            await self._kube.evict(pod, dry_run=dry_run)
        except TooManyRequests as error:
            raise BudgetClosed(error.message) from None
        if not dry_run:
            self.written.append(Written(POD, pod, version_of(pod), evicted=True))

    async def _patch_owner(self, changes: Obj) -> None:
        for attempts_left in reversed(range(_OWNER_PATCH_ATTEMPTS)):
            if _intent(self._live_owner) != _intent(self._expected_owner):
                raise Stale("owner", f"the metadata of {self._describe_owner()} has changed")
            try:
                result = await self._patch(self._kind, self._live_owner, changes)
            except Conflict:
                if not attempts_left:
                    raise
                await self.check_owner()  # most likely only its status was written
            else:
                await self._require_kept_by_owner(changes, result)
                self._expected_owner = self._live_owner = result
                return

    async def _require_kept_by_owner(self, changes: Obj, result: Obj) -> None:
        _require_kept(self._kind, result, "metadata.annotations", _annotated(changes))
        wanted = (changes.get("metadata") or {}).get("finalizers")
        before, after = (each["metadata"].get("finalizers") for each in (self._live_owner, result))
        is_undone = wanted is not None and after and after == before != wanted
        # The answer says little of an object that this very write has deleted.
        if is_undone and await self._kube.get(self._kind, key_of(result), metadata_only=True):
            _require_kept(self._kind, result, "metadata", {"finalizers": wanted})

    async def _admit(self, kind: Kind, current: Obj, ownership: Ownership) -> None:
        stamp = stamped_uid(current)
        if stamp == uid_of(self._owner):
            await self._check_generation(kind, current)
            controller = controller_of(current)
            if ownership is not Ownership.FOREIGN and controller and controller["uid"] != stamp:
                await self._check_adoptable(kind, current)
        elif stamp or ownership is not Ownership.FOREIGN:
            await self._check_adoptable(kind, current)

    async def _check_generation(self, kind: Kind, current: Obj) -> None:
        theirs, ours = stamped_generation(current), generation_of(self._owner)
        if theirs > ours:
            if await self._is_owner_current():
                # No plan can have written that stamp, so it was edited, and would refuse them all.
                stamp = {"annotations": {OWNER_GENERATION: str(ours)}}
                await self._patch(kind, current, {"metadata": stamp})
            raise Stale(
                "fence",
                f"{kind.name} {key_of(current)} was written for generation {theirs}, "
                f"and this plan is for generation {ours}",
            )

    async def _is_owner_current(self) -> bool:
        """By a proof of its own, since an earlier one may be older than the stamp in question."""
        try:
            stored = await self._kube.patch(self._kind, key_of(self._owner), {})
        except NotFound:
            return False
        return all(of(stored) == of(self._owner) for of in (uid_of, generation_of))

    async def _check_adoptable(self, kind: Kind, obj: Obj) -> None:
        cluster = cluster_of(self._kind, self._owner)
        if cluster is None or cluster_of(kind, obj) != cluster:
            raise _taken(kind, obj, f"does not have the label {CLUSTER}={cluster}")
        controller = controller_of(obj)
        # We may not read other kinds, and the garbage collector clears their dead references.
        if controller and (controller["kind"], controller["apiVersion"]) != (
            self._kind.name,
            self._kind.api_version,
        ):
            raise _taken(kind, obj, f"is controlled by {controller['kind']} {controller['name']}")
        others = {stamped_uid(obj), controller and controller["uid"]} - {None, uid_of(self._owner)}
        if not others:
            return
        await self._prove_owner()
        if is_deleting(self._owner):
            raise _taken(kind, obj, "has another owner's stamp, and a deletion adopts nothing")
        namespace = key_of(self._owner).namespace
        for rival in (await self._kube.listing(self._kind, namespace, metadata_only=True)).items:
            if uid_of(rival) in others:
                if key_of(rival) == key_of(self._owner):
                    raise Stale("owner", f"a list shows an earlier {self._describe_owner()}")
                raise _taken(kind, obj, f"belongs to {self._kind.name} {key_of(rival)}")

    async def _prove_owner(self) -> None:
        """An empty patch changes nothing, but its answer comes from etcd and never the past."""
        if not self._owner_proved:
            try:
                stored = await self._kube.patch(self._kind, key_of(self._owner), {})
            except NotFound:
                stored = None
            self._accept_owner(stored)
            self._owner_proved = True

    def _accept_owner(self, live: Obj | None) -> None:
        planned = self._expected_owner
        if live is None:
            difference = "is gone"
        elif uid_of(live) != uid_of(planned):
            difference = f"has UID {uid_of(live)}, not {uid_of(planned)}"
        elif is_deleting(live) != is_deleting(planned):
            difference = "is being deleted" if is_deleting(live) else "is not being deleted"
        elif generation_of(live) != generation_of(planned):
            difference = f"is at generation {generation_of(live)}, not {generation_of(planned)}"
        else:
            self._live_owner = live
            return
        raise Stale("owner", f"{self._describe_owner()} {difference}")

    def _describe_owner(self) -> str:
        return f"{self._kind.name} {key_of(self._owner)}"

    def _stamped(self, body: Obj, current: Obj, ownership: Ownership) -> dict[str, Any]:
        return stamped(body, current, ownership, self._kind, self._owner)

    def _newest(self, kind: Kind, current: Obj) -> Obj:
        return self._latest.get((kind, key_of(current)), current)

    def _record(self, kind: Kind, result: Obj, at_least: int = 0) -> None:
        self._latest[kind, key_of(result)] = result
        self.written.append(Written(kind, result, max(version_of(result), at_least)))


def _intent(owner: Obj) -> object:
    """The metadata that a planner may have read. The bus leaves out kubectl's annotation."""
    annotations = {k: v for k, v in annotations_of(owner).items() if k != LAST_APPLIED}
    return labels_of(owner), annotations, owner["metadata"].get("finalizers") or []


def _annotated(changes: Obj) -> Obj:
    return (changes.get("metadata") or {}).get("annotations") or {}


def _require_kept(kind: Kind, stored: Obj, section: str, written: Obj) -> None:
    held = stored
    for part in section.split("."):
        held = held.get(part) or {}
    for field, value in written.items():
        if held.get(field) != value:
            message = (
                f"{kind.name} {key_of(stored)} does not keep {section}.{field} as written. Look "
                "for a mutating webhook or policy that sets it."
            )
            raise Rejected(HTTPStatus.OK, message)


def _unlabelled(kind: Kind, obj: Obj, wanted: Obj) -> NameTaken:
    """Deleting it may end pods, or lose the only copy of a password or a key."""
    namespace, name = key_of(obj)
    pairs = " ".join(f"{label}={value}" for label, value in sorted(wanted.items()))
    return NameTaken(
        f"{kind.name} {key_of(obj)} already exists and does not have the label "
        f"{CLUSTER}={wanted[CLUSTER]}. If it is this cluster's own, do not delete it, but run "
        f"`kubectl label --overwrite -n {namespace} {kind.name.lower()} {name} {pairs}`. If not, "
        "delete it, or give this resource another name."
    )


def _taken(kind: Kind, obj: Obj, why: str) -> NameTaken:
    return NameTaken(
        f"{kind.name} {key_of(obj)} already exists and {why}. "
        "Delete it, or give this resource another name."
    )
