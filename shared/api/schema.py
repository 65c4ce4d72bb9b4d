"""Helpers that let a model carry what its CRD needs beyond types."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import GetJsonSchemaHandler
from pydantic_core import CoreSchema

from shared.api.base import Model


class Spec(Model):
    """Part of a resource that users write. Attribute docstrings become field descriptions."""

    # Pydantic's use_attribute_docstrings would parse the source at every start of a service.
    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler, /
    ) -> dict[str, Any]:
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema)["properties"]
        for name, field in cls.model_fields.items():
            owner = next(each for each in cls.__mro__ if name in inspect.get_annotations(each))
            if text := _docstrings(owner.__module__).get((owner.__name__, name)):
                properties[field.alias or name].setdefault("description", text)
        return schema


@cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    """Those of a module's attributes, by class and name."""
    found = {}
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    for model in (each for each in tree.body if isinstance(each, ast.ClassDef)):
        for pair in pairwise(model.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[model.name, name] = inspect.cleandoc(text)
    return found


def rule(expression: str, message: str, field: str | None = None) -> dict[str, Any]:
    """A CEL rule; `field` is the path below the rule's object that an error names."""
    return {"rule": expression, "message": message, **({"fieldPath": field} if field else {})}


def rules(*each: dict[str, Any]) -> dict[str, Any]:
    return {"x-kubernetes-validations": list(each)}


def keyed_by(key: str) -> dict[str, Any]:
    """Makes the API server refuse two list items with the same key."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
