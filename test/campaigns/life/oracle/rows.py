"""Rows as a consumer holds them: from a column's stem to its text."""

import json
import re
from decimal import Decimal, InvalidOperation

from ..catalog import stem

_BOOLEAN = 16


class Cut(str):
    """The beginning of a value."""


def fetch(session, query, arguments=None):
    """Values in PostgreSQL's own spelling, but for booleans, which events spell as digits."""
    result = session.execute(query, arguments).pgresult
    columns = range(result.nfields)
    names = [stem(result.fname(column).decode()) for column in columns]

    def text(row, column):
        value = result.get_value(row, column)
        if value is None:
            return None
        return str(int(value == b"t")) if result.ftype(column) == _BOOLEAN else value.decode()

    return [{names[c]: text(row, c) for c in columns} for row in range(result.ntuples)]


def _meaning(text):
    """What a cast between built-in types must keep."""
    text = re.sub(r"( 00:00:00)?(\+00)?$|/32$", "", text.rstrip(" "), count=1)
    text = {"true": "1", "false": "0"}.get(text, text)
    try:
        return Decimal(text)
    except InvalidOperation:
        pass
    try:
        return json.loads(text)
    except ValueError:
        return text


class Comparison:
    """Compares rows on some columns. A column that a row lacks matches any value."""

    def __init__(self, catalog, table, columns):
        self.columns = [c for c in columns if (table, c) not in catalog.ambiguous]
        self._retyped = {column for owner, column in catalog.retyped if owner == table}

    def same_value(self, column, ours, theirs):
        if ours is None or theirs is None or ours == theirs:
            return ours == theirs
        if isinstance(ours, Cut) or isinstance(theirs, Cut):
            return ours.startswith(theirs) or theirs.startswith(ours)
        return column in self._retyped and _meaning(ours) == _meaning(theirs)

    def same(self, ours, theirs, columns=None):
        return all(
            self.same_value(column, ours[column], theirs[column])
            for column in columns or self.columns
            if column in ours and column in theirs
        )

    def take(self, rows, wanted):
        """Removes the best match from the list, and returns it."""
        matches = [place for place, row in enumerate(rows) if self.same(row, wanted)]
        if not matches:
            return None
        return rows.pop(max(matches, key=lambda place: len(rows[place])))

    def differences(self, table_rows, copy):
        """The rows that the copy lacks, and those that it should not have."""
        lost = list(table_rows)
        fullest_first = sorted(copy, key=len, reverse=True)
        invented = [row for row in fullest_first if self.take(lost, row) is None]
        return lost, invented

    def describe(self, lost, invented):
        def brief(row):
            return {c: row[c] and row[c][:30] for c in self.columns if c in row}

        return f"lacks {[*map(brief, lost[:3])]}, and wrongly has {[*map(brief, invented[:3])]}"
