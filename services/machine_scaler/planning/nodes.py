"""A Machine's Node: whose it is, and the labels, annotations and taints that it is given."""

from shared.api import kinds
from shared.api import machines as api
from shared.api.machines import NodeTemplate
from shared.api.merging import changes_towards, with_user_metadata
from shared.api.objects import Key, Obj, annotations_of, key_of
from shared.api.steps import Ownership, Patch


def machine_of(node: Obj) -> Key | None:
    marks = annotations_of(node)
    if api.NODE_MACHINE in marks and api.NODE_NAMESPACE in marks:
        return Key(marks[api.NODE_NAMESPACE], marks[api.NODE_MACHINE])
    return None


def provider_id_of(node_or_machine: Obj) -> str | None:
    return node_or_machine.get("spec", {}).get("providerID") or None


def template_patch(node: Obj, machine: Obj, template: NodeTemplate) -> tuple[Patch, ...]:
    """One write, so that no pod sees the pool's label without its taint."""
    namespace, name = key_of(machine)
    wanted = {f"{each.key}:{each.effect}": each.wire() for each in template.taints}
    own = {
        api.NODE_MACHINE: name,
        api.NODE_NAMESPACE: namespace,
        api.NODE_TAINTS: ",".join(sorted(wanted)),
    }
    metadata = with_user_metadata(
        {"metadata": {"annotations": own}}, template.labels, template.annotations
    )
    changes = changes_towards(node, metadata)

    held = {f"{each['key']}:{each['effect']}": each for each in node["spec"].get("taints", ())}
    earlier = annotations_of(node).get(api.NODE_TAINTS, "").split(",")
    taints = {key: each for key, each in held.items() if key in wanted or key not in earlier}
    for key, taint in wanted.items():
        if key not in held or held[key].get("value", "") != taint.get("value", ""):
            taints[key] = taint
    if taints != held:
        changes = {**changes, "spec": {"taints": [*taints.values()]}}
    return (Patch(kinds.NODE, node, changes, Ownership.FOREIGN),) if changes else ()


def is_cordoned(node: Obj) -> bool:
    return bool(node["spec"].get("unschedulable"))
