"""An OAuth client's login to a webhook, a schema registry and Kafka."""

import psycopg
import pytest

from harness import Kafka, Stream, wait_until
from harness.kafka import QUICK_START
from harness.keycloak import Keycloak
from harness.oauth_server import AUDIENCE, CLIENT_ID, SCOPE, OAuthServer
from harness.receiver import Reply, Webhook

SECURITY = "org.apache.kafka.common.security.oauthbearer"


@pytest.fixture
def server(db):
    db.execute("CREATE TABLE t (id serial PRIMARY KEY)")
    with OAuthServer() as server:
        yield server


def test_arguments(db, server):
    for changes, words in [
        ({"token_url": None}, "token_url is required"),
        ({"client_id": None}, "client_id is required"),
        ({"token_url": f"{server.issuer}/?key=x"}, "cannot have a query"),
        ({"tls": None}, "is for TLS"),
        ({"extensions": "a-b=c"}, "extensions is malformed"),
        ({"extensions": "auth=c"}, "extensions is malformed"),
        ({"identity": "Bearer Token", "client_id": None}, "token_url does not apply"),
    ]:
        with pytest.raises(psycopg.Error, match=words):
            db.call("ces.create_credential", "c", **server.credential() | changes)

    db.call("ces.create_credential", "c", **server.credential(), extensions=" a = 'b';cD=e ")
    shown = "SELECT token_url, scope, extensions FROM ces.credentials"
    assert db.rows(shown) == [(f"{server.issuer}/token", SCOPE, "a=b, cD=e")]
    db.call("ces.alter_credential", "c", "Anonymous")
    assert db.rows(shown) == [(None, None, None)]


def test_a_webhook(db, server, receiver):
    db.call("ces.create_credential", "c", **server.credential() | {"secret": "wrong"})
    group = Webhook(db, receiver.url, "t", destination_credential="c")
    db.execute("INSERT INTO t DEFAULT VALUES")
    assert (
        "HTTP 401, The client cannot authenticate" in group.wait_for_state("retrying")["last_error"]
    )
    assert group.check()["token"]["result"] == "failed"
    assert receiver.requests == []

    db.call("ces.alter_credential", "c", secret=server.secret)
    group.wait_for_delivery()
    (request,) = receiver.requests
    claims = server.claims(request.headers["authorization"])
    assert (claims["client_id"], claims["scope"]) == (CLIENT_ID, SCOPE)

    # A token that the receiver no longer takes is replaced.
    revoked = request.headers["authorization"]
    receiver.answer = lambda later: Reply(401 if later.headers["authorization"] == revoked else 200)
    db.execute("INSERT INTO t DEFAULT VALUES")
    group.wait_for_delivery()
    assert len(receiver.events()) == 2


@pytest.mark.long
def test_a_registry(db, server, mock, registry):
    db.call("ces.create_credential", "c", **server.credential(), extensions="logicalCluster=l")
    registry.authorization = "none yet"
    group = Stream.create(db, mock, "t", **registry.options(), schema_registry_credential="c")
    db.execute("INSERT INTO t DEFAULT VALUES")
    assert "refused the login" in group.wait_for_state("retrying")["last_error"]

    def is_delivered():
        registry.authorization = f"Bearer {server.tokens[-1]}"
        return db.call("ces.wait_for_delivery", "0.1 s")

    wait_until(is_delivered)
    assert len(registry.reader.pairs(group.records())) == 1
    assert len(server.tokens) < len(registry.requests)


def kafka_that_trusts(server):
    login = "listener.name.oauth.oauthbearer"
    properties = {
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{login}.sasl.jaas.config": f"{SECURITY}.OAuthBearerLoginModule required;",
        f"{login}.sasl.server.callback.handler.class": (
            f"{SECURITY}.OAuthBearerValidatorCallbackHandler"
        ),
        # With this, the broker closes a connection whose token has lapsed.
        f"{login}.connections.max.reauth.ms": 3_600_000,
        "sasl.oauthbearer.jwks.endpoint.url": server.jwks_url,
        "sasl.oauthbearer.expected.issuer": server.issuer,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    java = [*QUICK_START, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={server.jwks_url}"]
    return Kafka(properties, listeners={"OAUTH": "SASL_PLAINTEXT"}, java_options=java)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_kafka_takes_keycloaks_tokens_which_are_renewed_under_load(db, server):
    with Keycloak(lifetime=5) as keycloak, kafka_that_trusts(keycloak) as kafka:
        group = Stream(db, kafka, kafka.new_topic(), "g")
        location = f"{kafka.addresses['OAUTH']}/{group.topic}"
        db.call("sys.sp_enable_event_stream")

        # The broker does not know this other server's key.
        db.call("ces.create_credential", "c", **server.credential())
        db.call("sys.sp_create_event_stream_group", "g", "Kafka", location, "c")
        steps = db.rows("SELECT step, result FROM ces.check_destination('g')")
        assert ("token", "ok") in steps
        assert ("login", "failed") in steps

        db.call("ces.alter_credential", "c", **keycloak.credential(), extensions="logicalCluster=l")
        group.add("t")

        def write():
            db.execute("INSERT INTO t SELECT FROM generate_series(1, 200)")
            group.wait_for_delivery()
            return keycloak.tokens_issued() > 5

        wait_until(write, 90, "five renewals")
        rows = db.value("SELECT count(*) FROM t")
        assert [int(event.key["id"]) for event in group.events()] == list(range(1, rows + 1))
        print(f"{rows} rows under {keycloak.tokens_issued()} tokens")


@pytest.mark.long
def test_an_exactly_once_group_reads_its_position_with_a_token(db, server):
    with kafka_that_trusts(server) as kafka:
        group = Stream(db, kafka, kafka.new_topic(), "g")
        location = f"{kafka.addresses['OAUTH']}/{group.topic}"
        db.call("sys.sp_enable_event_stream")
        db.call("ces.create_credential", "c", **server.credential())

        # While the topic of the positions is missing, the check too reads a position.
        with db.connection.transaction():
            create = "sys.sp_create_event_stream_group"
            db.call(create, "g", "Kafka", location, "c", delivery="exactly_once")
            steps = db.rows("SELECT step, result FROM ces.check_destination('g', '30 s')")
        assert ("transactions", "ok") in steps

        group.add("t")
        db.execute("INSERT INTO t DEFAULT VALUES")
        assert len(group.events()) == 1
