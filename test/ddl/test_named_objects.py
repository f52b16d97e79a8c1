"""A value such as a regclass reads differently once what it names is renamed or dropped."""

import pytest
from psycopg import errors
from test_changed_values import announced, run

from harness import Stream

OBJECTS = """
    CREATE SCHEMA s; CREATE TABLE s.named (id serial); CREATE TABLE s.other ();
    CREATE TYPE s.kind AS ENUM (); CREATE COLLATION s.sorting FROM "C";
    CREATE FUNCTION f(s.kind) RETURNS int RETURN 1;
    CREATE OPERATOR ### (RIGHTARG = s.kind, FUNCTION = f);
    CREATE TEXT SEARCH CONFIGURATION s.words (COPY = english);
    CREATE TEXT SEARCH DICTIONARY s.plain (TEMPLATE = simple);
    CREATE DOMAIN place AS regclass; CREATE TYPE places AS (n int, p place[]);
    CREATE TYPE span AS RANGE (subtype = regclass, subtype_opclass = oid_ops);
    CREATE ROLE named_in_a_row"""
RENAME = "ALTER TABLE s.named RENAME TO renamed"
RENAME_SCHEMA = "ALTER SCHEMA s RENAME TO z"
RENAME_TYPE = "ALTER TYPE s.kind RENAME TO sort"
RENAME_ROLE = "ALTER ROLE named_in_a_row RENAME TO renamed_in_a_row"

CHANGING = [
    ("regclass", "'s.named'", RENAME),
    ("regclass", "'s.named'", RENAME_SCHEMA),
    ("regclass", "'s.named'", "DROP TABLE s.named"),
    ("regclass", "'s.named_id_seq'", "ALTER TABLE s.named SET SCHEMA public"),
    ("regclass", "'s.named_id_seq'", "DROP SCHEMA s CASCADE"),
    ("places", "ROW(1, '{NULL,s.named}')", RENAME),
    ("span_multirange", "'{[s.named,)}'", RENAME),
    ("regtype", "'s.named'", RENAME),
    ("regtype", "'s.kind[]'", RENAME_TYPE),
    ("regtype", "'s.kind[]'", "ALTER TYPE s.kind SET SCHEMA public"),
    ("regtype", "'s.named'", "ALTER TABLE s.named SET SCHEMA public"),
    ("regproc", "'f'", "ALTER FUNCTION f SET SCHEMA s"),
    ("regproc", "'f'", "ALTER FUNCTION f RENAME TO g"),
    ("regprocedure", "'f(s.kind)'", RENAME_TYPE),
    ("regprocedure", "'f(s.kind)'", RENAME_SCHEMA),
    ("regoper", "'###'", "ALTER OPERATOR ### (NONE, s.kind) SET SCHEMA s"),
    ("regoperator", "'###(NONE,s.kind)'", RENAME_TYPE),
    ("regconfig", "'s.words'", "ALTER TEXT SEARCH CONFIGURATION s.words RENAME TO w"),
    ("regdictionary", "'s.plain'", "ALTER TEXT SEARCH DICTIONARY s.plain SET SCHEMA public"),
    ("regcollation", "'s.sorting'", "ALTER COLLATION s.sorting RENAME TO c"),
    ("regnamespace", "'s'", RENAME_SCHEMA),
    ("regrole", "'named_in_a_row'", RENAME_ROLE),
    ("regrole", "'named_in_a_row'", "DROP ROLE named_in_a_row"),
    ("aclitem[]", "'{named_in_a_row=r/postgres}'", RENAME_ROLE),
]
HARMLESS = [
    ("regclass", "'s.other'", RENAME),
    ("regclass", "'s.other'", "DROP TABLE s.named"),
    ("regclass", "'pg_class'", RENAME_SCHEMA),
    ("regclass", "4000000000", RENAME_SCHEMA),
    ("regclass", "'s.named'", "ALTER TABLE s.named RENAME id TO n"),
    ("regclass", "'s.named'", "ALTER TABLE s.named SET SCHEMA s"),
    ("regclass", "'s.named'", "ALTER TABLE s.named ALTER id TYPE bigint"),
    ("regproc", "'f'", RENAME_TYPE),
]
UNREAD = [
    ("oid", "'s.named'::regclass", RENAME),
    ("regconfig", "'s.words'", RENAME),
    ("regclass", "'s.named'", "CREATE TEMPORARY TABLE brief (); DROP TABLE brief"),
]


@pytest.fixture
def objects(db):
    db.execute(OBJECTS)
    yield
    db.execute("DROP ROLE named_in_a_row")


def text_changes(db, column, value, statement):
    with db.connection.transaction(force_rollback=True):
        db.execute(f"CREATE TABLE t (v {column}); INSERT INTO t VALUES ({value})")
        read = "SET LOCAL search_path = ''; SELECT t::text FROM public.t; RESET search_path"
        before = db.execute(read).set_result(1).fetchone()
        db.execute(statement)
        return db.execute(read).set_result(1).fetchone() != before


@pytest.mark.usefixtures("objects")
def test_a_statement_is_refused_if_and_only_if_it_changes_a_value(db, mock):
    stream = Stream.create(db, mock)
    for case in CHANGING + HARMLESS + UNREAD:
        refusal, scans = run(db, stream, *case)
        assert text_changes(db, *case) == (case in CHANGING), case
        assert (refusal is not None) == (case in CHANGING), case
        assert case not in UNREAD or scans == 0, case


@pytest.mark.usefixtures("objects")
@pytest.mark.parametrize(
    "coming",
    [
        "ALTER TABLE t ADD v regclass; INSERT INTO t (v) VALUES ('s.named')",
        "ALTER TABLE t ALTER id TYPE regclass; INSERT INTO t VALUES ('s.named')",
        "ALTER TYPE crate ADD ATTRIBUTE v regclass; INSERT INTO t VALUES (1, ROW('s.named'))",
    ],
)
def test_a_column_that_comes_later(db, mock, coming):
    db.execute("CREATE TYPE crate AS (); CREATE TABLE t (id oid, c crate)")
    stream = Stream.create(db, mock, "t")
    db.execute(coming)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="new values"):
        db.execute(RENAME)
    stream.remove("t")
    db.execute(RENAME)
    assert db.rows("TABLE ces.naming_column") == []


@pytest.mark.long
def test_a_restored_copy_announces_it_and_sends_the_new_name(new_db, mock, tmp_path):
    db, copy = new_db(), new_db(extension=False)
    db.execute("""
        CREATE TABLE named (); CREATE TABLE t (gone int, v regclass PRIMARY KEY);
        ALTER TABLE t DROP gone; INSERT INTO t VALUES ('named')""")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", snapshot=1)
    db.run("pg_dump", "-Fc", "-f", tmp_path / "dump")
    copy.run("pg_restore", "--exit-on-error", "-d", copy.name, tmp_path / "dump")
    restarted = Stream(copy, mock, mock.new_topic(), stream.group)
    copy.call("ces.restart_stream", stream.group, f"{mock.address}/{restarted.topic}")

    copy.execute("ALTER TABLE named RENAME TO renamed")
    retyped, rekeyed = announced(restarted)[:2]
    assert (retyped["changes_values"], rekeyed["operation"]) == (True, "CHANGE_KEY")
    rows = [event.current for event in restarted.events() if event.operation == "INS"]
    assert rows == [{"v": "public.renamed"}]
