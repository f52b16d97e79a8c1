"""The application's tables and types, read from PostgreSQL's own catalog."""

import re
from collections import defaultdict
from dataclasses import dataclass

SCHEMAS = ("app", "elsewhere", "open")
BUSY = "t0"

_COLUMNS = """
    SELECT coalesce(json_agg(json_build_array(quote_ident(attname), attnum, atttypid::bigint,
               format_type(atttypid, atttypmod), attgenerated, attidentity <> '', attnotnull,
               atthasdef) ORDER BY attnum), '[]')
    FROM pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped"""

_TABLES = f"""
    SELECT c.oid, nspname, c.oid::regclass::text, relname, relkind = 'p', relispartition,
           (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND inhseqno = 1),
           (SELECT json_build_array(quote_ident(conname), conkey, condeferrable)
            FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'),
           ({_COLUMNS.format("c.oid")})
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE nspname IN {SCHEMAS} AND relkind IN ('r', 'p') ORDER BY relname"""

_TYPES = f"""
    SELECT t.oid, t.oid::regtype::text, CASE WHEN typelem <> 0 THEN 'a' ELSE typtype END,
           greatest(typelem, typbasetype), format_type(greatest(typelem, typbasetype), NULL),
           ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY 1),
           ({_COLUMNS.format("typrelid")})
    FROM pg_type AS t
    WHERE typnamespace = 'kinds'::regnamespace AND typtype <> 'm' ORDER BY typname"""


def stem(name):
    """The part of a name that lasts through renames."""
    found = re.search(r"(?<![a-z])[a-z]\d+", name)
    return found[0] if found else name


def listed(options, name):
    """The stems of the columns in a routine's argument."""
    return {stem(column) for column in options.get(name, "").split(",") if column}


@dataclass(frozen=True)
class Column:
    name: str
    number: int
    type_oid: int
    type: str
    generated: str
    is_identity: bool
    not_null: bool
    has_default: bool

    @property
    def stem(self):
        return stem(self.name)


@dataclass(frozen=True)
class Type:
    oid: int
    name: str
    kind: str  # pg_type.typtype, or "a" for an array
    inner_oid: int
    inner: str
    labels: list
    attributes: list


@dataclass(frozen=True)
class Table:
    oid: int
    schema: str
    name: str
    bare_name: str
    is_partitioned: bool
    is_partition: bool
    parent: int | None
    key_name: str | None
    key: list
    is_key_deferrable: bool
    columns: list

    @property
    def stem(self):
        return stem(self.bare_name)

    def having(self, letters):
        return [column for column in self.columns if column.stem[0] in letters]

    def column(self, wanted):
        return next((column for column in self.columns if column.stem == wanted), None)


def _table(*row):
    *facts, key, columns = row
    columns = [Column(*column) for column in columns]
    key_name, numbers, is_deferrable = key or (None, [], False)
    key_columns = [column for column in columns if column.number in numbers]
    return Table(*facts, key_name, key_columns, is_deferrable, columns)


class Catalog:
    """Also remembers which columns changed their type, or traded their names."""

    def __init__(self):
        self.tables, self.types = {}, {}
        self.retyped, self.ambiguous = set(), set()
        self._names, self._numbers = defaultdict(set), defaultdict(set)

    def read(self, db, is_restored=False):
        """Returns the stems of the tables that are gone, though another may have their name."""
        before = self.tables
        self.tables = {table.stem: table for table in (_table(*row) for row in db.rows(_TABLES))}
        self.types = {
            oid: Type(oid, *facts, [Column(*attribute) for attribute in attributes])
            for oid, *facts, attributes in db.rows(_TYPES)
        }
        gone = {
            name
            for name, table in before.items()
            if name not in self.tables or (self.tables[name].oid != table.oid and not is_restored)
        }
        for table in self.tables.values():
            self._follow_columns(table, before.get(table.stem))
        return gone

    def _follow_columns(self, table, before):
        for column in table.columns:
            names = self._names[table.oid, column.number]
            numbers = self._numbers[table.oid, column.stem]
            names.add(column.stem)
            numbers.add(column.number)
            if len(names) > 1 or len(numbers) > 1:
                self.ambiguous.add((table.stem, column.stem))
            if before and (old := before.column(column.stem)) and old.type != column.type:
                self.retyped.add((table.stem, column.stem))

    def has_usable_key(self, name, options):
        """Whether a consumer can go by the key, and a snapshot is read by it."""
        table = self.tables[name]
        key = {column.stem for column in table.key}
        included, excluded = (listed(options, f"{n}_columns") for n in ("included", "excluded"))
        excluded |= listed(options, "column_masks")
        is_sent = not key & excluded and (key <= included or not included)
        has_heirs = not table.is_partitioned and self.children(table)
        return bool(key) and is_sent and not table.is_key_deferrable and not has_heirs

    def roots(self):
        return [table for table in self.tables.values() if table.parent is None]

    def migrated(self):
        """The tables that are free to change: the busy one has a writer that cannot follow."""
        return [table for table in self.roots() if table.stem != BUSY]

    def children(self, table):
        return [child for child in self.tables.values() if child.parent == table.oid]

    def _holds(self, oid, name):
        if not (type_ := self.types.get(oid)):
            return False
        inner = [type_.inner_oid, *(attribute.type_oid for attribute in type_.attributes)]
        return type_.name == name or any(self._holds(each, name) for each in inner)

    def has_column_of(self, name):
        """At any depth. A type that an unfinished transaction named may be any."""
        is_known = any(type_.name == name for type_ in self.types.values())
        columns = (column for table in self.tables.values() for column in table.columns)
        return not is_known or any(self._holds(column.type_oid, name) for column in columns)

    def of_kind(self, kind):
        return [type_ for type_ in self.types.values() if type_.kind == kind]
