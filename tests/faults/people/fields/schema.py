"""The fields that the CRDs declare, and the values that their schemas alone rule out."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shared.api import crds
from shared.api.kinds import Kind

_NO_NAME = "not a name!\n"  # no pattern of ours takes it


@dataclass(frozen=True)
class Field:
    kind: Kind
    path: str  # from `spec`, with `[]` for the first item of a list of objects
    schema: Mapping

    def __str__(self) -> str:
        return f"{self.kind.name}.{self.path}"

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def malformed(self) -> list:
        """A value of the wrong type, and one past each bound."""
        return list(_malformed(self.schema))


def all_fields() -> list[Field]:
    found = []
    for resource, crd in zip(crds.RESOURCES, crds.all_crds(), strict=True):
        spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        found += (Field(resource.kind, path[1:], each) for path, each in _leaves("", spec))
    return found


def with_values(spec: Mapping, values: Mapping[str, object]) -> dict:
    """A copy with these values, by path. None removes a field."""
    spec = copy.deepcopy(dict(spec))
    for path, value in values.items():
        *parents, name = path.split(".")
        holder = spec
        for each in parents:
            is_list = each.endswith("[]")
            holder = holder.setdefault(each.removesuffix("[]"), [{}] if is_list else {})
            holder = holder[0] if is_list else holder
        if value is None:
            holder.pop(name, None)
        else:
            holder[name] = copy.deepcopy(value)
    return spec


def _leaves(path: str, schema: Mapping) -> Iterator[tuple[str, Mapping]]:
    if "properties" in schema:
        for name, child in schema["properties"].items():
            yield from _leaves(f"{path}.{name}", child)
    elif "properties" in schema.get("items", ()):
        yield from _leaves(f"{path}[]", schema["items"])
    else:
        yield path, schema


def _malformed(schema: Mapping) -> Iterator[object]:
    yield "text" if schema.get("type") in ("array", "object") else ["a list"]
    if "enum" in schema:
        yield "Other"
    if "pattern" in schema:
        assert not re.fullmatch(schema["pattern"], _NO_NAME)
        yield _NO_NAME
    if "minLength" in schema:
        yield ""
    if "maxLength" in schema:
        yield "1" * (schema["maxLength"] + 1)
    if "minimum" in schema:
        yield schema["minimum"] - 1
    if "maximum" in schema:
        yield schema["maximum"] + 1
    if "minItems" in schema:
        yield []
    if "minProperties" in schema:
        yield {}
    if "items" in schema:
        yield from ([each] for each in _malformed(schema["items"]))
    if "additionalProperties" in schema:
        yield from ({"key": each} for each in _malformed(schema["additionalProperties"]))
