"""Whether a release's loader takes the values in a cassandra.yaml. Pure.

The loader reads each scalar as its field's type, however it is quoted, so "8" is a number too.
"""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from services.cassandra.config import schemas, yaml_keys
from services.cassandra.config.quantities import Quantity
from services.cassandra.config.schemas import Schema
from shared.api.fault import Fault, Path, shown

_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|NaN")
_BOOLEANS = ("true", "false", "yes", "no", "on", "off")
_BITS = {"int": 32, "long": 64}
_COLLECTIONS = {"list": "a list", "map": "a map", "object": "a map", "plugin": "a map"}


def faults(config: Mapping[str, Any], version: str, *, stock: bool = True) -> Iterator[Fault]:
    """Each path starts with the key's canonical name. Another build may have more settings."""
    line, patch = yaml_keys.release_line(version), yaml_keys.patch_of(version)
    checked = schemas.CHECKED_PATCH[line]
    release = _Release(version, min(patch, checked), is_known=stock and patch <= checked)
    for key, value in yaml_keys.canonical(config).items():
        for written, rendered in yaml_keys.for_version({key: value}, version).items():
            if rendered is None:
                continue  # it is left out of the file, or turns a feature off
            if (line, written) == ("5.0", "table_count_warn_threshold"):
                # To convert it, the loader builds the system tables before it has a partitioner.
                yield Fault((key,), "stops Cassandra 5.0 from starting; use tables_warn_threshold")
            section = dict([yaml_keys.nested(written, rendered)])
            for found in release.fields(section, schemas.settings(line), ()):
                yield Fault((key, *found.path[key.count(".") + 1 :]), found.message)


class _Release:
    def __init__(self, version: str, patch: int, *, is_known: bool) -> None:
        self._version, self._patch, self._is_known = version, patch, is_known

    def fields(self, given: Schema, known: Mapping[str, Schema], path: Path) -> Iterator[Fault]:
        for key, value in given.items():
            field = known.get(key)
            if field and field.get("since", 0) <= self._patch <= field.get("until", self._patch):
                yield from self._value(value, field, (*path, key))
            elif self._is_known:
                lack = f"Cassandra {self._version} has no such setting"
                yield Fault((*path, key), f"{lack}; {self._instead(key, known, bool(path))}")

    def _instead(self, key: str, known: Mapping[str, Schema], is_nested: bool) -> str:
        if (since := known.get(key, {}).get("since", 0)) > self._patch:
            return f"it came with {yaml_keys.release_line(self._version)}.{since}"
        # A near miss at the top has been named already, by a search that is cheaper.
        close = difflib.get_close_matches(key, known.keys() - {key}, n=1) if is_nested else ()
        return f"did you mean {close[0]}?" if close else "remove it"

    def _value(self, value: Any, schema: Schema, path: Path) -> Iterator[Fault]:
        kind = schema["type"]
        if kind == "any" or (value is None and isinstance(path[-1], str)):
            return  # null in a map removes the key
        if kind == "list" and isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._value(item, schema["items"], (*path, index))
        elif kind == "map" and isinstance(value, Mapping):
            for key, item in value.items():
                yield from self._value(key, schema["keys"], (*path, key))
                yield from self._value(item, schema["items"], (*path, key))
        elif kind == "plugin" and isinstance(value, list):
            yield from _listed_plugin(value, path)
        elif schema.get("fields") and isinstance(value, Mapping):
            yield from self.fields(value, schema["fields"], path)
        elif wanted := _wanted(value, schema.get("scalar", schema)):
            wanted = _COLLECTIONS.get(kind, wanted) if schema.get("fields") else wanted
            yield Fault(path, f"takes {wanted}, not {shown(value)}")


def _listed_plugin(items: list[Any], path: Path) -> Iterator[Fault]:
    """In the form that Apache's file shows, the loader reads only the first of each list."""
    if len(items) != 1 or not isinstance(items[0], Mapping):
        yield Fault(path, "takes a list of one map, with class_name and parameters")
        return
    if not isinstance(items[0].get("class_name"), str):
        yield Fault((*path, 0, "class_name"), "give the name of a class")
    for key, value in items[0].items():
        if key not in ("class_name", "parameters"):
            yield Fault((*path, 0, key), "would be ignored; put it under parameters")
        elif key == "parameters" and not (
            isinstance(value, list) and len(value) == 1 and isinstance(value[0], Mapping | None)
        ):
            yield Fault((*path, 0, key), "takes a list of one map, as in [{name: value}]")


def _wanted(value: Any, schema: Schema) -> str | None:
    """What the field takes, unless this value is such."""
    kind, text = schema["type"], _as_written(value)
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind]
    if kind == "quantity":
        return _wanted_quantity(value, schema)
    if kind in _BITS:
        if not _WHOLE.fullmatch(text or ""):
            return "a whole number"
        limit = 2 ** (_BITS[kind] - 1)
        return None if -limit <= int(str(text)) < limit else f"a whole number below {limit}"
    if kind == "enum":
        return None if text in schema["choices"] else f"one of {', '.join(schema['choices'])}"
    if kind == "boolean":
        return None if str(text).lower() in _BOOLEANS else "true or false"
    if kind == "double":
        return None if _DECIMAL.fullmatch(text or "") else "a number"
    return "text" if text is None else None


def _wanted_quantity(value: Any, schema: Schema) -> str | None:
    unit, quantity = schema["unit"], Quantity.parse(value)
    count = quantity.counted_in(unit) if quantity else None
    if count is None:
        return f"a number and a unit, such as 16{unit}"
    if count.denominator != 1:
        return f"a whole number of {unit}"
    limit = 2 ** (schema["bits"] - 1) - 1
    return None if count < limit else f"less than {limit}{unit}"


def _as_written(value: Any) -> str | None:
    """The text of a scalar in the file."""
    if value is None or isinstance(value, Mapping | list):
        return None
    return str(value).lower() if isinstance(value, bool) else str(value)
