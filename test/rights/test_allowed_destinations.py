"""ces.allowed_destinations, as a group is configured and as it connects."""

import psycopg
import pytest

from harness import Database, Stream, wait_until
from harness.oauth_server import OAuthServer
from harness.receiver import Webhook
from harness.roles import new_owner

NOT_ALLOWED = "not in ces.allowed_destinations"
Denied = psycopg.errors.InsufficientPrivilege


@pytest.fixture
def allow(cluster):
    def set_list(*entries):
        cluster.configure({"ces.allowed_destinations": ", ".join(entries) or None})

    yield set_list
    set_list()


@pytest.fixture
def owner(db):
    """The database as its owner sees it, who is no superuser."""
    session = Database(db.cluster, db.name)
    session.execute(f"SET SESSION AUTHORIZATION {new_owner(db)}")
    session.execute("CREATE TABLE t (id serial PRIMARY KEY)")
    session.call("sys.sp_enable_event_stream")
    yield session
    session.close()


def check_held_until_allowed(owner, group, allow, entries, requests):
    """The group's address is allowed to begin with."""
    owner.execute("INSERT INTO t DEFAULT VALUES")
    group.wait_for_delivery()

    allow("other.invalid")
    steps = owner.dicts("SELECT * FROM ces.check_destination(%s, '5 s')", group.group)
    assert any(step["result"] == "failed" and NOT_ALLOWED in step["detail"] for step in steps)
    # A changed table has a new schema to register.
    owner.execute("ALTER TABLE t ADD v int; INSERT INTO t DEFAULT VALUES")
    wait_until(lambda: NOT_ALLOWED in (group.status()["last_error"] or ""), what="the refusal")
    before = requests()
    owner.execute("INSERT INTO t DEFAULT VALUES")
    assert not owner.call("ces.wait_for_delivery", "0.3 s")
    assert requests() == before

    allow(*entries)
    group.wait_for_delivery()
    assert requests() > before


def test_how_entries_match(db, allow):
    """Nothing connects here."""
    allow("A.invalid:443 *.b.invalid", "[::1]:9092", "c.invalid.:*")
    query = "SELECT ces_internal.allows_address(%s, true)"
    for address in [
        "a.invalid:443",
        "a.invalid.:443",
        "x.y.b.invalid:1",
        "::1:9092",
        "c.invalid:7",
    ]:
        assert wait_until(lambda address=address: db.value(query, address))
    for address in ["a.invalid:80", "xa.invalid:443", "b.invalid:1", "xb.invalid:1", "[::1]:9"]:
        assert not db.value(query, address)
    for entry in ["https://a.invalid", "a:0", "a:70000", "a:", "*a", "a.*", "[::1", "a/b", "::1"]:
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            db.execute("ALTER SYSTEM SET ces.allowed_destinations = %s", entry)


def test_without_a_list_only_brokers_are_open(db, owner, mock, receiver, registry):
    Stream.create(owner, mock)
    with pytest.raises(Denied, match="a webhook"):
        Webhook(owner, receiver.url)
    with pytest.raises(Denied, match="a schema registry"):
        Stream.create(owner, mock, **registry.options())
    with pytest.raises(Denied, match="a token service"):
        owner.call(
            "ces.create_credential", "c", "OAuth Client", "s", client_id="i", token_url=receiver.url
        )

    # A superuser's webhook works, but the owner can neither move it nor give it a header.
    group = Webhook(db, receiver.url, "t")
    owner.call("ces.create_credential", "header", "HTTP Header", "A: b", tls=0)
    with pytest.raises(Denied):
        owner.call("ces.alter_stream_group", "hook", None, f"{receiver.url}/other")
    with pytest.raises(Denied):
        owner.call("ces.alter_stream_group", "hook", destination_credential="header")
    owner.execute("INSERT INTO t DEFAULT VALUES")
    group.wait_for_delivery()
    assert len(receiver.events()) == 1


def test_a_webhook(owner, allow, receiver):
    allow(receiver.address)
    group = Webhook(owner, receiver.url, "t")
    check_held_until_allowed(owner, group, allow, [receiver.address], lambda: len(receiver.stored))


@pytest.mark.long
def test_a_broker(owner, allow, mock):
    allow("other.invalid")
    with pytest.raises(Denied, match="a broker"):
        Stream.create(owner, mock)
    allow(mock.address)
    group = Stream.create(owner, mock, "t")
    check_held_until_allowed(owner, group, allow, [mock.address], lambda: mock.count(group.topic))


@pytest.mark.long
def test_a_registry(db, owner, allow, mock, registry):
    address = registry.url.removeprefix("http://")
    allow(mock.address, address)
    group = Stream.create(owner, mock, "t", **registry.options())
    db.call("ces.alter_stream_group", group.group, None, f"{mock.address}/{group.topic}")
    check_held_until_allowed(owner, group, allow, [address], lambda: len(registry.requests))


@pytest.mark.long
def test_a_token_service(db, owner, allow, receiver):
    with OAuthServer(lifetime=1) as server:
        allow(server.address)
        owner.call("ces.create_credential", "c", **server.credential())
        group = Webhook(db, receiver.url, "t", destination_credential="c")
        check_held_until_allowed(owner, group, allow, [server.address], lambda: len(server.tokens))


@pytest.mark.long
def test_a_broker_that_the_cluster_advertises(owner, allow, mock):
    """The mock is reached by a name, and advertises its numeric address."""
    first = mock.address.replace("127.0.0.1", "localhost")
    topic = mock.new_topic()
    allow(first)
    owner.call("sys.sp_create_event_stream_group", "g", "Kafka", f"{first}/{topic}")
    group = Stream(owner, mock, topic, "g")
    group.add("t")
    owner.execute("INSERT INTO t DEFAULT VALUES")

    def is_named():
        error = group.status()["last_error"] or ""
        return NOT_ALLOWED in error and mock.address in error

    wait_until(is_named, what="the refusal")
    group.wait_for_state("retrying")
    assert mock.count(topic) == 0
    allow(first, mock.address)
    assert len(group.events()) == 1
