"""A copy of the tables that is kept from a topic alone, as docs/reference/ddl.md describes."""

from collections import Counter, defaultdict

from harness.replay import Copy


class MigratingCopy(Copy):
    def alter(self, event):
        ddl = event.content
        rows = self.rows(event.table)
        match ddl["operation"]:
            case "ADD_COLUMN" if not ddl["changes_values"]:
                for row in rows:
                    row[ddl["column"]] = ddl["value"]
            case "DROP_COLUMN":
                for row in rows:
                    row.pop(ddl["column"], None)
            case "RENAME_COLUMN":
                for row in rows:
                    if ddl["column"] in row:
                        row[ddl["new_column"]] = row.pop(ddl["column"])
            case "RENAME_TABLE":
                self.tables[ddl["new_tbl"]] = self.tables.pop(event.table)
            case "DROP_TABLE":
                del self.tables[event.table]


def topic_rows(events):
    """Each table's rows, as a multiset.  Each partition has all DDL, so it is replayed alone."""
    copies = defaultdict(lambda: MigratingCopy(partitions=1))
    for event in events:
        copies[event.partition].apply(event)
    tables = defaultdict(Counter)
    for copy in copies.values():
        for name in copy.tables:
            tables[name].update(frozenset(row.items()) for row in copy.rows(name))
    return {name: rows for name, rows in tables.items() if rows}


def database_rows(db):
    """The same of the database itself, spelled as events spell values."""
    tables = {}
    for name, columns, texts in db.rows("""
        SELECT relname, array_agg(attname::text), string_agg(
            format(CASE atttypid WHEN 'bool'::regtype THEN '%I::int::text' ELSE '%I::text' END,
                   attname), ', ')
        FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' GROUP BY relname"""):
        rows = db.rows(f"SELECT {texts} FROM {name}")
        tables[name] = Counter(frozenset(zip(columns, row, strict=True)) for row in rows)
    return {name: rows for name, rows in tables.items() if rows}
