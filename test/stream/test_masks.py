"""A masked column's values stay in, wherever they could show and whatever becomes of the column."""

import hashlib
import hmac
import json
import re

import pytest
from psycopg import errors

from harness import Stream
from harness.codecs import ENCODINGS, events_of
from harness.restored import restart, restore

SECRET = "Zq8 pepper"
HASH = re.compile("[0-9a-f]{64}")


def keyed(text):
    return hmac.new(SECRET.encode(), text.encode(), "sha256").hexdigest()


def create_secret(db):
    db.call("ces.create_credential", "pepper", "Mask Secret", SECRET)


def rows(stream):
    return [event.current for event in stream.events() if event.operation != "DDL"]


def shown_masks(stream):
    query = "SELECT column_masks FROM ces.stream_tables WHERE stream_group_name = %s"
    return stream.db.value(query, stream.group)


def test_every_encoding_masks_rows_keys_and_snapshots(db, mock):
    db.execute("""
        CREATE TYPE ward AS ENUM ('SECRET ward');
        CREATE TABLE t (id bigint PRIMARY KEY DEFAULT 987654321, phone int NOT NULL,
                        name text DEFAULT 'SECRET default', note varchar(30), ward ward,
                        wards ward[], shout text GENERATED ALWAYS AS (upper(name)) STORED);
        INSERT INTO t VALUES (987654321, 987654321, 'SECRET', 'é😀 SECRET', 'SECRET ward',
                              '{SECRET ward}')""")
    streams = [Stream.create(db, mock, encoding=name) for name in ENCODINGS]
    debezium = Stream.create(db, mock, encoding="Debezium", include_schemas=1)
    create_secret(db)
    masks = "id=hash:pepper, phone=null, name=redact:3, note=truncate:2, ward=null, wards=hash"
    for stream in [*streams, debezium]:
        stream.add("t", column_masks=masks, snapshot=1)
    debezium.wait_for_delivery()
    db.execute("UPDATE t SET name = NULL; DELETE FROM t")

    for stream in streams:
        snapshot, update, delete = events_of(stream)
        assert snapshot.current == update.old == update.current == delete.old
        assert HASH.fullmatch(snapshot.current.pop("wards"))
        assert snapshot.current == {
            **{"id": keyed("987654321"), "name": "***", "note": "é😀"},
            **dict.fromkeys(["phone", "ward", "shout"]),
        }
        assert json.loads(stream.records()[0].key) == ["public", "t", keyed("987654321")]

    first = debezium.records()[0]
    assert json.loads(first.key)["payload"] == {"id": keyed("987654321")}
    fields = json.loads(first.value)["schema"]["fields"][0]["fields"]
    assert [(field["type"], field["optional"]) for field in fields[:2]] == [
        ("string", False),
        ("int32", True),
    ]
    for stream in [*streams, debezium]:
        for record in stream.records():
            assert not re.search(b"SECRET|987654321", record.key + (record.value or b""))


def test_hashes_join_across_tables_types_and_groups_but_not_databases(new_db, mock):
    hashes = []
    for db in (new_db(), new_db()):
        db.execute("CREATE TABLE a (v int); CREATE TABLE b (v char(5))")
        one, other = Stream.create(db, mock), Stream.create(db, mock)
        one.add("a", column_masks="v=hash")
        other.add("b", column_masks="v=hash")
        db.execute("INSERT INTO a VALUES (42), (43), (NULL); INSERT INTO b VALUES ('42')")
        first, second, null = (row["v"] for row in rows(one))
        assert rows(other) == [{"v": first}]
        assert (HASH.fullmatch(first) is not None, second != first, null) == (True, True, None)
        hashes.append(first)
    assert len({*hashes, hashlib.sha256(b"42").hexdigest()}) == 3


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1", "SQL_ASCII"])
def test_truncation_counts_characters_of_any_type(new_db, mock, encoding):
    db = new_db(encoding=encoding)
    db.execute("CREATE TABLE t (word text, day date, list int[], bytes bytea, nothing text)")
    stream = Stream.create(db, mock)
    masks = "word=truncate:2, day=truncate:4, list=truncate:2, bytes=truncate:1, nothing=truncate:0"
    stream.add("t", column_masks=masks)
    db.execute("INSERT INTO t VALUES ('ééé', '1990-05-17', '{1,2}', 'ab', 'x')")
    assert rows(stream) == [
        {"word": "éé", "day": "1990", "list": "{1", "bytes": "\\x61", "nothing": ""}
    ]


