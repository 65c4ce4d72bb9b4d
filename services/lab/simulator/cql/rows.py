"""Whether the columns and values of a statement fit its table."""

import struct
from collections.abc import Mapping
from typing import Any

from services.lab.simulator.cql import wire
from services.lab.simulator.model.errors import Code, CqlError
from services.lab.simulator.model.placement import token_of
from services.lab.simulator.model.state import RowKey, Table


def check_columns(columns: Mapping[str, str], names: list[str]) -> None:
    for name in names:
        if name not in columns:
            raise CqlError(Code.INVALID, f"Undefined column name {name}")


def check_value(column: str, kind: str, value: Any) -> None:
    if value is None:
        return
    try:
        if type(value) not in wire.TYPES[kind].literals:
            raise ValueError(value)
        wire.TYPES[kind].encode(value)
    except (ValueError, struct.error):
        message = f'Invalid constant ({value}) for "{column}" of type {kind}'
        raise CqlError(Code.INVALID, message) from None


def row_key(name: str, table: Table, row: Mapping[str, Any]) -> RowKey:
    if missing := [column for column in table.primary_key if row.get(column) is None]:
        raise CqlError(Code.INVALID, f"Some primary key parts are missing: {', '.join(missing)}")
    key = tuple(row[column] for column in table.primary_key)
    return RowKey(token_of(key[: table.partition_columns]), name, key)
