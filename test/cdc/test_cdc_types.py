"""A change table keeps its old values, and never stands in the way of the user's types."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import wait_until
from harness.capture import Capture

MOOD = "CREATE TYPE s.mood AS ENUM ('calm', 'sad');"
PAIR = f"{MOOD} CREATE TYPE s.pair AS (m s.mood, d date);"
SPAN = "CREATE TYPE s.span AS RANGE (subtype = int);"

# The statements that make a type, the column's type, and a value.
KINDS = {
    "enum": (MOOD, "s.mood", "sad"),
    "enums": (MOOD, "s.mood[]", "{sad,NULL}"),
    "domain": (f"{MOOD} CREATE DOMAIN s.feeling AS s.mood;", "s.feeling", "sad"),
    "domains": ("CREATE DOMAIN s.code AS int CHECK (VALUE > 0);", "s.code[]", "{1,2}"),
    "composite": (PAIR, "s.pair", "(sad,2020-01-02)"),
    "empty composite": (PAIR, "s.pair", "(,)"),
    "composites": (PAIR, "s.pair[]", '{"(sad,2020-01-02)"}'),
    "range": (SPAN, "s.span", "[1,5)"),
    "multirange": (SPAN, "s.span_multirange", "{[1,5)}"),
    "row": ("CREATE TABLE s.r (a int, b text);", "s.r", "(1,x)"),
    "extension": ("CREATE EXTENSION hstore SCHEMA s;", "s.hstore", '"a"=>"1"'),
    "collation": ('CREATE COLLATION s.mine FROM "C";', "text COLLATE s.mine", "a"),
}


def start(db, definitions, column_type):
    db.execute(f"""
        CREATE SCHEMA s; {definitions}
        CREATE TABLE t (id int PRIMARY KEY, v {column_type}, n int)""")
    return Capture.create(db, "t")


def write_history(db, capture, value):
    """Puts the value into the change table and into the backlog, and leaves the source empty."""
    db.execute("INSERT INTO t VALUES (1, %s, 0)", value)
    capture.scan()
    db.call("sys.sp_cdc_stop_job")
    db.execute("DELETE FROM t")


def history(capture):
    """The values of v, as texts."""
    capture.scan()
    assert capture.db.rows("TABLE sys.dm_cdc_errors") == capture.db.rows("TABLE ces.gap") == []
    return capture.db.column(f"SELECT v::text FROM {all_changes(capture)}")


def all_changes(capture):
    bounds = "sys.fn_cdc_get_min_lsn('public_t'), sys.fn_cdc_get_max_lsn()"
    return f"{capture.function('all')}({bounds}, 'all')"


def result_type(capture):
    return capture.db.value(f"SELECT pg_typeof(v)::text FROM {all_changes(capture)} LIMIT 1")


def replace_mood(labels, suffix=""):
    return f"""
        ALTER TYPE s.mood RENAME TO old; CREATE TYPE s.mood AS ENUM ({labels});
        ALTER TABLE t ALTER v TYPE s.mood{suffix} USING v::text::s.mood{suffix}; DROP TYPE s.old"""


def test_every_kind_of_type_can_be_dropped(db):
    db.execute("CREATE SCHEMA s; CREATE TABLE t (id int PRIMARY KEY)")
    statements = (part for made, _, _ in KINDS.values() for part in made.split(";"))
    db.execute(";".join(dict.fromkeys(part.strip() for part in statements)))
    for name, (_, column_type, _) in KINDS.items():
        db.execute(f'ALTER TABLE t ADD "{name}" {column_type}')
    capture = Capture.create(db, "t")
    values = tuple(value for _, _, value in KINDS.values())
    db.execute(f"INSERT INTO t VALUES (1{', %s' * len(values)})", *values)
    capture.scan()
    db.call("sys.sp_cdc_stop_job")
    db.execute("DELETE FROM t; SET DateStyle = German; DROP SCHEMA s CASCADE; RESET DateStyle")
    db.execute("INSERT INTO t VALUES (2)")
    nulls = (None,) * len(values)
    assert capture.values() == [(1, *values), (1, *values), (2, *nulls)]
    assert [row[2:] for row in capture.net_changes()] == [(2, *nulls)]
    assert db.rows("TABLE sys.dm_cdc_errors") == []


@pytest.mark.parametrize(
    ("kind", "statements"),
    [
        ("enum", "ALTER TABLE t DROP v; DROP TYPE s.mood"),
        ("enums", "DROP TABLE t; DROP TYPE IF EXISTS s.other, s.mood"),
        ("composite", "ALTER TABLE t DROP v; ALTER TYPE s.pair DROP ATTRIBUTE d"),
        ("enum", "ALTER TYPE s.mood RENAME VALUE 'sad' TO 'blue'"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("enum", "DROP TYPE s.mood CASCADE"),
                ("enums", "ALTER TYPE s.mood RENAME VALUE 'sad' TO 'blue'"),
                ("composites", "ALTER TYPE s.mood RENAME VALUE 'sad' TO 'blue'"),
                ("domain", "ALTER TABLE t DROP v; DROP DOMAIN s.feeling; DROP TYPE s.mood"),
                ("domains", "ALTER TABLE t DROP v; DROP DOMAIN s.code"),
                ("domains", "ALTER TABLE t DROP v; ALTER DOMAIN s.code ADD CHECK (VALUE > 5)"),
                ("composite", "DROP TYPE s.mood CASCADE"),
                ("composite", "ALTER TYPE s.pair DROP ATTRIBUTE d"),
                ("composites", "DROP TABLE t; ALTER TYPE s.pair ALTER ATTRIBUTE d TYPE text"),
                ("multirange", "ALTER TABLE t DROP v; DROP TYPE s.span"),
                ("row", "ALTER TABLE t DROP v; DROP TABLE s.r"),
                ("extension", "ALTER TABLE t DROP v; DROP EXTENSION hstore"),
                ("extension", "DROP EXTENSION hstore CASCADE"),
            ]
        ),
    ],
)
def test_old_values_outlast_their_type(db, kind, statements):
    definitions, column_type, value = KINDS[kind]
    capture = start(db, definitions, column_type)
    write_history(db, capture, value)
    db.execute(statements)
    assert history(capture) == [value] * 2


def test_drop_owned(db):
    owner = f"{db.name}_types"
    made = f"{MOOD} CREATE ROLE {owner}; ALTER TYPE s.mood OWNER TO {owner};"
    capture = start(db, made, "s.mood")
    write_history(db, capture, "sad")
    db.execute(f"ALTER TABLE t DROP v; SET ROLE {owner}; DROP OWNED BY {owner}; RESET ROLE")
    assert history(capture) == ["sad"] * 2


@pytest.mark.parametrize(("suffix", "spell"), [("", "{}"), ("[]", "{{{}}}")])
def test_a_label_is_removed_in_one_transaction(db, suffix, spell):
    calm, sad, glad = map(spell.format, ["calm", "sad", "glad"])
    capture = start(db, MOOD, f"s.mood{suffix}")
    db.execute(f"INSERT INTO t VALUES (1, '{sad}')")
    db.execute(f"""
        UPDATE t SET v = '{calm}'; {replace_mood("'calm', 'glad'", suffix)};
        UPDATE t SET v = '{glad}'""")
    db.execute("ALTER TABLE t ALTER n TYPE bigint; DELETE FROM t")
    assert history(capture) == [sad, calm, glad, glad]


def test_the_result_keeps_its_type_while_the_old_values_allow(db):
    capture = start(db, MOOD, "s.mood")
    write_history(db, capture, "sad")
    more = replace_mood("'glad', 'sad', 'calm'")
    db.execute(f"INSERT INTO t VALUES (2, 'sad'); {more}")
    db.execute(replace_mood("'sad', 'calm'"))
    db.execute("ALTER TYPE s.mood RENAME VALUE 'calm' TO 'still'; ALTER TABLE t DROP v")
    assert history(capture) == ["sad"] * 3
    assert result_type(capture) == "s.mood"


def test_a_row_kept_beside_the_change_table_has_its_label_too(db):
    capture = start(db, MOOD, "s.mood")
    db.execute(f"CREATE INDEX ON {capture.table} ((1 / n))")
    write_history(db, capture, "sad")
    db.execute("ALTER TYPE s.mood RENAME VALUE 'sad' TO 'blue'")
    db.execute("INSERT INTO t VALUES (2, 'blue', 0); DROP TYPE s.mood CASCADE")
    assert capture.values() == [(1, "sad", 0), (1, "sad", 0), (2, "blue", 0)]


def test_a_drop_that_must_fail_rewrites_nothing(db):
    start(db, MOOD, "s.mood")
    stranger = f"{db.name}_stranger"
    db.execute(f"CREATE ROLE {stranger}; GRANT USAGE ON SCHEMA s TO {stranger}")
    notices = []
    db.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    with pytest.raises(errors.DependentObjectsStillExist):
        db.execute("DROP TYPE s.mood")
    for statement in "DROP TYPE s.mood CASCADE", "DROP OWNED BY postgres CASCADE":
        with pytest.raises(errors.InsufficientPrivilege):
            db.execute(f"SET ROLE {stranger}; {statement}")
    assert notices == []
    db.execute("DROP TYPE s.mood CASCADE")
    assert notices[0] == 'capture instance "public_t" now returns [v] as text'


@pytest.mark.parametrize(
    ("old", "value", "new", "later", "stored"),
    [
        ("numeric(8,4)", "1.2345", "numeric(10,2)", "123456.78", "numeric"),
        ("text", "gone", "s.mood", "calm", "text"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("numeric", "1.5", "int", "2", "numeric"),
                ("float8", "0.123456789012", "real", "0.5", "double precision"),
                ("timestamp", "2020-01-02 03:04:05", "time", "06:07:08", "text"),
                ("interval", "00:00:01.5", "interval(0)", "00:00:02", "interval"),
                ("numeric[]", "{1.25}", "numeric(3,1)[]", "{1.5}", "numeric[]"),
                ("json", '{"a":1,"a":2}', "jsonb", '{"b": 1}', "json"),
                ("int", "5", "boolean", "true", "text"),
                ("text", "ab  ", "varchar(2)", "cd", "text"),
            ]
        ),
    ],
)
def test_a_cast_alters_no_old_value(db, old, value, new, later, stored):
    capture = start(db, MOOD, old)
    write_history(db, capture, value)
    with db.connect(autocommit=False) as session:
        session.execute(f"ALTER TABLE t ALTER v TYPE {new} USING v::{new}")
    db.execute("INSERT INTO t VALUES (2, %s)", later)
    db.execute("ALTER TABLE t ADD w int")
    assert history(capture) == [value, value, later]
    assert result_type(capture) == stored


def test_an_old_snapshot_hides_no_old_value(db):
    capture = start(db, "", "numeric")
    with db.connect(autocommit=False) as session:
        session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
        db.execute("INSERT INTO t VALUES (1, 1.5); DELETE FROM t")
        session.execute("ALTER TABLE t ALTER v TYPE int")
    assert history(capture) == ["1.5"] * 2


def test_a_tables_owner_cannot_run_a_stopped_capture(db):
    capture = start(db, MOOD, "s.mood")
    owner = f"{db.name}_table"
    db.execute(f"""
        CREATE ROLE {owner}; ALTER TABLE t OWNER TO {owner};
        ALTER SCHEMA s OWNER TO {owner}; ALTER TYPE s.mood OWNER TO {owner}""")
    write_history(db, capture, "calm")
    db.execute(f"SET ROLE {owner}")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="cannot check"):
        db.execute("ALTER TABLE t ALTER n TYPE smallint")
    db.execute(replace_mood("'calm'"))
    db.execute("RESET ROLE")
    assert db.value(f"SELECT count(*) FROM {capture.table}") == 1
    assert history(capture) == ["calm"] * 2


def test_a_kept_row_is_cast_as_the_others_are(db):
    capture = start(db, "", "timestamp")
    db.execute(f"CREATE INDEX ON {capture.table} ((1 / n))")
    db.execute("INSERT INTO t SELECT n, '2020-01-02 12:00', n FROM generate_series(0, 1) AS n")
    db.execute("DELETE FROM t")
    db.execute("SET TimeZone = 'Asia/Tokyo'; ALTER TABLE t ALTER v TYPE timestamptz")
    assert [str(v) for _, v, _ in capture.values()] == ["2020-01-02 12:00:00+09:00"] * 4


def test_a_kept_row_outlasts_a_new_attribute(db):
    capture = start(db, PAIR, "s.pair")
    db.execute(f"CREATE INDEX ON {capture.table} ((1 / n))")
    db.execute("ALTER TYPE s.pair ADD ATTRIBUTE x int")
    write_history(db, capture, "(sad,2020-01-02,1)")
    db.execute("ALTER TYPE s.pair ADD ATTRIBUTE y int")
    assert [v for _, v, _ in capture.values()] == ["(sad,2020-01-02,1)"] * 2


def test_a_column_that_has_become_text_refuses_no_later_type(db):
    capture = start(db, MOOD, "s.mood")
    db.execute("INSERT INTO t VALUES (1, 'calm'); DELETE FROM t")
    db.execute(replace_mood("'sad'"))
    db.execute("INSERT INTO t VALUES (2, 'sad'); ALTER TABLE t ALTER v TYPE varchar(9)")
    db.execute("ALTER TABLE t ALTER v TYPE varchar(3)")
    assert history(capture) == ["calm", "calm", "sad"]


@pytest.mark.long
def test_labels_come_and_go_under_writes_and_through_a_restore(db, new_db, tmp_path):
    capture = start(db, "CREATE TYPE s.mood AS ENUM ('calm', 'm0');", "s.mood")
    write = """
        LOCK TABLE t IN ROW EXCLUSIVE MODE;
        WITH w AS (INSERT INTO t SELECT {}, max(v) FROM unnest(enum_range(NULL::s.mood)) AS v
                   RETURNING id, v::text)
        INSERT INTO written TABLE w"""
    db.execute("CREATE TABLE written (id int, v text)")

    def keep_writing():
        with db.connect() as session:
            for key in range(600):
                session.execute(write.format(key), prepare=False)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        for turn in range(1, 6):
            wait_until(lambda t=turn: db.value("SELECT count(*) FROM written") >= 50 * t)
            db.execute(f"""
                LOCK TABLE t; UPDATE t SET v = 'calm'; {replace_mood(f"'calm', 'm{turn}'")}""")
        writer.result()

    written, last = db.rows("TABLE written ORDER BY id"), capture.scan()
    assert len({v for _, v in written}) > 1
    db.run("pg_dump", "--file", tmp_path / "dump")
    copy = new_db(extension=False)
    copy.run("psql", "--set=ON_ERROR_STOP=1", "--file", tmp_path / "dump")
    for reader in capture, Capture(copy, capture.name):
        assert [row[2:4] for row in reader.changes(to=last) if row[0] == 2] == written
    copy.call("ces.restart_capture")
    copy.execute("INSERT INTO t VALUES (-1, 'm5')")
    assert Capture(copy, capture.name).values() == [(-1, "m5", None)]
