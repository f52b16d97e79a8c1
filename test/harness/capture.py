"""A capture instance, and the calls that its consumers make."""

from dataclasses import dataclass
from typing import Any

from psycopg import sql

from .database import Database


@dataclass
class Capture:
    db: Database
    name: str

    @classmethod
    def create(cls, db: Database, table: str, **options: object) -> "Capture":
        """Enables the database if need be; options are those of sys.sp_cdc_enable_table."""
        schema, _, source = table.rpartition(".")
        db.call("sys.sp_cdc_enable_db")
        options = {"role_name": None, **options}
        db.call("sys.sp_cdc_enable_table", schema or "public", source, **options)
        newest = "SELECT capture_instance FROM cdc.change_tables ORDER BY create_date DESC"
        return cls(db, db.value(newest))

    @property
    def table(self) -> str:
        return self._in_cdc(f"{self.name}_ct")

    def function(self, kind: str) -> str:
        return self._in_cdc(f"fn_cdc_get_{kind}_changes_{self.name}")

    def min_lsn(self) -> bytes:
        return bytes(self.db.call("sys.fn_cdc_get_min_lsn", self.name))

    def scan(self) -> bytes:
        """Waits for capture, and returns the maximum LSN."""
        self.db.call("sys.sp_cdc_scan")
        return bytes(self.db.call("sys.fn_cdc_get_max_lsn"))

    def changes(
        self, option: str = "all", *, after: bytes | None = None, to: bytes | None = None
    ) -> list[tuple[Any, ...]]:
        """Operation, mask and captured columns; by default of all that has committed."""
        return [row[2:] for row in self._read("all", option, after, to)]

    def net_changes(
        self, option: str = "all", *, after: bytes | None = None, to: bytes | None = None
    ) -> list[tuple[Any, ...]]:
        return [row[1:] for row in self._read("net", option, after, to)]

    def values(self, *, after: bytes | None = None) -> list[tuple[Any, ...]]:
        """The captured columns alone."""
        return [row[2:] for row in self.changes(after=after)]

    def status(self) -> dict[str, Any]:
        (status,) = self.db.dicts("TABLE ces.capture_status")
        return status

    def _read(
        self, kind: str, option: str, after: bytes | None, to: bytes | None
    ) -> list[tuple[Any, ...]]:
        start = self.db.call("sys.fn_cdc_increment_lsn", after) if after else self.min_lsn()
        function = self.function(kind).replace("%", "%%")
        return self.db.rows(
            f"SELECT * FROM {function}(%s, %s, %s)", start, to or self.scan(), option
        )

    def _in_cdc(self, name: str) -> str:
        return sql.Identifier("cdc", name.encode().lower().decode()).as_string(self.db.connection)
