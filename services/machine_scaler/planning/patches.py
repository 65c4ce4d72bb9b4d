"""Patches of an object's annotations and of the machine scaler's finalizer."""

from shared.api import machines as api
from shared.api.objects import (
    Obj,
)
from shared.api.steps import PatchOwner

# A write that changes nothing, which etcd refuses if the owner is not as the plan saw it.
PROVE_OWNER = PatchOwner({})


def annotating(annotations: Obj) -> Obj:
    return {"metadata": {"annotations": annotations}} if annotations else {}


def with_finalizer(owner: Obj) -> PatchOwner:
    return PatchOwner({"metadata": {"finalizers": [*_finalizers(owner), api.FINALIZER]}})


def without_finalizer(owner: Obj) -> PatchOwner:
    kept = [each for each in _finalizers(owner) if each != api.FINALIZER]
    return PatchOwner({"metadata": {"finalizers": kept}})


def has_finalizer(owner: Obj) -> bool:
    return api.FINALIZER in _finalizers(owner)


def _finalizers(owner: Obj) -> list[str]:
    return owner["metadata"].get("finalizers") or []
