"""What may not alter a change table's rows, or pass for its key."""

import pytest
from psycopg import errors

from harness.capture import Capture


def test_pg_write_all_data_cannot_forge_or_hide_changes(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (1, 'a')")
    capture.scan()
    writer = f"{db.name}_writer"
    db.execute(f"CREATE ROLE {writer} LOGIN IN ROLE pg_write_all_data, pg_read_all_data")
    with db.connect(writer) as session:
        for statement in [
            f"UPDATE {capture.table} SET v = 'forged'",
            f"WITH d AS (DELETE FROM {capture.table} WHERE id = 1) SELECT",
            f"INSERT INTO {capture.table} SELECT * FROM {capture.table} WHERE false",
            "DELETE FROM cdc.lsn_time_mapping WHERE tran_id <> ''",
            "DELETE FROM ces.gap WHERE feature = 'cdc'",
        ]:
            with pytest.raises(errors.InsufficientPrivilege):
                session.execute(statement)
        with (
            pytest.raises(errors.InsufficientPrivilege),
            session.cursor().copy(f"COPY {capture.table} FROM STDIN"),
        ):
            pass
        session.execute(f"DELETE FROM {capture.table}")
        assert capture.values() == [(1, "a")]

        db.execute(f"GRANT UPDATE ON {capture.table} TO {writer}")
        session.execute(f"UPDATE {capture.table} SET v = 'redacted'")
        upsert = f"INSERT INTO {capture.table} TABLE {capture.table} ON CONFLICT DO NOTHING"
        for statement in f"DELETE FROM {capture.table} WHERE id = 1", upsert:
            with pytest.raises(errors.InsufficientPrivilege):
                session.execute(statement)
    assert capture.values() == [(1, "redacted")]


def test_a_key_is_nullable_until_its_not_null_is_valid(db):
    if db.connection.info.server_version < 180000:
        pytest.skip("NOT NULL ... NOT VALID is new in PostgreSQL 18")
    db.execute("""
        CREATE TABLE t (code int); CREATE UNIQUE INDEX by_code ON t (code);
        ALTER TABLE t ADD CONSTRAINT present NOT NULL code NOT VALID""")
    with pytest.raises(errors.WrongObjectType, match="nullable"):
        Capture.create(db, "t", index_name="by_code")
    db.execute("ALTER TABLE t VALIDATE CONSTRAINT present")
    Capture.create(db, "t", index_name="by_code")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="weaken key"):
        db.execute("ALTER TABLE t DROP CONSTRAINT present, ADD NOT NULL code NOT VALID")
