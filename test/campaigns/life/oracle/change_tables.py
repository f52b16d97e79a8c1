"""A consumer of a capture instance, who keeps a copy by the manual's recipes."""

import psycopg

from ..catalog import stem
from ..step import Violation
from .rows import Comparison, fetch


def _is_refused_range(error):
    return "error 313" in (error.diag.message_detail or "")


class Reader:
    def __init__(self, table, instance, options, rows):
        self.table = table.stem
        self.rows = rows
        self.is_dropped = False
        self.position = None
        self.columns = {column.stem for column in table.columns}
        self.take_instance(table, instance, options)

    def take_instance(self, table, instance, options):
        self.instance, self.options = instance, options
        self.rows = [{c: row[c] for c in self.columns if c in row} for row in self.rows]
        listed = options.get("captured_column_list")
        stored = [column.stem for column in table.columns if column.generated != "v"]
        self.columns = {stem(name) for name in listed.split(",")} if listed else set(stored)
        self.key = [column.stem for column in table.key]

    def _comparison(self, world):
        table = world.catalog.tables.get(self.table)
        columns = [c.stem for c in table.columns if c.stem in self.columns] if table else []
        return Comparison(world.catalog, self.table, columns)

    def _allows_switches(self):
        return self.options.get("allow_partition_switch")

    def poll(self, world, is_net=False, to=None):
        """Reads up to what has been captured, or loads the table again if the range is refused."""
        db = world.db
        if self.position is None and world.may_have_gaps and not self.is_dropped:
            return self.load(world)
        if self.position is None:
            start = db.call("sys.fn_cdc_get_min_lsn", self.instance)
        else:
            start = db.call("sys.fn_cdc_increment_lsn", self.position)
        end = to or db.call("sys.fn_cdc_get_max_lsn")
        has_net = db.value("SELECT to_regproc(%s)", f"cdc.fn_cdc_get_net_changes_{self.instance}")
        kind, option = (
            ("net", "all") if is_net and has_net and self.key else ("all", "all update old")
        )
        query = f"SELECT * FROM cdc.fn_cdc_get_{kind}_changes_{self.instance}(%s, %s, %s)"
        try:
            changes = fetch(world.session("postgres"), query, (start, end, option))
        except psycopg.Error as error:
            if kind == "net" and "need a key" in str(error) and world.may_have_gaps:
                return self.poll(world, to=to)
            if not _is_refused_range(error) or not (world.may_have_gaps or self.is_dropped):
                raise Violation("a change table cannot be read", error) from error
            return None if self.is_dropped else self.load(world)
        if self.is_dropped and world.had_guards_throughout and start > end:
            raise Violation("a dropped table's changes go on", self.instance)
        self._apply(world, changes, kind == "net")
        self.position = end

    def _apply(self, world, changes, is_net):
        comparison = self._comparison(world)
        for row in changes:
            operation = int(row["__$operation"])
            if is_net:
                self.rows = [r for r in self.rows if not comparison.same(r, row, self.key)]
            elif operation in (1, 3):
                is_missing = comparison.take(self.rows, row) is None
                if is_missing and not self._allows_switches():
                    detail = f"{self.instance} {comparison.describe([row], self.rows)}"
                    raise Violation("a change row follows from none", detail)
            if operation in (2, 4):
                self.rows.append(row)

    def load(self, world):
        session = world.session("postgres")
        for _ in range(10):
            try:
                with session.transaction():
                    session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                    first = session.execute("SELECT ces.first_load_lsn(%s)", [self.instance])
                    (self.position,) = first.fetchone()
                    self.rows = fetch(session, f"TABLE {world.catalog.tables[self.table].name}")
                    return
            except psycopg.errors.SerializationFailure:
                continue
            except psycopg.Error as error:
                raise Violation("the first load failed", error) from error
        raise Violation("the first load failed", "ten times")

    def check(self, world):
        self.poll(world)
        if self.is_dropped:
            # The first range may end at the drop itself.
            return self.poll(world)
        comparison = self._comparison(world)
        truth = fetch(world.db.connection, f"TABLE {world.catalog.tables[self.table].name}")
        lost, invented = comparison.differences(truth, self.rows)
        gaps = world.db.column("SELECT object_name FROM ces.gap WHERE feature = 'cdc'")
        is_explained = self._allows_switches() and self.table in [stem(n or "") for n in gaps]
        if (lost or invented) and not is_explained:
            detail = f"{self.instance} {comparison.describe(lost, invented)}"
            raise Violation("a copy from a change table differs", detail)
        world.counts["rows compared with a change table"] += len(truth)
