"""Runs the application's SQL."""

from ..step import action


@action
def sql(world, statements, role="app", may_lose=False, is_ddl=True):
    """One statement runs by itself, and several in a transaction."""
    world.may_have_gaps |= may_lose
    with world.attempt(role) as session:
        if len(statements) == 1:
            session.execute(statements[0])
        else:
            with session.transaction():
                for statement in statements:
                    session.execute(statement)
    if is_ddl:
        world.read_catalog()