def test_only_a_change_that_shows_through_the_mask_counts(db, mock):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, a text, b text, c text, d text);
        INSERT INTO t VALUES (1, 'x1', 'x1', 'x1', 'x1')""")
    stream = Stream.create(db, mock)
    create_secret(db)
    masks = "a=null, b=redact:1, c=truncate:1, d=hash:pepper"
    stream.add("t", include_all_columns=0, column_masks=masks, row_filter="a LIKE 'x%'")
    db.execute("UPDATE t SET a = 'x2', b = NULL, c = 'x2', d = 'x2'")
    assert [event.change for event in stream.events()] == [
        ("UPD", {"id": "1", "d": keyed("x1")}, {"id": "1", "d": keyed("x2")})
    ]


def test_a_key_that_would_collide_is_no_key_and_a_partition_key_is_masked(db, mock):
    db.execute("CREATE TABLE t (id text PRIMARY KEY)")
    by_key = Stream.create(db, mock)
    by_column = Stream.create(
        db, mock, partition_key_scheme="Column", partition_key_column_name="id"
    )
    notices = []
    db.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    by_key.add("t", column_masks="id=truncate:2")
    assert "table public.t will be streamed as if it had no primary key" in notices
    by_column.add("t", column_masks="id=truncate:2")
    db.execute("INSERT INTO t VALUES ('abc')")
    assert [record.key for record in by_key.records()] == [b'["public","t"]']
    assert [record.key for record in by_column.records()] == [b"ab"]
    with pytest.raises(errors.InvalidParameterValue, match="must be exact"):
        db.call("ces.snapshot", by_key.group, "t", exact=0)


def test_a_mask_follows_its_column_and_stays_with_its_names(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a text, b text, successor text)")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", column_masks="a=redact:1, b=truncate:1")
    db.execute("""
        ALTER TABLE t RENAME a TO retired; ALTER TABLE t RENAME successor TO a;
        ALTER TABLE t ALTER retired TYPE int USING 0;
        ALTER TABLE t ADD shout text GENERATED ALWAYS AS (upper(b)) STORED;
        ALTER TABLE t ALTER shout DROP EXPRESSION;
        INSERT INTO t VALUES (1, 7, 'xyz', 'xyz', 'xyz');
        ALTER TABLE t DROP retired; ALTER TABLE t RENAME b TO retired; ALTER TABLE t ADD b text;
        INSERT INTO t VALUES (2, 'xyz', 'xyz', 'xyz', 'xyz')""")
    assert rows(stream) == [
        {"id": "1", "retired": "*", "b": "x", "a": "*", "shout": None},
        {"id": "2", "retired": None, "a": "*", "shout": None, "b": "x"},
    ]
    assert stream.events()[1].content["mask"] == "redact"
    assert shown_masks(stream) == "retired=null, a=redact:1, shout=null, b=truncate:1"


def test_an_added_column_is_announced_without_the_value_that_its_mask_hides(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a text); INSERT INTO t VALUES (1, 'SECRET')")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", column_masks="a=hash")
    db.execute("""
        ALTER TABLE t ADD shout text GENERATED ALWAYS AS (upper(a)) STORED;
        ALTER TABLE t RENAME a TO b; ALTER TABLE t ADD a text DEFAULT 'SECRET' """)
    assert [event.content["mask"] for event in stream.events()] == ["null", "hash", "hash"]
    assert not any(b"SECRET" in record.value for record in stream.records())


def test_a_new_type_is_judged_by_what_the_mask_shows(db, mock):
    db.execute("CREATE TABLE t (a numeric, b numeric); INSERT INTO t VALUES (1.5, 1.5)")
    guarded, told = Stream.create(db, mock), Stream.create(db, mock, ddl_events=1)
    guarded.add("t", column_masks="a=hash, b=redact:1")
    told.add("t", column_masks="a=hash, b=redact:1")
    db.execute("ALTER TABLE t ALTER b TYPE int")
    with pytest.raises(errors.Error, match="compute new values"):
        db.execute("ALTER TABLE t ALTER a TYPE numeric(9,2)")
    guarded.remove("t")
    db.execute("ALTER TABLE t ALTER a TYPE numeric(9,2)")
    assert [(e.content["new_type"], e.content["changes_values"]) for e in told.events()] == [
        ("text", True)
    ]


@pytest.mark.long
def test_a_refused_event_is_masked_in_errors_and_once_set_aside(db, mock):
    db.execute("CREATE TABLE t (id text PRIMARY KEY, bulk text)")
    stream = Stream.create(db, mock, encoding="Debezium", max_message_size_kb=128)
    create_secret(db)
    stream.add("t", column_masks="id=hash:pepper")
    db.execute("INSERT INTO t VALUES ('SECRET', repeat('x', 200000))")
    status = stream.wait_for_state("stopped")
    db.call("ces.set_aside_event", stream.group)
    stream.wait_for_delivery()
    kept = str(db.dicts("SELECT key, value FROM ces.set_aside_record"))
    assert keyed("SECRET") in kept
    assert "SECRET" not in f"{kept} {status} {stream.errors()}"


def test_a_rename_that_masks_a_key_is_a_change_of_key(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, legacy int)")
    Stream.create(db, mock).add("t", column_masks="legacy=hash")
    db.execute("ALTER TABLE t DROP legacy")
    with pytest.raises(errors.Error, match="change the record keys"):
        db.execute("ALTER TABLE t RENAME id TO legacy")


def test_partitions_and_children_keep_all_masks(db, mock):
    db.execute("""
        CREATE TABLE p (k int, a text, b text) PARTITION BY LIST (k);
        CREATE TABLE p1 (b text, a text, k int);
        ALTER TABLE p ATTACH PARTITION p1 FOR VALUES IN (1);
        CREATE TABLE t (a text); CREATE TABLE kid (extra int) INHERITS (t)""")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("p1", column_masks="b=redact:2")
    stream.add("p", column_masks="a=redact:1, k=null")
    stream.add("t", column_masks="a=redact:3")
    db.execute("""
        INSERT INTO p VALUES (1, 'x', 'x'); INSERT INTO kid VALUES ('x');
        CREATE TABLE p2 AS SELECT 987654321 AS k, 'x' AS a, 'x' AS b;
        ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (987654321)""")
    assert rows(stream) == [{"k": None, "a": "*", "b": "**"}, {"a": "***"}]
    assert stream.events()[-1].content["operation"] == "ATTACH_PARTITION"
    assert b"987654321" not in stream.records()[-1].value


def test_masks_are_read_as_people_type_them(db, mock):
    db.execute('CREATE TABLE t (a text, "B, =""c" text, "d]" text)')
    stream = Stream.create(db, mock)
    create_secret(db)
    db.call("ces.create_credential", "login", "user", "password")
    for masks, message in {
        "": "malformed",
        "a": "malformed",
        "a=hash b=null": "malformed",
        "z=hash": 'no column "z"',
        "a=hash, A=null": "more than one mask",
        "a=blur": "not valid",
        "a=redact": "not valid",
        "a=truncate:-1": "not valid",
        "a=redact:1001": "more than 1000",
        "a=hash:login": "no credential of kind",
        "a=digest:CRC:pepper": "unknown algorithm",
    }.items():
        with pytest.raises(errors.Error, match=message):
            stream.add("t", column_masks=masks)
    with pytest.raises(errors.InvalidParameterValue, match="cannot log in"):
        Stream.create(db, mock, destination_credential="pepper")

    stream.add("t", column_masks=' A = Redact : 03,"B, =""c"=NULL ,\n[d]]]=digest:sha1:PEPPER ')
    canonical = 'a=redact:3, "B, =""c"=null, "d]"=digest:SHA-1:pepper'
    assert shown_masks(stream) == canonical
    stream.remove("t")
    stream.add("t", column_masks=canonical)
    db.execute("INSERT INTO t VALUES ('x', 'x', 'x')")
    digest = hashlib.new("sha1", f"{SECRET}x".encode()).hexdigest()
    assert rows(stream) == [{"a": "***", 'B, ="c': None, "d]": digest}]


@pytest.mark.long
def test_a_restore_keeps_masks_and_asks_for_their_secrets(db, new_db, mock, tmp_path):
    db.execute("CREATE TABLE t (gone int, a text, b text, c text); ALTER TABLE t DROP gone")
    stream = Stream.create(db, mock)
    create_secret(db)
    stream.add("t", column_masks="a=hash:pepper, b=hash", key_columns="a")
    db.execute("INSERT INTO t VALUES ('x', 'x', 'x')")
    (before,) = rows(stream)
    assert SECRET not in db.run("pg_dump")

    copy = new_db(extension=False)
    restored = restore(stream, copy, tmp_path)
    with pytest.raises(errors.Error, match="without its secret"):
        restart(restored)
    copy.call("ces.alter_credential", "pepper", secret=SECRET)
    notices = []
    copy.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    restart(restored)
    assert any("hashes of table public.t differ" in notice for notice in notices)

    copy.execute("INSERT INTO t VALUES ('x', 'x', 'x')")
    (event,) = restored.events()
    assert event.key == {"a": before["a"]}
    assert event.current["c"] == "x"
    assert HASH.fullmatch(event.current["b"])
    assert event.current["b"] != before["b"]


@pytest.mark.long
def test_a_backlog_keeps_its_hashes_through_maintenance_and_a_new_secret(db, mock):
    db.execute("CREATE TABLE t (a text, b text)")
    stream = Stream.create(db, mock)
    create_secret(db)
    stream.add("t", column_masks="a=hash:pepper, b=hash")
    db.cluster.allow_plugins("ces")
    db.call("pg_create_logical_replication_slot", f"own_{db.name}", "ces")
    db.execute("INSERT INTO t VALUES ('SECRET', 'SECRET')")
    stream.wait_for_delivery()
    db.call("ces.pause_stream_group", stream.group)
    db.execute("INSERT INTO t VALUES ('SECRET', 'SECRET')")
    db.call("ces.alter_credential", "pepper", secret="another")
    db.execute("VACUUM FULL ces.credential_key")
    db.call("ces.resume_stream_group", stream.group)
    first, second = rows(stream)
    assert first == second

    query = "SELECT data FROM pg_logical_slot_get_changes(%s, NULL, NULL)"
    values = db.column(query, f"own_{db.name}")
    db.call("pg_drop_replication_slot", f"own_{db.name}")
    assert [first["a"] in value and first["b"] in value for value in values] == [True, True]
    assert "SECRET" not in "".join(values)


@pytest.mark.long
def test_changes_while_ces_is_not_loaded(new_cluster, mock, tmp_path):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int, secret text)")
    stream = Stream.create(db, mock)
    stream.add("t", column_masks="secret=redact:1", key_columns="id")
    db.execute("ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'")
    cluster.restart()
    db.execute("""
        ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME secret TO v;
        ALTER TABLE t ADD shout text GENERATED ALWAYS AS (upper(v)) STORED;
        INSERT INTO t VALUES (1, 'x')""")
    db.execute("ALTER SYSTEM RESET shared_preload_libraries")
    cluster.restart()
    (event,) = stream.events()
    assert (event.key, event.current) == ({"n": "1"}, {"n": "1", "v": "*", "shout": None})

    restored = restore(stream, cluster.create_database(extension=False), tmp_path)
    with pytest.raises(errors.UndefinedColumn, match="changed while ces could not see"):
        restart(restored)


@pytest.mark.long
def test_values_that_the_key_identity_does_not_log_are_masked(db, mock):
    db.execute("""
        CREATE TABLE t (id text PRIMARY KEY, a text, b text, n int);
        ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
        INSERT INTO t VALUES ('k', repeat('SECRET', 2000), repeat('SECRET', 2000))""")
    stream = Stream.create(db, mock)
    create_secret(db)
    masks = "id=hash:pepper, a=hash:pepper, b=truncate:1"
    stream.add("t", replica_identity="key", column_masks=masks)
    db.execute("UPDATE t SET n = 1")
    stream.wait_for_delivery()
    db.execute("DELETE FROM t")
    update, delete = stream.events()
    assert update.current == {"id": keyed("k"), "a": keyed("SECRET" * 2000), "b": "S", "n": "1"}
    assert delete.key == {"id": keyed("k")}
    assert b"SECRET" not in delete.records[0].value
