"""A copy of one table that is kept from its change tables, as the manual's hand-over describes."""

import itertools
import json
from contextlib import contextmanager

from psycopg import errors

from harness.capture import Capture

DELETE, OLD_VALUES = 1, 3
instance_numbers = itertools.count()


class ChangeCopy:
    """A row is a dictionary of texts by column number, so renames do not matter."""

    def __init__(self, db, relid):
        self.db, self.relid = db, relid
        self.capture, self.columns = self._enable()
        self.key = db.value(
            "SELECT conkey FROM pg_constraint WHERE conrelid = %s AND contype = 'p'", relid
        )
        with self._first_load() as self.position:
            self.rows = self._table_rows()

    def hand_over(self):
        """Does so if the table has a column that the instance lacks; returns whether it has."""
        added = self._table_columns().keys() - self.columns.keys()
        if not added:
            return False
        capture, columns = self._enable()
        capture.scan()
        self.read(self.db.call("sys.fn_cdc_decrement_lsn", capture.min_lsn()))
        self.disable()
        self.capture, self.columns = capture, columns

        # Of the table itself we take only what no change row has: the new columns' first values.
        with self._first_load() as lsn:
            loaded = self._table_rows()
        capture.scan()
        self.read(lsn)
        for row in self.rows:
            loaded.remove(source := self._find(loaded, row))
            row |= {number: source[number] for number in added}
        return True

    def read(self, to):
        start = self.db.call("sys.fn_cdc_increment_lsn", self.position)
        if start > to:
            return
        changes = self.db.rows(
            f'SELECT "__$operation", {self._texts(self.columns)}'
            f" FROM {self.capture.function('all')}(%s, %s, 'all update old')",
            start,
            to,
        )
        for operation, *values in changes:
            row = dict(zip(self.columns, values, strict=True))
            if operation in (DELETE, OLD_VALUES):
                self.rows.remove(self._find(self.rows, row))
            else:
                self.rows.append(row)
        self.position = to

    def disable(self):
        schema, table = self.db.rows(
            "SELECT source_schema, source_table FROM ces.capture_instance WHERE name = %s",
            self.capture.name,
        )[0]
        self.db.call("sys.sp_cdc_disable_table", schema, table, self.capture.name)

    def differences(self):
        """The copy's texts are cast to today's types, as its own columns would have been."""
        types = self.db.rows(
            "SELECT attnum, format_type(atttypid, atttypmod) FROM pg_attribute"
            " WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            self.relid,
        )
        casts = ", ".join(f"(r->>'{number}')::{type}::text" for number, type in types)
        copy = f"(SELECT {casts} FROM json_array_elements(%s) AS r)"
        table = f"(SELECT {self._texts(self._table_columns())} FROM {self._name()})"
        rows = json.dumps(self.rows)
        return self.db.rows(
            f"({copy} EXCEPT ALL {table}) UNION ALL ({table} EXCEPT ALL {copy})", rows, rows
        )

    def _enable(self):
        name = f"instance_{next(instance_numbers)}"
        return Capture.create(self.db, self._name(), capture_instance=name), self._table_columns()

    @contextmanager
    def _first_load(self):
        for _ in range(20):
            self.db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            try:
                lsn = self.db.call("ces.first_load_lsn", self.capture.name)
                break
            except errors.SerializationFailure:
                self.db.execute("ROLLBACK")
        yield lsn
        self.db.execute("COMMIT")

    def _find(self, rows, wanted):
        """Without a key, the columns that both have must match."""
        for row in rows:
            if all(row[n] == wanted[n] for n in self.key or row.keys() & wanted.keys()):
                return row
        raise AssertionError(f"{self._name()} has no row {wanted}")

    def _name(self):
        return self.db.value("SELECT %s::regclass::text", self.relid)

    def _table_columns(self):
        return dict(
            self.db.rows(
                "SELECT attnum, quote_ident(attname) FROM pg_attribute"
                " WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                self.relid,
            )
        )

    def _table_rows(self):
        rows = self.db.rows(f"SELECT {self._texts(self.columns)} FROM {self._name()}")
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    @staticmethod
    def _texts(columns):
        return ", ".join(f"{name}::text" for name in columns.values())
