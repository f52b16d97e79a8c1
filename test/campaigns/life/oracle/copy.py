"""A consumer's copy of one table, kept as the manual says."""

from collections import defaultdict
from dataclasses import dataclass

from ..catalog import stem

_MOVES_ROWS = ("TRUNCATE_PARTITION", "DETACH_PARTITION", "DROP_PARTITION")


@dataclass
class _Entry:
    row: dict
    key: dict
    partition: int | None = None
    lsn: int = 0


class Copy:
    """An event may tell the consumer that its copy is in doubt; "doubts" has those events."""

    def __init__(self, comparison, rows, partitions, follows_ddl):
        self._comparison = comparison
        self._entries = [_Entry(dict(row), {}) for row in rows]
        self._partitions = partitions
        self._follows_ddl = follows_ddl
        self._aside = defaultdict(list)
        self._markers = defaultdict(set)
        self._moment = 0
        self.doubts = set()
        self.may_have_extra_rows = False
        self.was_sent_whole = True

    @property
    def rows(self):
        return [entry.row for entry in self._entries]

    def apply(self, change):
        if change.operation.startswith("SNAPSHOT_"):
            self._follow_marker(change)
        elif change.operation not in ("INS", "UPD", "DEL"):
            self._follow_ddl(change, change.content)
        elif change.is_snapshot and not change.key:
            self._take_keyless_row(_Entry(change.current, {}, change.partition, change.lsn))
        else:
            self._change_row(change)

    def _keep(self, condition):
        self._entries = list(filter(condition, self._entries))

    def _take_keyless_row(self, entry):
        if self._follows_ddl:
            self._aside[entry.lsn].append(entry)
            return
        if entry.lsn > self._moment:
            self._entries, self._moment = [], entry.lsn
        self._entries.append(entry)

    def _follow_marker(self, change):
        seen = self._markers[change.content["startlsn"]]
        is_new = (change.partition, change.operation) not in seen
        seen.add((change.partition, change.operation))
        is_complete = is_new and len(seen) == 2 * self._partitions
        if is_complete:
            self.was_sent_whole = change.content["whole"]
        if is_complete and change.content["whole"] and self._follows_ddl:
            start = int(change.content["startlsn"].replace(":", "")[4:], 16)
            self._keep(lambda entry: entry.lsn >= start)
            self._entries += self._aside.pop(start, [])

    def _has_key(self, entry, key):
        """A key must keep its bytes, unless an event has said that it is another now."""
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
        return max(found, key=lambda entry: len(entry.row), default=None)

    def _change_row(self, change):
        entry = self._find(change)
        self._keep(lambda other: other is not entry)
        if change.operation != "DEL":
            # An update may leave out what did not change.
            row = (entry.row if entry and change.operation == "UPD" else {}) | change.current
            self._entries.append(_Entry(row, change.key, change.partition, change.lsn))

    def _follow_ddl(self, change, ddl):
        def is_here(entry):
            return entry.partition in (change.partition, None)

        match change.operation:
            case "TRUNCATE":
                self._keep(lambda entry: not is_here(entry))
            case "ADD_COLUMN" if "value" in ddl and self._follows_ddl:
                for entry in filter(is_here, self._entries):
                    entry.row[stem(ddl["column"])] = ddl["value"]
            case "CHANGE_KEY":
                for entry in filter(is_here, self._entries):
                    entry.key = {}
                if ddl["key"] == ddl["new_key"] or not self._follows_ddl:
                    self.doubts.add(change.operation)
            case "ATTACH_PARTITION":
                self.doubts.add(change.operation)
            case operation if operation in _MOVES_ROWS:
                self.may_have_extra_rows = True
        if ddl.get("changes_values"):
            self.doubts.add(change.operation)
