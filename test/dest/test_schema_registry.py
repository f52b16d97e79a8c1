"""A group and its schema registry: logins, outages, refusals and loss."""

import base64
import ssl
import time

import psycopg
import pytest

from harness import Stream, wait_until
from harness.certificates import Authority
from harness.registry import Registry, schema_id
from harness.roles import new_owner


@pytest.fixture
def table(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a text)")


def ids(registry, group):
    return [key["id"] for key, _ in registry.reader.pairs(group.records())]


def check(group):
    steps = group.db.dicts("SELECT * FROM ces.check_destination(%s, '3 s')", group.group)
    return next(step for step in steps if step["step"] == "schema registry")


def wait_for_error(group, state, words):
    def has_it():
        status = group.status()
        return status["state"] == state and words in (status["last_error"] or "")

    wait_until(has_it, what=f"{state} with {words}")


def rewinds(db, position):
    return db.cluster.log(position).count("starting logical decoding")


def test_arguments(db, mock, registry):
    db.call("ces.create_credential", "basic", "user", "password")
    db.call("ces.create_credential", "token", "Bearer Token", "abc", tls=0)
    for options, words in [
        ({"schema_registry": None}, "needs a schema_registry"),
        ({"encoding": "JSON"}, "only for the DebeziumAvro encoding"),
        ({"schema_registry": "http://me:hunter2@127.0.0.1"}, "cannot hold a user name"),
        ({"schema_registry": "ftp://127.0.0.1"}, "malformed"),
        ({"schema_registry": "127.0.0.1:8081"}, "malformed"),
        ({"schema_registry": "http://127.0.0.1/?a=b"}, "cannot have a query"),
        ({"schema_registry": "http://127.0.0.1:70000"}, "invalid port"),
        ({"schema_registry_credential": "basic"}, "is for TLS"),
        ({"schema_registry_credential": "nobody"}, "does not exist"),
        ({"destination_credential": "token"}, "cannot log in"),
        ({"format_options": "value.subject.name.strategy=x"}, "TopicNameStrategy"),
    ]:
        with pytest.raises(psycopg.Error, match=words) as error:
            Stream.create(db, mock, **registry.options() | options)
        assert "hunter2" not in error.value.diag.message_primary

    pasted = {
        "schema_registry": f" '{registry.url.upper()}/' ",
        "schema_registry_credential": "TOKEN",
    }
    group = Stream.create(db, mock, **registry.options() | pasted)
    shown = "SELECT schema_registry, schema_registry_credential FROM ces.stream_groups"
    assert db.rows(shown) == [(registry.url, "token")]
    with pytest.raises(psycopg.Error, match="uses it"):
        db.call("ces.drop_credential", "token")
    with pytest.raises(psycopg.Error, match="is for TLS"):
        db.call("ces.alter_credential", "token", tls=1)

    with db.connect(new_owner(db, "LOGIN")) as owner:
        alter = "SELECT ces.alter_stream_group(%s, {} => %s)"
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="a schema registry"):
            owner.execute(alter.format("schema_registry"), [group.group, f"{registry.url}/x"])
        owner.execute(alter.format("schema_registry_credential"), [group.group, ""])
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="to use credential"):
            owner.execute(alter.format("schema_registry_credential"), [group.group, "token"])
    assert db.rows(shown) == [(registry.url, None)]


def test_an_outage_holds_up_only_its_group(db, mock, registry, table):
    registry.is_down = True
    group = Stream.create(db, mock, "t", **registry.options())
    other = Stream.create(db, mock, "t")
    db.execute("INSERT INTO t VALUES (1)")
    wait_for_error(group, "retrying", "the schema registry is not answering")
    assert check(group)["error_number"] == 23679

    db.execute("INSERT INTO t VALUES (2)")
    wait_until(lambda: mock.count(other.topic) == 2)
    assert mock.count(group.topic) == 0

    registry.is_down = False
    assert ids(registry, group) == [1, 2]
    assert mock.count(other.topic) == 2
    group.wait_for_state("streaming")
    assert check(group)["result"] == "ok"


def test_a_refused_schema_stops_the_group_until_it_is_taken(db, mock, registry, table):
    group = Stream.create(db, mock, "t", ddl_events=1, **registry.options())
    db.execute("""INSERT INTO t VALUES (1, '1'); ALTER TABLE t ALTER a TYPE int USING a::int;
                  INSERT INTO t VALUES (2, 2); ALTER TABLE t ADD b int; INSERT INTO t VALUES (3)""")
    wait_for_error(group, "stopped", f"{group.topic}-value/versions: HTTP 409, Schema is incompat")
    assert mock.count(group.topic) == 1
    assert len(registry.subjects[f"{group.topic}-value"]) == 1

    # The log is read again only once the registry has taken the schema, however long that takes.
    position, asked = db.cluster.log_position(), len(registry.requests)
    registry.may_answer.clear()
    wait_until(lambda: len(registry.requests) > asked)
    assert not db.call("ces.wait_for_delivery", "0.5 s")
    assert rewinds(db, position) == 0

    registry.checks_compatibility = False
    registry.may_answer.set()
    assert ids(registry, group) == [1, 2, 3]
    assert rewinds(db, position) == 1
    group.wait_for_state("streaming")


