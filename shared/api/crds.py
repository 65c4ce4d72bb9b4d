"""CustomResourceDefinitions, generated from the models."""

from functools import cache

from pydantic import BaseModel

from shared.api import backups, data, kinds, machines
from shared.api.k8ssandra import ROOT_RULES, K8ssandraSpec
from shared.api.limits import MAX_ENTRIES
from shared.api.resource import READY_CONDITION, Column, Resource, Schema
from shared.api.status import K8ssandraStatus
from shared.api.task import RingTaskSpec, RingTaskStatus

_AGE = Column("Age", ".metadata.creationTimestamp", "date")

RESOURCES: tuple[Resource, ...] = (
    Resource(
        kinds.K8SSANDRA,
        "An Apache Cassandra cluster and what runs around it.",
        K8ssandraSpec,
        K8ssandraStatus,
        (
            Column("Ready", ".status.ready", "boolean"),
            Column("Version", ".spec.cassandra.version"),
            Column("Members", ".status.members"),
            Column("Reason", f"{READY_CONDITION}.reason"),
            Column("Operation", ".status.operation.type"),
            Column("Message", f"{READY_CONDITION}.message", wide=True),
        ),
        ROOT_RULES,
    ),
    Resource(
        kinds.RING_TASK,
        "Maintenance on a cluster, a datacenter, a rack or a pod, run once.",
        RingTaskSpec,
        RingTaskStatus,
        (
            Column("Cluster", ".spec.cluster"),
            Column("Type", ".spec.type"),
            Column("Phase", ".status.phase"),
            Column("Progress", ".status.progress"),
            Column("Message", ".status.message", wide=True),
        ),
    ),
    *data.RESOURCES,
    *backups.RESOURCES,
    *machines.RESOURCES,
)


def all_crds() -> list[Schema]:
    return [_crd(resource) for resource in RESOURCES]


def _crd(resource: Resource) -> Schema:
    kind = resource.kind
    group, version = kind.api_version.split("/")
    root: Schema = {
        "type": "object",
        "description": resource.description,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _bounded(structural_schema(resource.spec)),
        },
    }
    subresources = dict(resource.subresources)
    if resource.status:
        root["properties"]["status"] = structural_schema(resource.status)
        subresources["status"] = {}
    if resource.rules:
        root["x-kubernetes-validations"] = list(resource.rules)
    columns = [
        {"name": each.name, "type": each.type, "jsonPath": each.path, "priority": int(each.wide)}
        for each in (*resource.columns, _AGE)
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {
                "kind": kind.name,
                "plural": kind.plural,
                "singular": kind.name.lower(),
                "categories": ["ringkeeper"],
            },
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "subresources": subresources,
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": root},
                }
            ],
        },
    }


@cache
def structural_schema(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema(by_alias=True)
    return _structural(schema, schema.get("$defs", {}))


def _bounded(node: Schema) -> Schema:
    """The API server lets a stored value that is past these stay while other fields change.

    It does not for a map that keeps unknown fields, where a limit would make a stored resource
    refuse even the removal of its finalizer. So those get none.
    """
    node = dict(node)
    if "properties" in node:
        node["properties"] = {name: _bounded(each) for name, each in node["properties"].items()}
    elif "additionalProperties" in node:
        node.setdefault("maxProperties", MAX_ENTRIES)
    elif node.get("type") == "array":
        node.setdefault("maxItems", MAX_ENTRIES)
        node["items"] = _bounded(node["items"])
    return node


def _structural(node: Schema, definitions: Schema) -> Schema:
    """Kubernetes takes no references and no null type.

    Defaults are dropped too: the API server would write them into stored resources, and a
    release that changed one would then look like an edit by the user.
    """
    node = dict(node)
    if "$ref" in node:
        target = definitions[node.pop("$ref").rsplit("/", 1)[1]]
        return _structural({**target, **node}, definitions)
    if "anyOf" in node:
        (only,) = (each for each in node.pop("anyOf") if each.get("type") != "null")
        return _structural({**only, **node}, definitions)
    for key in ("title", "default", "$defs"):
        node.pop(key, None)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "properties" in node:
        node["properties"] = {
            name: _structural(child, definitions) for name, child in node["properties"].items()
        }
    if node.get("additionalProperties") is True:
        del node["additionalProperties"]
        node["x-kubernetes-preserve-unknown-fields"] = True
    for key in ("items", "additionalProperties"):
        if key in node:
            node[key] = _structural(node[key], definitions)
    return node
