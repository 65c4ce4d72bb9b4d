"""Finds Ringkeeper's resources in manifests, and all that is wrong with them offline."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from services.cli import spec_checks
from services.cli.conversion.kinds import is_convertible
from services.cli.documents import Document, Problem, Unreadable, parse, sources
from services.cli.errors import CommandError
from services.cli.schema_check import check, without_nulls
from services.cli.text import suggestion
from shared.api import backups, crds, limits, machines, reserved
from shared.api.kinds import KEYSPACE, RING_BACKUP, ROLE
from shared.api.resource import Resource, Schema

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_LABEL = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
# The two forms that the CRDs' own rules about a name take.
_LONGEST_NAME = re.compile(r"size\(self\.metadata\.name\) <= ([0-9]+)")
_NAME_AS_DEFAULT = re.compile(
    r"has\(self\.spec\.name\) \|\| self\.metadata\.name\.matches\('(.+)'\)"
)
_TEXT: Schema = {"type": "string"}
_ANYTHING: Schema = {"x-kubernetes-preserve-unknown-fields": True}
# What `kubectl get -o yaml` adds, or what only the API server can judge.
_UNCHECKED_METADATA = (
    *("uid", "resourceVersion", "generation", "selfLink", "managedFields", "ownerReferences"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)


@dataclass
class Manifests:
    resources: list[tuple[Resource, Document]] = field(default_factory=list)  # the valid ones
    skipped: list[str] = field(default_factory=list)
    convertible: list[str] = field(default_factory=list)  # some of the skipped
    problems: list[Problem] = field(default_factory=list)

    @property
    def advice(self) -> str:
        """A line about the other operators' manifests, if there are any."""
        theirs = ", ".join(self.convertible)
        return theirs and f"`ringkeeper convert -f FILE` prints a K8ssandra for {theirs}."


def load(names: Sequence[str]) -> Manifests:
    found = Manifests()
    for source, data in sources(names):
        try:
            for document in parse(source, data):
                add(found, document)
        except Unreadable as error:
            found.problems.append(Problem(source, error.line, "", str(error)))
    if not found.resources and not found.problems:
        kinds = " or ".join(each.kind.name for each in crds.RESOURCES)
        others = f", only {', '.join(found.skipped)}" if found.skipped else ""
        message = f"there is no {kinds} in {', '.join(names)}{others}\n{found.advice}"
        raise CommandError(message.rstrip())
    return found


def title(body: Any) -> str:
    metadata = body.get("metadata") if isinstance(body.get("metadata"), dict) else {}
    return f"{body['kind']} {metadata.get('name') or metadata.get('generateName') or ''}".strip()


def add(found: Manifests, document: Document) -> None:
    if problems := list(identity_problems(document)):
        found.problems += problems
    elif resource := _resource_of(document.body):
        problems = _problems(resource, document)
        found.problems += sorted(problems, key=lambda each: each.line)
        if not problems:
            found.resources.append((resource, document))
    else:
        found.skipped.append(title(document.body))
        if is_convertible(document.body):
            found.convertible.append(title(document.body))


def _resource_of(body: Any) -> Resource | None:
    identity = (body["apiVersion"], body["kind"])
    return next((r for r in crds.RESOURCES if (r.kind.api_version, r.kind.name) == identity), None)


def identity_problems(document: Document) -> Iterator[Problem]:
    """Whatever would get one of our resources skipped as someone else's."""
    body = document.body
    if not isinstance(body, dict):
        yield document.problem((), "this is not a Kubernetes object, with apiVersion and kind.")
        return
    for path, earlier in document.duplicates:
        if path == ("kind",):
            yield document.problem(path, f"already set on line {earlier}. Is a --- missing?")
            return
    if missing := [name for name in ("apiVersion", "kind") if not isinstance(body.get(name), str)]:
        for name in missing:
            typo = next((key for key in body if key != name and suggestion(key, [name])), None)
            yield (
                document.problem((typo,), f"unknown field.{suggestion(typo, [name])}")
                if typo
                else document.problem((name,), "this field is required, as text.")
            )
        return
    versions = {each.kind.name: each.kind.api_version for each in crds.RESOURCES}
    kind, version = body["kind"], body["apiVersion"]
    if kind in versions and version != versions[kind] and not _is_namesake(kind, version):
        yield document.problem(("apiVersion",), f"a {kind} has apiVersion {versions[kind]}.")
    elif kind not in versions and version in versions.values():
        yield document.problem(("kind",), f"{version} has no {kind}.{suggestion(kind, versions)}")