@pytest.mark.long
@pytest.mark.parametrize("whole_table", [False, True])
def test_a_refused_record_can_be_set_aside(db, mock, registry, table, whole_table):
    db.execute("CREATE TABLE u (id int PRIMARY KEY, other int NOT NULL, a int)")
    group = Stream.create(db, mock, "t", "u", **registry.options())
    db.execute("INSERT INTO t VALUES (1); INSERT INTO u VALUES (2, 0); INSERT INTO t VALUES (3)")
    group.wait_for_state("stopped")
    db.call("ces.set_aside_event", group.group, "u" if whole_table else None)
    assert ids(registry, group) == [1, 3]


@pytest.mark.long
def test_logins(db, mock, table, tmp_path):
    authority, stranger = Authority(tmp_path, "ca"), Authority(tmp_path, "stranger")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=authority.certificate)
    tls.load_cert_chain(authority.issue("server", "IP:127.0.0.1").bundle)
    client = authority.issue("client", "DNS:client")

    def alter(*arguments, **options):
        db.call("ces.alter_credential", "c", *arguments, **options)
        return check(group)["error_number"]

    with Registry(tls) as registry:
        registry.authorization = "Basic " + base64.b64encode("me:p:é w".encode()).decode()
        db.call("ces.create_credential", "c", "me", "wrong")
        group = Stream.create(db, mock, "t", schema_registry_credential="c", **registry.options())
        db.execute("INSERT INTO t VALUES (1)")
        wait_for_error(group, "retrying", "could not secure")
        assert alter(ca_certificate=stranger.certificate) == 23694
        assert registry.requests == []

        assert alter(ca_certificate=authority.certificate) == 23681
        wait_for_error(group, "retrying", "refused the login")
        assert alter(secret="p:é w") is None
        assert ids(registry, group) == [1]

        registry.authorization = "Bearer abc.def"
        assert alter("bearer token", " Bearer abc.def\n") is None

        registry.authorization = None
        tls.verify_mode = ssl.CERT_REQUIRED
        assert alter("Anonymous") is not None
        assert alter("Client Certificate", client.key, certificate=client.certificate) is None


@pytest.mark.long
def test_odd_replies_are_explained(db, mock, registry, table):
    group = Stream.create(db, mock, "t", **registry.options())
    for number, (reply, state, words) in enumerate(
        [
            ((200, b"<html>"), "retrying", "not that of a schema registry"),
            ((200, {"id": -5}), "retrying", "HTTP 200"),
            ((200, b" " * 200_000), "retrying", "larger than"),
            ((307, b""), "retrying", "HTTP 307"),
            ((403, {"message": "no"}), "retrying", "denied access"),
            ((422, b'{"message": "bad \xff"}'), "stopped", "HTTP 422, bad "),
            ((503, b""), "retrying", "HTTP 503"),
        ]
    ):
        registry.canned_reply = reply
        db.execute("INSERT INTO t VALUES (%s)", number)
        db.call("ces.resume_stream_group", group.group)
        wait_for_error(group, state, words)
        assert check(group)["result"] == "failed"
    registry.canned_reply = None
    assert ids(registry, group) == list(range(7))
    assert not any("moved" in request for request in registry.requests)


@pytest.mark.long
def test_a_silent_registry_delays_no_other_group_and_no_shutdown(new_cluster, kafka, registry):
    db = new_cluster().create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a text)")
    registry.may_answer.clear()
    group = Stream.create(db, kafka, "t", **registry.options())
    other = Stream.create(db, kafka, "t")
    db.execute("INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 30000) g")
    wait_until(lambda: kafka.count(other.topic) == 30000)
    wait_for_error(group, "retrying", "the schema registry is not answering")

    start = time.monotonic()
    db.cluster.stop()
    assert time.monotonic() - start < 5
    db.cluster.start()
    registry.may_answer.set()
    group.wait_for_delivery(120)
    keys = [registry.reader.decode(record.key)["id"] for record in kafka.scan(group.topic)]
    assert keys == list(range(1, 30001))


@pytest.mark.long
@pytest.mark.parametrize("exact", [0, 1])
def test_a_snapshot_waits_for_the_registry(db, mock, registry, table, exact):
    db.execute("INSERT INTO t SELECT generate_series(1, 5000)")
    registry.is_down = True
    group = Stream.create(db, mock, "t", **registry.options())
    db.call("ces.snapshot", group.group, "t", exact=exact)
    wait_for_error(group, "retrying", "the schema registry is not answering")

    registry.is_down = False
    wait_until(lambda: db.value("SELECT state = 'done' FROM ces.snapshot_progress"), 60)
    assert ids(registry, group) == list(range(1, 5001))
    group.wait_for_state("streaming")


