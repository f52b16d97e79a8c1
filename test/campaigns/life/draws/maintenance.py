"""What a DBA does beside ces."""

from contextlib import suppress

import psycopg

from harness import Database, large_values

from ..catalog import BUSY
from ..step import Violation, action, draw, one_of
from ..writer import TABLE
from .statements import sql

_EVERYWHERE = [
    "VACUUM",
    "VACUUM FREEZE",
    "ANALYZE",
    "CHECKPOINT",
    "VACUUM FULL pg_class, pg_attribute, pg_type",
    "VACUUM FULL ces.group_config, ces.group_member, ces.epoch, ces.progress",
    "REINDEX SCHEMA ces",
    "REINDEX SCHEMA cdc",
    "REINDEX SCHEMA CONCURRENTLY ces",
]

_DEFAULTS = [
    "GRANT ALL ON TABLES TO stranger",
    "GRANT SELECT ON TABLES TO PUBLIC",
    "REVOKE ALL ON FUNCTIONS FROM PUBLIC",
]

# As people write them: it finds its table by the caller's search path.
_EVENT_TRIGGER = [
    "CREATE TABLE IF NOT EXISTS public.audit (tag text)",
    """CREATE OR REPLACE FUNCTION public.audit() RETURNS event_trigger SECURITY DEFINER
       LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (tg_tag); END $$""",
    "CREATE EVENT TRIGGER audit ON ddl_command_end EXECUTE FUNCTION public.audit()",
]


@draw(5)
def upkeep(rng, world):
    if not (table := one_of(rng, world.catalog.tables.values())):
        return None
    statements = {
        f"VACUUM {table.name}": 3,
        f"VACUUM FULL {table.name}": 3,
        f"REINDEX TABLE {table.name}": 1,
        f"REINDEX TABLE CONCURRENTLY {table.name}": 1,
        f"CLUSTER {table.name} USING {table.key_name}": 1,
        f"CREATE INDEX CONCURRENTLY ON {table.name} ((kinds.spy('an index')))": 0.5,
        **dict.fromkeys(_EVERYWHERE, 0.7),
        "VACUUM FULL": 0.2,
    }
    chosen = rng.choices(list(statements), list(statements.values()))
    role = "app" if chosen[0].startswith("CREATE") else "postgres"
    return sql(statements=chosen, role=role, is_ddl=False)


@draw(1)
def house_rules(rng, world):
    rule = f"ALTER DEFAULT PRIVILEGES FOR ROLE postgres {rng.choice(_DEFAULTS)}"
    return sql(statements=rng.choice([[rule], _EVENT_TRIGGER]), role="postgres", is_ddl=False)


def _run(db, program, *arguments):
    try:
        db.run(program, *arguments)
    except RuntimeError as error:
        raise Violation(f"{program} failed", error) from None


@action
def repack(world, options):
    if "pg_repack" in world.site.extensions:
        world.finish_open()
        world.db.execute("CREATE EXTENSION IF NOT EXISTS pg_repack")
        _run(world.db, "pg_repack", "--no-kill-backend", *options)


@draw(0.15)
def run_pg_repack(rng, world):
    return repack(options=rng.choice([["--schema=cdc"], [f"--table=app.{BUSY}"], ["--schema=ces"]]))


@action
def reuse_value_ids(world):
    """The next large values get the ids of those that have been vacuumed away."""
    world.finish_open()
    large_values.reuse_value_ids(world.db, f"app.{BUSY}", world.catalog.tables[BUSY].oid)
    world.db.execute("DROP FUNCTION set_next_oid")


@action
def hold_lock(world, table, is_on_toast):
    """As a maintenance job does that takes its time."""
    world.finish_open()
    if not (source := world.catalog.tables.get(table)):
        return
    toast = large_values.toast_table(world.db, source.name)
    session = world.session("postgres", "open")
    session.execute("BEGIN")
    is_on_toast &= toast != "-"
    session.execute(f"REINDEX TABLE {toast}" if is_on_toast else f"LOCK TABLE {source.name}")

    def finish():
        with suppress(psycopg.OperationalError):
            session.execute("COMMIT")

    world.leave_open(finish)


@draw(1.5)
def disturb_large_values(rng, world):
    if rng.random() < 0.4 and not world.site.is_first_release:
        return reuse_value_ids()
    return hold_lock(table=one_of(rng, world.catalog.tables), is_on_toast=rng.random() < 0.6)


@action
def dump_and_restore(world):
    """The original is dropped, with its backlog, and the history goes on in the copy."""
    if world.subscriber:
        return
    world.finish_open()
    world.writer.stop()
    dump = world.cluster.directory / "dump"
    _run(world.db, "pg_dump", "--format=custom", "--compress=0", "--no-sync", f"--file={dump}")
    world.close_sessions()
    world.db.drop()
    world.db = world.site.new_database("template0")
    world.may_have_gaps, world.had_guards_throughout = True, False
    _run(world.db, "pg_restore", "--single-transaction", f"--dbname={world.db.name}", dump)
    world.read_catalog(is_restored=True)
    world.writer.start()


@draw(0.2)
def restore(rng, world):
    return dump_and_restore()


@action
def subscribe(world):
    """PostgreSQL's own replication of the busy table, to another database."""
    if world.subscriber:
        return
    world.finish_open()
    db, cluster = world.db, world.cluster
    db.execute(f"CREATE PUBLICATION native FOR TABLE app.{BUSY}")
    db.call("pg_create_logical_replication_slot", "native", "pgoutput")
    cluster.admin.execute("CREATE DATABASE subscriber TEMPLATE template0 STRATEGY file_copy")
    world.subscriber = Database(cluster, "subscriber")
    source = f"host={cluster.directory} port={cluster.port} dbname={db.name} user=postgres"
    world.subscriber.execute(f"CREATE SCHEMA app; {TABLE}")
    world.subscriber.execute(
        f"CREATE SUBSCRIPTION native CONNECTION '{source}' PUBLICATION native"
        " WITH (create_slot = false)"
    )


@draw(0.15)
def new_subscriber(rng, world):
    return subscribe()