def _is_namesake(kind: str, version: str) -> bool:
    """Cluster API and others have Machines too, in groups that are no misspelling of ours."""
    ours = {each.kind.name: each.kind.api_version for each in machines.RESOURCES}.get(kind)
    group = version.rpartition("/")[0]
    if ours is None or not group or version in (r.kind.api_version for r in crds.RESOURCES):
        return False
    return not suggestion(group, [ours.partition("/")[0]])


def _problems(resource: Resource, document: Document) -> list[Problem]:
    if excess := limits.excess(resource.kind, document.body.get("spec")):
        return [replace(document.problem(excess.path, excess.message), field=excess.field)]
    schema = _schema(resource)
    document.body = without_nulls(document.body, schema)
    problems = [
        *(
            document.problem(path, f"already set on line {earlier}; keep one of the two.")
            for path, earlier in document.duplicates
        ),
        *check(document, schema),
    ]
    # As on the API server, rules between fields are judged once each field is well formed.
    return problems or [*_metadata_problems(document), *_rule_problems(resource, document)]


def _schema(resource: Resource) -> Schema:
    rules = (_LONGEST_NAME.fullmatch(each["rule"]) for each in resource.rules)
    longest = min((int(each[1]) for each in rules if each), default=253)
    label_value = _TEXT | {"maxLength": 63, "pattern": rf"^({_LABEL})?$"}
    metadata = {
        "name": _TEXT | {"maxLength": longest, "pattern": rf"^{_DNS_NAME}$"},
        "generateName": _TEXT | {"pattern": rf"^{_DNS_NAME}-*$"},
        "namespace": _TEXT | {"maxLength": 63, "pattern": rf"^({_DNS_LABEL})?$"},
        "labels": {"type": "object", "additionalProperties": label_value},
        "annotations": {"type": "object", "additionalProperties": _TEXT},
        "finalizers": {"type": "array", "items": _TEXT},
        **dict.fromkeys(_UNCHECKED_METADATA, _ANYTHING),
    }
    return {
        "type": "object",
        "required": ["metadata", "spec"],
        "properties": {
            "apiVersion": _TEXT,
            "kind": _TEXT,
            "metadata": {"type": "object", "properties": metadata},
            "spec": crds.structural_schema(resource.spec),
            "status": _ANYTHING,
        },
    }


def _metadata_problems(document: Document) -> Iterator[Problem]:
    metadata = document.body["metadata"]
    if not {"name", "generateName"} & metadata.keys():
        yield document.problem(("metadata", "name"), "this field is required.")
    for group in ("labels", "annotations"):
        for key in metadata.get(group, ()):
            folded = key.lower() if group == "annotations" else key
            if not re.fullmatch(rf"({_DNS_NAME}/)?{_LABEL}", folded):
                message = "this is not a key such as team or example.com/team."
                yield document.problem(("metadata", group, key), message)


def _rule_problems(resource: Resource, document: Document) -> Iterator[Problem]:
    """The models repeat each CEL rule that applies at creation."""
    try:
        spec = resource.spec.model_validate(document.body["spec"])
    except ValidationError as error:
        for each in error.errors():
            # A list whose only item failed also counts as too short.
            if each["type"] != "too_short":
                message = each["msg"].removeprefix("Value error, ")
                yield document.problem(("spec", *each["loc"]), f"{message}.")
        return
    yield from _name_problems(resource, document)
    for fault in spec_checks.faults(spec, document.body["metadata"].get("name", "")):
        stop = "" if fault.message.endswith("?") else "."
        yield document.problem(("spec", *fault.path), f"{fault.message}{stop}")


def _name_problems(resource: Resource, document: Document) -> Iterator[Problem]:
    name = document.body["metadata"].get("name")
    if resource.kind == RING_BACKUP and name == backups.SHARED:
        yield document.problem(("metadata", "name"), f"{backups.SHARED_IS_TAKEN}.")
    is_data = name and resource.kind in (KEYSPACE, ROLE)
    if is_data and reserved.blocks_component(resource.kind, name, document.body["spec"]):
        yield document.problem(("metadata", "name"), f"{reserved.RESOURCE_IS_NEEDED}.")
    for each in resource.rules if name and "name" not in document.body["spec"] else ():
        if (asked := _NAME_AS_DEFAULT.fullmatch(each["rule"])) and not re.fullmatch(asked[1], name):
            yield document.problem(("spec", "name"), f"{each['message']}.")
