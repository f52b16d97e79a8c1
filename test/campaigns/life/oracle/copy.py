"""A consumer's copy of one table, kept as the manual says."""

from dataclasses import dataclass

from ..catalog import stem

_MOVES_ROWS = ("TRUNCATE_PARTITION", "DETACH_PARTITION", "DROP_PARTITION")


@dataclass
class _Entry:
    row: dict
    key: dict
    partition: int | None = None
    is_confirmed: bool = True


class Copy:
    """An event may tell the consumer that its copy is in doubt; "doubts" has those events."""

    def __init__(self, comparison, rows, has_schema):
        self._comparison = comparison
        self._entries = [_Entry(dict(row), {}) for row in rows]
        self._has_schema = has_schema
        self.doubts = set()
        self.may_have_extra_rows = False

    @property
    def rows(self):
        return [entry.row for entry in self._entries]

    def apply(self, change):
        if change.operation in ("INS", "UPD", "DEL"):
            self._change_row(change)
        else:
            self._follow_ddl(change, change.content)

    def _has_key(self, entry, key):
        """A key must keep its bytes, but for a consumer that is told of casts and makes them."""
        if entry.key.keys() == key.keys():
            return entry.key == key
        return key.keys() <= entry.row.keys() and self._comparison.same(entry.row, key, key)

    def _find(self, change):
        if change.key:
            found = [entry for entry in self._entries if self._has_key(entry, change.key)]
        elif change.operation == "INS":
            found = []
        else:
            found = [e for e in self._entries if self._comparison.same(e.row, change.old)]
        return max(found, key=lambda entry: (entry.is_confirmed, len(entry.row)), default=None)

    def _change_row(self, change):
        entry = self._find(change)
        self._entries = [other for other in self._entries if other is not entry]
        if change.operation != "DEL":
            # An update may leave out what did not change.
            kept = entry.row if entry and change.operation == "UPD" else {}
            self._entries.append(_Entry(kept | change.current, change.key, change.partition))

    def _follow_ddl(self, change, ddl):
        here = [entry for entry in self._entries if entry.partition in (change.partition, None)]
        match change.operation:
            case "TRUNCATE":
                self._drop(here)
            case "ADD_COLUMN" if "value" in ddl and self._has_schema:
                for entry in here:
                    entry.row[stem(ddl["column"])] = ddl["value"]
            case "CHANGE_KEY":
                for entry in here:
                    entry.key = {}
                if ddl["key"] == ddl["new_key"] or not self._has_schema:
                    self.doubts.add("CHANGE_KEY")
            case "ATTACH_PARTITION":
                self.doubts.add(change.operation)
            case operation if operation in _MOVES_ROWS:
                self.may_have_extra_rows = True
        if ddl.get("changes_values"):
            self.doubts.add(change.operation)

    def _drop(self, entries):
        gone = set(map(id, entries))
        self._entries = [entry for entry in self._entries if id(entry) not in gone]
