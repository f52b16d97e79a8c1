"""The load's tables, streamed in both modes and captured; and the check of all three."""

from harness import Stream
from harness.transactions import read_exactly_once

from . import check
from .load import COLUMNS, SCHEMA


class Feeds:
    def __init__(self, db, kafka):
        self.db, self.kafka = db, kafka
        db.execute(SCHEMA)
        self.topics = {
            mode: Stream.create(db, kafka, *COLUMNS, group=mode, partitions=3, delivery=mode).topic
            for mode in ("at_least_once", "exactly_once")
        }
        db.call("sys.sp_cdc_enable_db")
        for table in COLUMNS:
            db.call("sys.sp_cdc_enable_table", "public", table, None)

    def catch_up(self):
        assert self.db.call("ces.wait_for_delivery", "90 s"), self.db.dicts("TABLE ces.status")
        self.db.call("sys.sp_cdc_scan")

    def check(self):
        """Each must give the tables as they are, with no gap."""
        db, kafka, topics = self.db, self.kafka, self.topics
        self.catch_up()
        assert db.rows("TABLE ces.gap") == []
        events = check.check_topic(db, kafka, topics["at_least_once"], COLUMNS)
        exact = check.check_events(db, read_exactly_once(kafka, topics["exactly_once"]), COLUMNS)
        changes = sum(check.check_change_table(db, table) for table in COLUMNS)
        assert changes >= events == exact > 0
        print(f"{events} events in each mode, and {changes} change rows")
