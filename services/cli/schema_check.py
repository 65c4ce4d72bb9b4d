"""Checks a value against a CRD's structural schema, as the API server does.

The models alone would not do: they ignore unknown fields, take snake_case, and convert types.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft4Validator, ValidationError, validators

from services.cli.documents import Document, FieldPath, Problem
from services.cli.text import suggestion
from shared.api.phrases import count
from shared.api.resource import Schema

_LONGEST_SHOWN = 300
_TYPES = {
    "object": "a mapping of fields",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "int-or-string": "a whole number or text",
}
_BOUNDS = {"min": "at least", "max": "at most"}
_COUNTED = {"Properties": "key", "Items": "item", "Length": "character"}
# A regular expression tells people little, so it is known by a text that it takes and one that it
# refuses, and put in words.
_EXAMPLES = (
    ("5.0.6", 'a full release of Cassandra 4.0, 4.1 or 5.0, such as "5.0.6"', "a"),
    ("500m", "a quantity such as 500m, 2 or 4Gi", "a"),
    ("10Gi", "a size with a unit, such as 512Mi or 10Gi", "a"),
    ("-Xss1m", "one JVM argument, which starts with a dash", "a"),
    ("Shop Orders", "one line of text", "\n"),
    ("repo/image:1", "an image name, with no spaces", " "),
    ("DC_1", "a name of letters and digits, with . _ or - between them", " "),
    ("a.b-1", "a name of lower-case letters and digits, with . or - between them", " "),
    ("a-1", "a name of lower-case letters and digits, with - between them", " "),
)


def check(document: Document, schema: Schema) -> Iterator[Problem]:
    """At most one problem for each field."""
    found: dict[FieldPath, str] = {}
    for error in _Validator(_json_schema(schema)).iter_errors(document.body):
        for path, message in _explained(error, document):
            found.setdefault(path, message)
    return (document.problem(path, message) for path, message in found.items())


def without_nulls(value: Any, schema: Schema) -> Any:
    """The API server drops a field that is null, except where it keeps unknown fields."""
    if isinstance(value, list):
        return [without_nulls(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: without_nulls(child, known) if known else child
        for name, child in value.items()
        if not (known := _field_schema(schema, name)) or child is not None
    }


def _field_schema(schema: Schema, name: str) -> Schema | None:
    found: Schema | None = schema.get("properties", {}).get(name)
    return found or schema.get("additionalProperties")


def _json_schema(schema: Schema) -> Schema:
    """Kubernetes' dialect in standard terms. The type comes first, to be the problem reported."""
    kind = ["integer", "string"] if schema.get("x-kubernetes-int-or-string") else schema.get("type")
    result = ({"type": kind} if kind else {}) | schema
    for keyword in ("items", "additionalProperties"):
        if keyword in schema:
            result[keyword] = _json_schema(schema[keyword])
    if kind == "object":
        fields = schema.get("properties", {})
        result["properties"] = {name: _json_schema(child) for name, child in fields.items()}
        is_open = schema.get("x-kubernetes-preserve-unknown-fields", False)
        result.setdefault("additionalProperties", is_open)
    return result


def _pattern(_: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{_shown(value)} is not {_meaning(pattern)}.")


def _map_keys(_: Any, keys: list[str], value: Any, schema: Schema) -> Iterator[ValidationError]:
    seen = set()
    for index, item in enumerate(value if isinstance(value, list) else ()):
        if isinstance(item, dict) and all(key in item for key in keys):
            identity = ", ".join(f"{key} {_shown(item[key])}" for key in keys)
            if identity in seen:
                yield ValidationError(f"an earlier item has {identity}.", path=(index, keys[0]))
            seen.add(identity)


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator, {"pattern": _pattern, "x-kubernetes-list-map-keys": _map_keys}
)


def _explained(error: Any, document: Document) -> Iterator[tuple[FieldPath, str]]:
    path, value, schema = tuple(error.absolute_path), error.instance, error.schema
    keyword, wanted = error.validator, error.validator_value
    if keyword in ("additionalProperties", "required"):
        yield from (((*path, name), message) for name, message in _misnamed(value, schema))
    elif keyword == "type":
        expected = wanted if isinstance(wanted, str) else "int-or-string"
        yield path, _wrong_type(value, schema, expected, document, path)
    elif keyword == "enum":
        choices = [str(each) for each in wanted]
        hint = suggestion(str(value), choices)
        yield path, f"{_shown(value)} is not one of {', '.join(choices)}.{hint}"
    elif keyword[:3] in _BOUNDS and keyword[3:] in _COUNTED:
        yield path, f"must have {_BOUNDS[keyword[:3]]} {count(wanted, _COUNTED[keyword[3:]])}."
    elif keyword in ("minimum", "maximum"):
        yield path, f"must be {_BOUNDS[keyword[:3]]} {wanted}, not {value}."
    else:
        yield path, error.message


def _misnamed(value: dict[str, Any], schema: Schema) -> Iterator[tuple[str, str]]:
    """The unknown fields and the missing ones, together: one misspelling is one problem."""
    unused = [name for name in schema["properties"] if name not in value]
    given = () if schema["additionalProperties"] else value
    hints = {n: _unknown(n, schema, unused) for n in given if n not in schema["properties"]}
    yield from ((name, f"unknown field.{hint}") for name, hint in hints.items())
    for name in schema.get("required", ()):
        if name not in value and suggestion(name, [name]) not in hints.values():
            yield name, "this field is required."


def _unknown(name: str, schema: Schema, unused: list[str]) -> str:
    if not name.isascii():
        return f" It holds a character that is not ASCII: {name!a}.{suggestion(name, unused)}"
    fields = schema.get("properties", {})
    for parent, child in fields.items():
        if name in child.get("items", child).get("properties", ()):
            return f" Did you mean to indent it under {parent}?"
    return suggestion(name, unused) or f" The fields here are {', '.join(fields)}."


def _wrong_type(
    value: Any, schema: Schema, expected: str, document: Document, path: FieldPath
) -> str:
    wanted = _TYPES[expected]
    typed = document.unquoted.get(path)
    if typed and value is not None and expected.endswith("string"):
        # Quotes alone may not be enough, as with `version: 4.1`.
        if "pattern" in schema and not _matches(schema["pattern"], typed):
            return f"{typed} is not {_meaning(schema['pattern'])}."
        read_as = _shown(value) if isinstance(value, bool) else "a number"
        return f'{typed} without quotes is read as {read_as}. Write "{typed}".'
    if isinstance(value, dict | list):
        return f"must be {wanted}, not {'a list' if isinstance(value, list) else 'a mapping'}."
    return f"must be {wanted}, not {'the text ' * isinstance(value, str)}{_shown(value)}."


def _matches(pattern: str, text: str) -> bool:
    # Python's $ also matches before a final newline; the API server's does not.
    return bool(re.search(re.sub(r"\$$", r"\\Z", pattern), text, re.ASCII))


def _meaning(pattern: str) -> str:
    for taken, meaning, refused in _EXAMPLES:
        if _matches(pattern, taken) and not _matches(pattern, refused):
            return meaning
    return f"of the form {pattern}"


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"
