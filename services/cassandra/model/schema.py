"""A schema, read from the CQL that DESCRIBE prints, or that Medusa keeps with a backup.

Only as much is parsed as it takes to compare two tables and to create one under another name.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

_TOKEN = re.compile(
    r"""(\s+|/\*.*?\*/|(?:--|//)[^\n]*)|'(?:[^']|'')*'|\$\$.*?\$\$|"(?:[^"]|"")*"|\w+|.""",
    re.DOTALL,
)
_OPENING, _CLOSING = ("(", "{", "[", "<"), (")", "}", "]", ">")
# The first belongs to the old table, and Cassandra 4.0 refuses the others.
_NOT_CARRIED = ("id", "read_repair_chance", "dclocal_read_repair_chance")


class Unreadable(ValueError):
    pass


@dataclass(frozen=True)
class Column:
    type: str  # without spaces, and followed by "static" if it is
    uses: frozenset[str]  # the names in its type


@dataclass(frozen=True)
class Table:
    id: str  # empty in Medusa's schema
    definition: str  # what follows its name in CREATE TABLE
    columns: dict[str, Column]
    key: str  # with the clustering order
    gc_grace_seconds: int
    # What follows its name in each ALTER TABLE, which drops a column or adds it again.
    alterations: tuple[str, ...] = ()
    dropped: dict[str, str] = field(default_factory=dict)  # by column, the timestamp of its drop


@dataclass(frozen=True)
class UserType:
    definition: str
    fields: dict[str, Column]


@dataclass(frozen=True)
class Index:
    table: str
    is_custom: bool
    definition: str  # what follows its table's name

    @property
    def is_storage_attached(self) -> bool:
        return bool(re.search(r"USING '(sai|[\w.]*StorageAttachedIndex)'", self.definition, re.I))


@dataclass(frozen=True)
class View:
    table: str
    selection: str  # what comes before its table's name
    definition: str  # and after it


@dataclass
class KeyspaceSchema:
    replication: dict[str, str]  # with the strategy's name, without its package, under "class"
    durable_writes: bool
    types: dict[str, UserType] = field(default_factory=dict)  # each after those that it uses
    tables: dict[str, Table] = field(default_factory=dict)
    indexes: dict[str, Index] = field(default_factory=dict)
    views: dict[str, View] = field(default_factory=dict)
    functions: set[str] = field(default_factory=set)


Schema = dict[str, KeyspaceSchema]


def quoted(*names: str) -> str:
    """A name, or a keyspace and a name, as an identifier."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def replication_of(options: Mapping[str, str]) -> dict[str, str]:
    return {**options, "class": options["class"].removeprefix("org.apache.cassandra.locator.")}


@lru_cache(maxsize=4)  # each pass reads the same two while a restore waits to begin
def parse(cql: str) -> Schema:
    schema: Schema = {}
    tokens = _Tokens([each for each in _TOKEN.finditer(cql) if each[1] is None])
    for statement in tokens.split(";", nested=True):
        try:
            _add(schema, statement)
        except (IndexError, KeyError, ValueError):
            raise Unreadable(f"this statement cannot be read: {statement.text[:80]}") from None
    return schema


class _Tokens:
    def __init__(self, matches: Sequence[re.Match[str]]) -> None:
        self._matches = matches
        self.words = [each[0] for each in matches]

    def __getitem__(self, part: slice) -> "_Tokens":
        return _Tokens(self._matches[part])

    @property
    def text(self) -> str:
        first, last = self._matches[0], self._matches[-1]
        return first.string[first.start() : last.end()]

    def name(self, at: int) -> str:
        word = self.words[at]
        return word[1:-1].replace('""', '"') if word.startswith('"') else word.lower()

    def starts(self, keywords: str) -> bool:
        wanted = keywords.split()
        return [each.upper() for each in self.words[: len(wanted)]] == wanted

    def find(self, keyword: str) -> int:
        return [each.upper() for each in self.words].index(keyword)

    def split(self, separator: str, *, nested: bool = False) -> Iterator["_Tokens"]:
        """Outside brackets, unless `nested`."""
        depth = start = 0
        for at, word in enumerate([*self.words, separator]):
            depth += (word in _OPENING) - (word in _CLOSING)
            if word.upper() == separator and (nested or depth == 0):
                if at > start:
                    yield self[start:at]
                start = at + 1

    def bracket(self) -> tuple["_Tokens", "_Tokens"]:
        """What is inside the parentheses that it starts with, and what follows them."""
        depth = 0
        for at, word in enumerate(self.words):
            depth += (word == "(") - (word == ")")
            if depth == 0:
                return self[1:at], self[at + 1 :]
        raise ValueError("a parenthesis stays open")


def _add(schema: Schema, statement: _Tokens) -> None:
    def subject(at: int) -> tuple[KeyspaceSchema, str, _Tokens]:
        return schema[statement.name(at)], statement.name(at + 2), statement[at + 3 :]

    if statement.starts("CREATE KEYSPACE"):
        schema[statement.name(2)] = _keyspace(statement[4:])
    elif statement.starts("CREATE TYPE"):
        keyspace, name, rest = subject(2)
        fields = dict(map(_column, rest.bracket()[0].split(",")))
        keyspace.types[name] = UserType(rest.text, fields)
    elif statement.starts("CREATE TABLE"):
        keyspace, name, rest = subject(2)
        keyspace.tables[name] = _table(rest)
    elif statement.starts("ALTER TABLE"):
        keyspace, name, rest = subject(2)
        keyspace.tables[name] = _altered(keyspace.tables[name], rest)
    elif statement.starts("CREATE INDEX") or statement.starts("CREATE CUSTOM INDEX"):
        on = statement.find("ON")
        keyspace, table, rest = subject(on + 1)
        is_custom = statement.starts("CREATE CUSTOM")
        keyspace.indexes[statement.name(on - 1)] = Index(table, is_custom, rest.text)
    elif statement.starts("CREATE MATERIALIZED VIEW"):
        keyspace, name, rest = subject(3)
        keyspace.views[name] = _view(rest)
    elif statement.starts("CREATE FUNCTION") or statement.starts("CREATE AGGREGATE"):
        keyspace, name, _ = subject(2)
        keyspace.functions.add(name)


def _keyspace(options: _Tokens) -> KeyspaceSchema:
    by_name = {each.name(0): each[2:] for each in options.split("AND")}
    pairs = [each.words for each in by_name["replication"][1:-1].split(",")]
    replication = replication_of({_unquoted(pair[0]): _unquoted(pair[2]) for pair in pairs})
    durable = "durable_writes" not in by_name or by_name["durable_writes"].starts("TRUE")
    return KeyspaceSchema(replication, durable)


def _unquoted(word: str) -> str:
    return word[1:-1].replace("''", "'") if word.startswith("'") else word


def _column(definition: _Tokens) -> tuple[str, Column]:
    upper = [each.upper() for each in definition.words]
    ends = (at for at, word in enumerate(upper) if at > 1 and word in ("PRIMARY", "MASKED"))
    kind = definition[1 : next(ends, len(upper))]
    words = [word if word[0] in "'\"" else word.lower() for word in kind.words]
    static = " static" if "STATIC" in upper[2:] else ""
    spelt = "".join(word for word in words if word != "static")
    return definition.name(0), Column(spelt + static, frozenset(map(kind.name, range(len(words)))))


def _table(rest: _Tokens) -> Table:
    inside, after = rest.bracket()
    columns: dict[str, Column] = {}
    key: list[str] = []
    for part in inside.split(","):
        if part.starts("PRIMARY KEY"):
            key = [part.name(at) for at in range(3, len(part.words) - 1)]
            continue
        name, columns[name] = _column(part)
        if "PRIMARY" in (word.upper() for word in part.words):
            key = [name]
    options = {each.name(0): each for each in after[1:].split("AND")}
    order = options.get("clustering", _Tokens(()))
    descending = [order.name(at - 1) for at, word in enumerate(order.words) if word == "DESC"]
    return Table(
        id=options["id"][2:].text if "id" in options else "",
        definition=f"({inside.text}) WITH {_carried(after)}",
        columns=columns,
        key="".join(key) + "".join(f" {name} DESC" for name in descending),
        gc_grace_seconds=int(options["gc_grace_seconds"].words[2]),
    )


def _altered(table: Table, change: _Tokens) -> Table:
    columns, dropped = dict(table.columns), dict(table.dropped)
    if change.starts("DROP"):
        del columns[change.name(1)]
        dropped[change.name(1)] = change.words[-1]
    elif change.starts("ADD"):
        name, columns[name] = _column(change[1:])
    else:
        raise ValueError("DESCRIBE only drops and adds columns")
    alterations = (*table.alterations, change.text)
    return replace(table, columns=columns, dropped=dropped, alterations=alterations)


def _view(rest: _Tokens) -> View:
    base, options = rest.find("FROM"), rest.find("WITH")
    carried = _carried(rest[options:], "default_time_to_live")
    definition = f"{rest[base + 4 : options].text} WITH {carried}"
    return View(rest.name(base + 3), rest[: base + 1].text, definition)


def _carried(clause: _Tokens, *refused: str) -> str:
    """The options of a WITH clause that a new table can be given."""
    options = clause[1:].split("AND")
    return " AND ".join(o.text for o in options if o.name(0) not in (*_NOT_CARRIED, *refused))
