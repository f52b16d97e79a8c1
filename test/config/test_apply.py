"""ces.apply() and ces.export()."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import read_events, wait_until
from harness.roles import new_owner

TABLES = """CREATE TABLE t (id int PRIMARY KEY, a text, secret text);
            CREATE TABLE "Odd.Name" (id int PRIMARY KEY, "Unit Price" int)"""
Refused = psycopg.errors.ObjectNotInPrerequisiteState


@pytest.fixture
def group(db, mock):
    """group(table, ..., setting=value) is a document of one group, whose topic is g."""
    db.execute(TABLES)
    mock.create_topic("g")

    def make(*tables, **settings):
        entry = {
            "stream_group_name": "g",
            "destination_type": "Kafka",
            "destination_location": f"{mock.address}/g",
            "tables": [{"object_name": t} if isinstance(t, str) else t for t in tables],
        }
        return {"stream_groups": [entry | settings]}

    return make


def instance(**settings):
    entry = {"source_schema": "public", "source_name": "t", "role_name": None}
    return {"capture_instances": [entry | settings]}


def table(**settings):
    return {"object_name": "t", **settings}


def summary(rows):
    return [(r["action"], r["kind"], r["name"], r["object_name"]) for r in rows]


def delivered(db, mock):
    assert db.call("ces.wait_for_delivery", "30 s")
    return mock.records("g")


def test_one_call_enables_and_creates_and_a_dry_run_only_says_so(db, mock, apply, group):
    document = group("t") | instance()
    foretold = apply(document, dry_run=1)
    assert db.rows("TABLE ces.feature") == []
    assert apply(document) == foretold
    assert summary(foretold) == [
        ("enable", "feature", "stream", None),
        ("enable", "feature", "cdc", None),
        ("create", "stream group", "g", None),
        ("create", "table", "g", "public.t"),
        ("create", "capture instance", "public_t", "public.t"),
    ]
    assert apply(document) == []
    assert db.call("ces.export") == group("public.t") | instance(capture_instance="public_t")

    db.execute("INSERT INTO t VALUES (1)")
    assert len(delivered(db, mock)) == 1

    # A list that is left out is left alone, but an empty one is matched.
    assert apply({}) == apply({"stream_groups": [], "keep_unlisted": True}) == []
    assert summary(apply({"stream_groups": []})) == [("remove", "stream group", "g", None)]
    assert db.rows("TABLE ces.gap") == []

    with pytest.raises(Refused, match='instance "public_t" without discarding its change rows'):
        apply({"capture_instances": []})
    with pytest.raises(Refused, match="cannot change its captured_column_list"):
        apply(instance(captured_column_list="id, a") | {"discard": ["other"]})
    (changed,) = apply(instance(role_name="postgres"))
    assert changed["settings"] == {"role_name": {"from": None, "to": "postgres"}}
    assert db.value("SELECT count(*) FROM cdc.public_t_ct") == 1

    (changed,) = apply(instance(captured_column_list="id, a") | {"discard": ["PUBLIC_T"]})
    assert changed["discards"] == "its change rows"
    assert summary(apply({"capture_instances": []}))[0][0] == "remove"
    assert db.value("SELECT relreplident FROM pg_class WHERE oid = 't'::regclass") == "d"


def test_a_backlog_keeps_its_settings_and_a_mirror_stays_one(db, mock, apply, group):
    db.execute("INSERT INTO t VALUES (1, 'a', 's')")
    apply(group(table(snapshot=True)))
    delivered(db, mock)
    apply(group(table(snapshot=True), paused=True))
    db.execute("INSERT INTO t VALUES (2, 'a', 's')")
    (changed,) = apply(group(table(excluded_columns="secret")))
    assert changed["settings"] == {"excluded_columns": {"from": None, "to": "secret"}}
    assert db.rows("SELECT paused, mirrored FROM ces.stream_groups, ces.stream_tables") == [
        (True, True)
    ]
    db.execute("INSERT INTO t VALUES (3, 'a', 's')")
    apply(group(table(excluded_columns="secret"), paused=False))
    delivered(db, mock)
    assert apply(group(table(excluded_columns="secret", snapshot=True))) == []
    assert len(apply(group(table(excluded_columns="secret", include_old_values=0)))) == 1

    # The copy had the column, so the rows are sent again, once.
    sent = [(e.current["id"], "secret" in e.current) for e in read_events(delivered(db, mock))]
    assert sent[:3] == [("1", True), ("2", True), ("3", False)]
    assert sent[3:] == [("1", False), ("2", False), ("3", False)]


def test_a_table_keeps_what_its_settings_do_not_say(db, mock, apply, group):
    db.call("ces.create_credential", "pepper", "Mask Secret", "first secret of some length")
    settings = {"column_masks": "a=hash:pepper", "excluded_columns": "secret"}
    apply(group(table(**settings), ddl_events=1))
    db.execute("INSERT INTO t VALUES (1, 'a', 's'); ALTER TABLE t DROP secret")
    db.call("ces.alter_credential", "pepper", secret="second secret of some length")
    assert apply(db.call("ces.export")) == []

    apply(group(table(column_masks="a=hash:pepper", row_filter="id > 0"), ddl_events=1))
    db.execute("ALTER TABLE t ADD secret text; INSERT INTO t VALUES (2, 'a', 's')")
    first, second = (e.current for e in read_events(delivered(db, mock)) if e.current)
    assert second == first | {"id": "2"}


def test_input_as_people_type_it(db, apply, group, mock):
    odd = {"object_name": 'public."Odd.Name"', "column_masks": '"Unit Price"=null'}
    options = {"max_message_size_kb": 512, "topic_options": "cleanup.policy=compact,delete"}
    apply(group(table(excluded_columns="a, secret", ddl_events=True), odd, **options))
    typed = {
        "Stream_Group_Name": "[G]",
        "@destination_type": "N'kafka'",
        "DESTINATION_LOCATION ": f" {mock.address}/g ",
        "max_message_size_kb": "512",
        "topic_options": {"cleanup.policy": "Compact,Delete"},
        "encoding": "json",
        "ddl_events": 0,
        "client_options": None,
        "tables": [
            {
                "object_name": "PUBLIC.T",
                "excluded_columns": ["SECRET", "[a]"],
                "ddl_events": "True",
            },
            {"object_name": "[odd.name]", "column_masks": {"unit price": None}, "key_columns": []},
        ],
    }
    assert apply({"STREAM_GROUPS": [typed]}) == []


def test_mistakes_are_named_with_their_place(db, apply, group):
    entry = group()["stream_groups"][0]
    first = "$.stream_groups[0]"
    for document, message, hint in [
        ([], "$: cannot take this array", "Give an object."),
        ({"groups": []}, '$: unknown key "groups"', '"stream_groups"'),
        ({"stream_groups": {}}, "$.stream_groups: cannot take this object", "array"),
        ({"stream_groups": [{}]}, f'{first}: key "stream_group_name" is missing', ""),
        ({"stream_groups": [entry, entry]}, '$.stream_groups[1]: stream group "g" is listed', ""),
        (group(encodng="JSON"), f'{first}: unknown key "encodng"', '"encoding"'),
        (group(encoding="XML"), f'{first}: "XML" is not a valid encoding', "Protobuf"),
        (group(Encoding="a", encoding="b"), f'{first}: key "encoding" is given twice', ""),
        (group(ddl_events=2), f"{first}.ddl_events: cannot take this number", "true or false"),
        (group(max_message_size_kb=1.5), f"{first}.max_message_size_kb: cannot take", "whole"),
        (group(password="hunter2"), f'{first}: unknown key "password"', ""),
        (group(table(exclude_columns="a")), f"{first}.tables[0]: unknown", '"excluded_columns"'),
        (group(table(included_columns=[])), f"{first}.tables[0]: included_columns is empty", ""),
        (group(table(excluded_columns=[1])), f"{first}.tables[0].excluded_columns: cannot", ""),
        (group(table(excluded_columns="b")), f"{first}.tables[0]: table public.t has no col", ""),
        (group("t", "gone"), f'{first}.tables[1]: table "gone" does not exist', ""),
        (group("t", "T"), f"{first}.tables[1]: table public.t is listed twice", ""),
        (instance(index_name="x"), "$.capture_instances[0]: table public.t has no index", ""),
    ]:
        with pytest.raises(psycopg.DatabaseError) as caught:
            apply(document, dry_run=1)
        assert caught.value.diag.message_primary.startswith(message)
        assert hint in caught.value.diag.message_hint
        assert "hunter2" not in str(caught.value)

    # This one is found only after both slots and the group have been made.
    with pytest.raises(psycopg.errors.InvalidName, match=r"\$.capture_instances\[0\]"):
        apply(group("t") | instance(role_name="pg_mine"))
    assert db.rows("SELECT FROM pg_replication_slots WHERE database = current_database()") == []
    assert db.call("ces.export") == {"stream_groups": [], "capture_instances": []}


def test_every_parameter_is_a_key_that_is_checked_and_exported(db, apply, group):
    def keys(function, argument):
        return set(db.value(f"SELECT ces_internal.{function}(%s)", argument))

    assert keys("keys_of", "stream group") - keys("parameters_of", "new_group") == {
        "tables",
        "paused",
    }
    apply(group())
    settings = db.value("""
        SELECT ces_internal.group_settings(jsonb_populate_record(g, (
            SELECT jsonb_object_agg(attname, CASE atttypid WHEN 'text[]'::regtype THEN '{a,b}'
                                                           ELSE '1' END)
            FROM pg_attribute
            WHERE attrelid = g.tableoid AND attnum > 0 AND attname <> 'group_id')))
        FROM ces.group_config AS g""")
    assert keys("keys_of", "stream group") - set(settings) == {"tables", "stream_group_name"}


def test_it_takes_the_rights_of_the_routines(db, apply, group):
    owner = new_owner(db)
    db.execute(f'ALTER TABLE "Odd.Name" OWNER TO {owner}')
    hidden = table(excluded_columns="secret")
    apply(group(hidden))
    db.execute(f"SET ROLE {owner}")
    assert apply(group(hidden | {"excluded_columns": "SECRET"})) == []
    for document in [
        group("t"),
        group(hidden | {"snapshot": True}),
        group(),
        group(hidden, encoding="Protobuf"),
        group(hidden, destination_location="127.0.0.1:1/mine"),
        instance(),
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            apply(document)
    assert len(apply(group(hidden, '"Odd.Name"', max_message_size_kb=512))) == 2

    db.execute("SET ROLE pg_monitor")
    for call in ["ces.apply('{}', 1)", "ces.export()", "ces.from_debezium('{}', 'b')"]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.execute(f"SELECT {call}")


@pytest.mark.long
def test_a_backlog_is_not_discarded_unasked(db, mock, apply, group):
    apply(group("t", paused=True))
    assert len(apply(group("t", encoding="Protobuf"))) == 1
    db.execute("INSERT INTO t VALUES (1)")
    for document in [{"stream_groups": []}, group("t")]:
        for dry_run in (0, 1):
            with pytest.raises(Refused, match="without discarding its undelivered changes"):
                apply(document, dry_run=dry_run)
    assert db.rows("TABLE ces.gap") == []

    (changed,) = apply(group("t", paused=False) | {"discard": ["g"]})
    assert changed["discards"] == "its undelivered changes"
    assert db.column("SELECT name FROM ces.gap") == ["g"]
    db.execute("INSERT INTO t VALUES (2)")
    assert [event.current["id"] for event in read_events(delivered(db, mock))] == ["2"]


def test_an_unfinished_snapshot_starts_over_and_is_not_discarded_unasked(db, mock, apply, group):
    db.execute("INSERT INTO t VALUES (1, 'a', 's')")
    apply(group(table(snapshot=1), paused=True))
    for document in [group(), {"stream_groups": []}]:
        with pytest.raises(Refused, match="without discarding its unfinished snapshot"):
            apply(document)
    apply(group(table(included_columns="id"), encoding="Debezium", paused=False))
    (record,) = delivered(db, mock)
    assert (json.loads(record.value)["op"], json.loads(record.value)["after"]) == ("r", {"id": 1})


def test_a_new_format_loses_no_event_of_an_open_transaction(db, mock, apply, group):
    apply(group("t"))
    with db.connect(autocommit=False) as session, ThreadPoolExecutor() as pool:
        for write in ["INSERT INTO t VALUES (1)", "SELECT ces.emit('g', 'e', '1')"]:
            session.execute(write)
            with pytest.raises(psycopg.errors.ActiveSqlTransaction, match="may have made events"):
                session.execute("SELECT ces.apply(%s)", [json.dumps(group("t", encoding="Binary"))])
            session.rollback()

        for index, write in enumerate(
            ["INSERT INTO t VALUES (1)", "SELECT ces.emit('g', 'e', '1')"]
        ):
            session.execute(write)
            applying = pool.submit(apply, group("t", first_segment_index=index))
            waiters = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            wait_until(lambda a=applying, w=waiters: a.done() or session.execute(w).fetchone()[0])
            session.commit()
            assert len(applying.result()) == 1
        assert [json.loads(r.value)["segmentindex"] for r in delivered(db, mock)] == [1, 0]

        session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
        apply(group("t", encoding="Binary"))
        with pytest.raises(psycopg.errors.SerializationFailure):
            session.execute("SELECT ces.emit('g', 'e', '1')")


def test_patterns_cover_later_tables_and_give_way_to_the_document(db, mock, apply, group):
    def members():
        return db.rows("SELECT table_name, pattern FROM ces.stream_tables ORDER BY 1")

    document = group({"object_name": "public.*", "excluded_columns": [r"/.*\.secret/"]})
    assert summary(apply(document))[2:] == [
        ("create", "pattern", "g", "public.*"),
        ("create", "table", "g", 'public."Odd.Name"'),
        ("create", "table", "g", "public.t"),
    ]
    db.execute("CREATE TABLE u (id int, secret int); INSERT INTO u VALUES (1, 2)")
    db.execute("CREATE UNLOGGED TABLE scratch (id int)")
    assert [event.current for event in read_events(delivered(db, mock))] == [{"id": "1"}]
    assert apply(document) == []
    assert db.call("ces.export")["stream_groups"] == document["stream_groups"]

    before = members()
    db.call("sys.sp_remove_object_from_event_stream_group", "g", '"Odd.Name"')
    db.call("sys.sp_add_object_to_event_stream_group", "g", "t")
    assert apply(db.call("ces.export")) == []
    assert summary(apply(document)) == [
        ("remove", "pattern", "g", 'public."Odd.Name"'),
        ("change", "table", "g", "public.t"),
        ("create", "table", "g", 'public."Odd.Name"'),
    ]
    assert members() == before

    document["stream_groups"][0]["first_segment_index"] = 0
    assert len(apply(document)) == 1
    db.execute("CREATE TABLE v (id int)")
    assert members() == [*before, ("v", "public.*")]


def test_an_export_holds_after_migrations_and_in_another_database(db, new_db, apply, group):
    parts = """CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
               CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (9);"""
    db.execute(parts)
    masked = table(column_masks="a=hash", excluded_columns="secret", row_filter="id > 0")
    named = {"object_name": "p", "allow_partition_switch": True}
    apply(group(masked, named, "public.p*", ddl_events=1) | instance(source_name='"Odd.Name"'))
    assert db.column("SELECT table_name FROM ces.stream_tables ORDER BY 1") == ["p", "t"]

    migration = 'ALTER TABLE t RENAME secret TO "Sec ret"; ALTER TABLE t RENAME TO u;'
    db.execute(migration)
    exported = db.call("ces.export")
    assert apply(exported) == []
    other = new_db()
    other.execute(f"{TABLES}; {parts} {migration}")
    other.call("ces.apply", json.dumps(exported))
    assert other.call("ces.export") == exported

    db.execute('DROP TABLE "Odd.Name"')
    assert apply(exported) == apply(db.call("ces.export")) == []


def test_a_group_changes_its_kind_of_destination(db, apply, group, mock, receiver, registry):
    avro = group("public.t", encoding="DebeziumAvro", schema_registry=registry.url)
    hook = group("public.t", destination_type="Webhook", destination_location=receiver.url)
    for document in [group("public.t", topic_options="partitions=2"), hook, avro, hook]:
        assert apply(document)
        assert db.call("ces.export")["stream_groups"] == document["stream_groups"]
    db.execute("INSERT INTO t VALUES (1)")
    assert delivered(db, mock) == []
    assert [event.key for event in receiver.events()] == [{"id": "1"}]