@pytest.mark.long
def test_an_emptied_or_replaced_registry_gets_the_schemas_again(db, mock, registry, table):
    def send(number, to):
        db.execute("INSERT INTO t VALUES (%s)", number)
        record = group.records()[-1]
        assert to.reader.decode(record.key) == {"id": number}
        assert to.reader.decode(record.value)["after"]["id"] == number
        return schema_id(record.key)

    group = Stream.create(db, mock, "t", **registry.options())
    assert send(1, registry) == 1

    registry.empty()
    registry.next_id = 50
    wait_until(lambda: any("has lost a schema" in e["error_message"] for e in group.errors()))
    assert send(2, registry) == 50

    with Registry() as successor:
        successor.next_id = 70
        db.call("ces.alter_stream_group", group.group, schema_registry=successor.url)
        assert send(3, successor) == 70


@pytest.mark.long
def test_without_registering(db, mock, registry, table):
    options = {"format_options": "auto.register.schemas=false, topic.prefix=p"}
    group = Stream.create(db, mock, "t", **options | registry.options())
    db.execute("INSERT INTO t VALUES (1)")
    wait_for_error(group, "stopped", "lacks a schema")
    assert registry.subjects == {}

    options = {"format_options": "topic.prefix=p", "topic": group.topic, "group": "registers"}
    Stream.create(db, mock, "t", **options | registry.options())
    db.execute("INSERT INTO t VALUES (2)")
    assert sorted(ids(registry, group)) == [1, 2, 2]


@pytest.mark.long
@pytest.mark.timeout(900)
def test_two_thousand_tables_need_no_rewind(new_cluster, kafka, registry):
    db = new_cluster({"max_locks_per_transaction": "256"}).create_database()
    names = [f"t{number}" for number in range(2000)]
    db.execute(";".join(f"CREATE TABLE {name} (id int PRIMARY KEY)" for name in names))
    strategies = ",".join(f"{p}.subject.name.strategy=RecordNameStrategy" for p in ("key", "value"))
    group = Stream.create(db, kafka, format_options=strategies, **registry.options())
    db.call("ces.add_schema_to_stream_group", group.group, "public")
    group.wait_for_delivery()

    position = db.cluster.log_position()
    for number, name in enumerate(names):
        db.execute(f"INSERT INTO {name} VALUES ({number})")
    group.wait_for_delivery(600)
    assert ids(registry, group) == list(range(2000))
    assert sum(request.endswith("/versions") for request in registry.requests) == 4000
    assert rewinds(db, position) == 0


@pytest.mark.long
def test_a_key_keeps_its_id_across_a_restart(db, mock, registry, table):
    group = Stream.create(db, mock, "t", ddl_events=1, **registry.options())
    db.execute("INSERT INTO t VALUES (1, 'a')")
    db.execute("ALTER TABLE t ADD b int NOT NULL DEFAULT 0; ALTER TABLE t ALTER b DROP DEFAULT")
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, b)")
    db.execute("INSERT INTO t VALUES (2, 'a', 0)")
    wait_for_error(group, "stopped", "-key/versions: HTTP 409")
    registry.checks_compatibility = False
    before = group.records()[-1].key

    worker = group.worker_pid()
    db.call("pg_terminate_backend", worker)
    wait_until(lambda: group.worker_pid() != worker)
    db.execute("UPDATE t SET a = 'b' WHERE id = 2")
    assert group.records()[-1].key == before


@pytest.mark.long
def test_only_a_superuser_wakes_a_restored_group(db, new_db, mock, registry, table, tmp_path):
    db.call("ces.create_credential", "token", "Bearer Token", "abc", tls=0)
    registry.authorization = "Bearer abc"
    group = Stream.create(db, mock, "t", schema_registry_credential="token", **registry.options())
    db.run("pg_dump", "-f", tmp_path / "dump.sql")
    copy = new_db(extension=False)
    copy.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", tmp_path / "dump.sql")

    restored = Stream(copy, mock, mock.new_topic(), group.group)
    arguments = [group.group, f"{mock.address}/{restored.topic}"]
    with pytest.raises(psycopg.Error, match="without its secret"):
        copy.call("ces.restart_stream", *arguments)
    copy.call("ces.alter_credential", "token", secret="abc")
    name = new_owner(copy, "LOGIN")
    copy.execute(f"GRANT SELECT ON t TO {name}")
    with copy.connect(name) as owner, pytest.raises(psycopg.Error, match="a schema registry"):
        owner.execute("SELECT ces.restart_stream(%s, %s)", arguments)

    copy.call("ces.restart_stream", *arguments)
    copy.execute("INSERT INTO t VALUES (1)")
    assert ids(registry, restored) == [1]
