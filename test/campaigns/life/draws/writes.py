"""The application's transactions."""

from contextlib import suppress

import psycopg

from ..oracle.errors import judge_statement
from ..step import action, draw, one_of
from ..values import value
from .statements import sql


def _writable(table):
    return [c for c in table.having("kcslf") if not c.generated and not c.is_identity]


def _some_rows(rng, table):
    locator = table.column("k1")
    if not locator:
        return "false"
    return f"abs(hashtext({locator.name}::text)) % 3 = {rng.randrange(3)}"


def insert(rng, world, table, target=None, first=0):
    columns = _writable(table)
    numbers = [first + world.number() for _ in range(rng.randint(1, 4))]
    rows = [", ".join(value(rng, world.catalog, c, n) for c in columns) for n in numbers]
    heirs = [] if table.is_partitioned else world.catalog.children(table)
    target = target or rng.choice([table, *heirs]).name
    names = ", ".join(column.name for column in columns)
    return f"INSERT INTO {target} ({names}) VALUES ({'), ('.join(rows)})"


def write(rng, world, table):
    roll = rng.random()
    data = [column for column in _writable(table) if column.stem[0] != "k"]
    locator = table.column("k1")
    if roll < 0.45 or not data or not locator:
        return insert(rng, world, table)
    if roll < 0.75:
        column = rng.choice(data)
        new = value(rng, world.catalog, column, world.number())
        return f"UPDATE {table.name} SET {column.name} = {new} WHERE {_some_rows(rng, table)}"
    if roll < 0.87:
        first = f"{locator.name} = (SELECT min({locator.name}) FROM {table.name})"
        return f"UPDATE {table.name} SET {locator.name} = {world.number()} WHERE {first}"
    return f"DELETE FROM {table.name} WHERE {_some_rows(rng, table)}"


def _writes(rng, world):
    tables = world.catalog.migrated()
    return [write(rng, world, rng.choice(tables)) for _ in range(rng.randint(1, 4)) if tables]


@draw(30)
def transaction(rng, world):
    statements = _writes(rng, world)
    if statements and rng.random() < 0.15:
        statements += ["SAVEPOINT s", *_writes(rng, world), "ROLLBACK TO s"]
    return statements and sql(statements=statements, is_ddl=False)


@action
def begin(world, statements, ending):
    """The transaction stays open beside the next steps."""
    world.finish_open()
    session = world.session("app", "open")
    is_prepared = ending.endswith("PREPARED")
    try:
        for statement in ["BEGIN", *statements, *["PREPARE TRANSACTION 'open'"] * is_prepared]:
            session.execute(statement)
    except psycopg.Error as error:
        session.execute("ROLLBACK")
        return judge_statement(world, error)

    def finish():
        if is_prepared:
            world.session("app", "open").execute(f"{ending} 'open'")
        else:
            # The server may have been restarted since.
            with suppress(psycopg.OperationalError):
                session.execute(ending)

    world.leave_open(finish)


@draw(5)
def open_transaction(rng, world):
    ending = rng.choice(["COMMIT"] * 4 + ["ROLLBACK", "COMMIT PREPARED", "ROLLBACK PREPARED"])
    statements = _writes(rng, world)
    return statements and begin(statements=statements, ending=ending)


@action
def emit(world, group, n, commits):
    with world.routine() as session, session.transaction(force_rollback=not commits):
        session.execute("SELECT ces.emit(%s, 'org.example.note', %s)", [group, f'{{"n": {n}}}'])
        if commits:
            world.groups[group].emitted.append(n)


@draw(1)
def outbox_event(rng, world):
    group = one_of(rng, world.groups)
    return group and emit(group=group, n=world.number(), commits=rng.random() < 0.8)
