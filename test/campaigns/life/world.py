"""One history's database and sessions, and what its consumers were told to expect."""

import itertools
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import psycopg

from .catalog import Catalog
from .oracle import errors
from .writer import Writer

# A step that takes longer is taken to be waiting for the open transaction.
PATIENCE = 0.1


@dataclass
class Member:
    options: dict
    since: int  # where in the log it joined
    first_rows: list  # what the consumer loaded by itself then
    columns: set  # the stems of the columns that it had then
    is_mirrored: bool
    was_keyless: bool
    is_reloaded: bool = False

    def note_snapshot(self, is_reload=False):
        self.is_mirrored = True
        self.is_reloaded |= is_reload


@dataclass
class Group:
    location: str
    topics: list
    partitions: int
    creator: str
    options: dict
    members: dict = field(default_factory=dict)
    follows_schema: bool = False
    emitted: list = field(default_factory=list)


class World:
    def __init__(self, site, has_real_broker):
        self.site = site
        self.db = site.new_database()
        self.broker = site.new_broker(has_real_broker)
        self.registry = site.registry
        self.catalog = Catalog()
        self.groups, self.readers, self.topics = {}, {}, []
        self.receivers, self.resources = {}, ExitStack()
        self.subscriber = None
        self.may_have_gaps = False
        self.had_guards_throughout = True
        self.counts = Counter()
        self.writer = Writer(self)
        self._logs = [(self.cluster, self.cluster.log_position())]
        self._numbers = itertools.count(1)
        self._sessions = {}
        self._finish_open = None
        self._open_lock = threading.Lock()

    @property
    def cluster(self):
        return self.site.cluster

    def number(self):
        """For names and values that no other has."""
        return next(self._numbers)

    def log(self):
        return "".join(
            log if position is None else log.log(position) for log, position in self._logs
        )

    def move_to(self, cluster):
        """After a failover."""
        self.cluster.check_no_crash()
        self._logs = [(self.log(), None), (cluster, 0)]
        self.site.discard_cluster()
        self.site.cluster = self.db.cluster = cluster

    def session(self, role, purpose="main"):
        session = self._sessions.get((role, purpose))
        if session is None or self.db.has_lost(session):
            session = self._sessions[role, purpose] = self.db.connect(role)
            session.execute("SET statement_timeout = '60 s'")
        return session

    def close_sessions(self):
        for session in self._sessions.values():
            session.close()
        self._sessions.clear()

    @contextmanager
    def attempt(self, role="app", judge=errors.judge_statement):
        """Gives a session. An error that the judge accepts ends the block, and nothing more."""
        session = self.session(role)
        try:
            yield session
        except psycopg.Error as error:
            with suppress(psycopg.Error):
                session.rollback()
            self.counts["errors that were in order"] += 1
            judge(self, error)

    def routine(self, role="app"):
        return self.attempt(role, errors.judge_routine)

    def call(self, function, *arguments, **named):
        """Returns whether the routine succeeded."""
        with self.routine() as session:
            call(session, function, *arguments, **named)
            return True
        return False

    def leave_open(self, finish):
        """Runs finish() when a later step waits for it, or asks for it."""
        self._finish_open = finish

    def finish_open(self):
        with self._open_lock:
            finish, self._finish_open = self._finish_open, None
            if finish:
                finish()

    def open_transaction_held(self):
        """Keeps it from being finished while there is no server."""
        return self._open_lock

    def take(self, step):
        timer = threading.Timer(PATIENCE, self.finish_open)
        if self._finish_open:
            timer.start()
        try:
            step.run(self)
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()
        self.writer.check()
        self.counts["steps"] += 1

    def read_catalog(self, is_restored=False):
        known = set(self.catalog.tables)
        for gone in self.catalog.read(self.db, is_restored):
            for group in self.groups.values():
                group.members.pop(gone, None)
            if gone in self.readers:
                self.readers[gone].is_dropped = True
        for group in self.groups.values():
            if group.follows_schema and self.had_guards_throughout:
                for table in self.catalog.roots():
                    if table.schema == "open" and table.stem not in known:
                        group.members[table.stem] = Member({}, 0, [], set(), True, False)
            for name, member in group.members.items():
                member.was_keyless |= not self.catalog.has_usable_key(name, member.options)

    def close(self):
        # The writer may be waiting for a session's lock.
        self.close_sessions()
        self.writer.stop()
        self.resources.close()
        self.site.release_broker(self.broker)


def call(session, function, *arguments, **named):
    places = ["%s"] * len(arguments) + [f"{name} => %s" for name in named]
    query = f"SELECT {function}({', '.join(places)})"
    return session.execute(query, [*arguments, *named.values()]).fetchone()[0]
