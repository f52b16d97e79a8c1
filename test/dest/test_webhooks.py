"""What a webhook gets, and what a group does about each kind of reply."""

import base64
import itertools
import json
import secrets
import ssl
import threading
import time
from collections import defaultdict
from random import Random

import psycopg
import pytest
import standardwebhooks
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from google.protobuf import empty_pb2, unknown_fields

from harness import Stream, wait_until
from harness.certificates import Authority
from harness.codecs import Protobuf
from harness.events import ROW_TYPE
from harness.receiver import Receiver, Reply, Webhook

long = pytest.mark.long


@pytest.fixture(autouse=True)
def _table(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0, v text)")


def insert(db, first, last, width=0):
    query = "INSERT INTO t (id, v) SELECT generate_series(%s, %s), repeat('x', %s)"
    db.execute(query, first, last, width)


def ids(receiver):
    return sorted(int(event.key["id"]) for event in receiver.events())


def check_each_keys_order(receiver, keys, last):
    versions = defaultdict(list)
    for event in receiver.events():
        versions[event.key["id"]].append(int(event.current["n"]))
    assert versions == {str(key): list(range(last + 1)) for key in range(1, keys + 1)}


def wait_for_error(group, state, words):
    def has_it():
        status = group.status()
        return status["state"] == state and words in (status["last_error"] or "")

    wait_until(has_it, what=f"{state} with {words}")


@pytest.mark.parametrize("mode", ["batched", "structured"])
def test_the_sdk_parses_and_the_library_verifies(db, receiver, mode):
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    db.call("ces.create_credential", "c", "signing secret", f" {secret.rstrip('=')}\n", tls=0)
    options = {"destination_credential": "c", "client_options": f"content.mode={mode}"}
    group = Webhook(db, receiver.url, "t", **options)
    db.execute("""INSERT INTO t (id, v) SELECT generate_series(1, 40), 'é "],' """)
    group.wait_for_delivery()

    parsed = []
    for request in receiver.stored:
        standardwebhooks.Webhook(secret).verify(request.body, request.headers)
        with pytest.raises(standardwebhooks.WebhookVerificationError):
            standardwebhooks.Webhook(secret).verify(request.body + b" ", request.headers)
        if mode == "structured":
            parsed.append(from_http_event(HTTPMessage(request.headers, request.body)))
            continue
        # The SDK has no reader for a batch, which is an array of structured events.
        assert request.headers["content-type"].startswith("application/cloudevents-batch+json")
        headers = {"content-type": "application/cloudevents+json"}
        for envelope in json.loads(request.body):
            parsed.append(from_http_event(HTTPMessage(headers, json.dumps(envelope).encode())))

    assert {event.get_type() for event in parsed} == {ROW_TYPE}
    assert len({event.get_id() for event in parsed}) == len(parsed) == 40
    assert {event.current["v"] for event in receiver.events()} == {'é "],'}
    assert len({r.headers["webhook-id"] for r in receiver.stored}) == len(receiver.stored)
    assert len(receiver.stored) == 40 if mode == "structured" else len(receiver.stored) < 20
    assert len({request.port for request in receiver.stored}) <= 4


def test_a_batch_in_protobuf(db, receiver):
    group = Webhook(db, receiver.url, "t", encoding="Protobuf")
    insert(db, 1, 30, 200)
    group.wait_for_delivery()
    codec, found = Protobuf(), set()
    for request in receiver.stored:
        assert request.headers["content-type"] == "application/cloudevents-batch+protobuf"
        for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(request.body)):
            assert field.field_number == 1
            found.add(codec.parse("CloudEvent", field.data).id)
    assert len(found) == 30


def test_requests_overlap_but_keys_and_ddl_keep_their_order(db, receiver):
    rng, together = Random(1), threading.Barrier(4)
    arrivals = itertools.count()

    def dawdle(request):
        if next(arrivals) < 4:
            together.wait(20)
        time.sleep(rng.random() / 100)
        return Reply()

    receiver.answer = dawdle
    group = Webhook(db, receiver.url, "t", ddl_events=1, client_options="batch.num.messages=7")
    insert(db, 1, 50)
    for column in "abc":
        db.execute(f"ALTER TABLE t ADD {column} int; UPDATE t SET n = n + 1")
    group.wait_for_delivery()

    assert not together.broken
    runs = itertools.groupby(event.operation for event in receiver.events())
    assert [(kind, len(list(run))) for kind, run in runs] == [
        ("INS", 50),
        *[("DDL", 1), ("UPD", 50)] * 3,
    ]
    assert sum(len(request.envelopes()) for request in receiver.stored) == 203


def test_a_filtered_snapshot_lies_between_its_markers(db, receiver):
    insert(db, 1, 400)
    db.execute("UPDATE t SET v = repeat('y', 600000) WHERE id = 2")
    group = Webhook(db, receiver.url, ddl_events=1)
    group.add("t", row_filter="mod(id, 2) = 0")
    db.call("ces.snapshot", "hook", "t")
    wait_until(lambda: len(receiver.events()) == 202)
    start, *rows, end = receiver.events()
    assert [e.content["operation"] for e in (start, end)] == ["SNAPSHOT_START", "SNAPSHOT_END"]
    assert sorted(int(row.key["id"]) for row in rows) == list(range(2, 401, 2))
    assert max(len(row.records) for row in rows) == 3


def test_passing_trouble_is_tried_again_in_order(db, receiver):
    script = iter([Reply(408), Reply(), Reply(429), Reply(500), Reply(), Reply(None), Reply(503)])
    receiver.answer = lambda request: next(script, Reply(200, body=b"x" * 100_000))
    group = Webhook(db, receiver.url, "t", client_options="batch.num.messages=20")
    insert(db, 1, 20)
    for _ in range(5):
        db.execute("UPDATE t SET n = n + 1")
    group.wait_for_delivery()
    check_each_keys_order(receiver, 20, 5)


@pytest.mark.parametrize("seconds", [1, pytest.param(4, marks=long)])
def test_retry_after_is_heeded(db, receiver, seconds):
    script = iter([Reply(429, {"Retry-After": str(seconds)})])
    receiver.answer = lambda request: next(script, Reply())
    group = Webhook(db, receiver.url, "t")
    insert(db, 1, 1)
    group.wait_for_delivery()
    refused, taken = receiver.requests
    assert taken.time - refused.time >= seconds
    assert any("throttling" in error["error_message"] for error in group.errors())


def test_413_makes_batches_smaller(db, receiver):
    receiver.answer = lambda request: Reply(413 if len(request.body) > 20_000 else 200)
    group = Webhook(db, receiver.url, "t")
    insert(db, 1, 1000)
    group.wait_for_delivery()
    assert sum(len(request.envelopes()) for request in receiver.stored) == 1000
    assert 0 < len(receiver.requests) - len(receiver.stored) < 25
    assert group.errors() == []

    insert(db, 1001, 1001, 30_000)
    wait_for_error(group, "stopped", "HTTP 413")


@pytest.mark.parametrize(
    "status", [400, 307, *(pytest.param(status, marks=long) for status in (401, 403, 404))]
)
def test_a_refusal_stops_the_group_at_the_event(db, receiver, status):
    refusal = Reply(status, {"Location": f"{receiver.url}/moved"}, b"echo")
    receiver.answer = lambda request: refusal if b"poison" in request.body else Reply()
    group = Webhook(db, receiver.url, "t")
    db.execute("""INSERT INTO t (id, v)
                  SELECT i, CASE i WHEN 137 THEN 'poison' END FROM generate_series(1, 200) i""")
    wait_for_error(group, "stopped", f"HTTP {status}")
    assert ids(receiver)[:136] == list(range(1, 137))

    db.call("ces.set_aside_event", "hook")
    group.wait_for_delivery()
    assert ids(receiver) == [n for n in range(1, 201) if n != 137]
    assert db.column("SELECT sequence FROM ces.set_aside_events") == [137]
    assert {request.path for request in receiver.requests} == {"/events"}


@pytest.mark.parametrize(
    ("identity", "secret", "header", "value", "query"),
    [
        ("Bearer Token", "Bearer hunter2", "authorization", "Bearer hunter2", ""),
        ("HTTP Header", "X-Api-Key: hunter2", "x-api-key", "hunter2", ""),
        ("me", "hunter2", "authorization", "Basic bWU6aHVudGVyMg==", ""),
        ("Query String", "?code=hunter2&a=%20", "authorization", None, "?code=hunter2&a=%20"),
    ],
)
def test_logins_reach_the_receiver_and_nobody_else(
    db, receiver, identity, secret, header, value, query
):
    position = db.cluster.log_position()
    receiver.answer = lambda request: Reply(401, body=repr(request).encode())
    db.call("ces.create_credential", "c", identity, secret, tls=0)
    group = Webhook(db, receiver.url, "t", destination_credential="c")
    insert(db, 1, 1)
    wait_for_error(group, "stopped", "refused the login")
    steps = group.check()
    assert steps["login"]["result"] == "failed"

    assert {(r.headers.get(header), r.path) for r in receiver.requests} == {
        (value, f"/events{query}")
    }
    views = [db.rows(f"TABLE ces.{view}") for view in ("stream_groups", "credentials", "status")]
    assert "hunter2" not in repr([views, steps, group.errors(), db.cluster.log(position)])


def test_tls_is_verified(db, tmp_path):
    authority = Authority(tmp_path, "authority")
    db.call("ces.create_credential", "ca", "Anonymous", ca_certificate=authority.certificate)

    def receiver_for(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(authority.issue(name[:2], name).bundle)
        return Receiver(context)

    with receiver_for("IP:127.0.0.1") as right, receiver_for("DNS:other.invalid") as misnamed:
        group = Webhook(db, right.url, "t")
        assert group.check()["TLS"]["result"] == "failed"
        db.call("ces.alter_stream_group", "hook", None, misnamed.url, "ca")
        assert group.check()["TLS"]["result"] == "failed"
        insert(db, 1, 3)
        wait_until(lambda: any("TLS" in error["error_message"] for error in group.errors()))
        assert right.requests == misnamed.requests == []

        db.call("ces.alter_stream_group", "hook", None, right.url)
        group.wait_for_delivery()
        assert ids(right) == [1, 2, 3]
        assert group.check()["TLS"]["result"] == "ok"


def test_check_destination_sends_no_event(db, receiver):
    group = Webhook(db, f" '{receiver.url.replace('http', 'HTTP')}' ", "t")
    for status, result in [(200, "ok"), (400, "warning"), (404, "failed"), (503, "failed")]:
        receiver.answer = lambda request, status=status: Reply(status)
        assert group.check()["request"]["result"] == result
    assert {request.body for request in receiver.requests} == {b"[]"}

    receiver.answer = lambda request: Reply(200, {f"X-{n}": "x" * 1000 for n in range(100)})
    db.call("ces.alter_stream_group", "hook", client_options="content.mode=structured")
    assert group.check()["request"]["result"] == "ok"
    assert receiver.requests[-1].method == "OPTIONS"
    receiver.may_answer.clear()
    assert "no answer in time" in group.check(0.2)["connection"]["detail"]


def test_what_cannot_work_is_refused(db, receiver):
    position = db.cluster.log_position()
    db.call("ces.create_credential", "tls", "Bearer Token", "abc")
    db.call("ces.create_credential", "scram", "me", "abc", mechanism="SCRAM-SHA-256", tls=0)
    for url, options, words in [
        (f"{receiver.url}?code=hunter2", {}, "cannot have a query"),
        (f"http://me:hunter2@{receiver.address}/", {}, "user name or a password"),
        (f"{receiver.url}#hunter2", {}, "malformed"),
        (f"{receiver.address}/events", {}, "malformed"),
        (f"{receiver.url}/{{table}}", {}, "cannot hold"),
        (receiver.url, {"encoding": "Debezium"}, "cannot take the Debezium encoding"),
        (receiver.url, {"encoding": "Binary"}, "cannot take the Binary encoding"),
        (receiver.url, {"topic_options": "partitions=2"}, "has no topics"),
        (receiver.url, {"client_options": "linger.ms=5"}, "is not allowed"),
        (receiver.url, {"client_options": "max.in.flight=17"}, "invalid value"),
        (receiver.url, {"destination_credential": "tls"}, "is for TLS"),
        (receiver.url, {"destination_credential": "scram"}, "cannot log in"),
    ]:
        with pytest.raises(psycopg.Error, match=words):
            Webhook(db, url, **options)
    for identity, secret in [
        ("HTTP Header", "hunter2"),
        ("HTTP Header", "A: hunter2\r\nB: c"),
        ("HTTP Header", "Host: hunter2"),
        ("Query String", "a=hunter2 b"),
        ("Signing Secret", "whsec_hunter2"),
    ]:
        with pytest.raises(psycopg.Error, match="secret is"):
            db.call("ces.create_credential", "bad", identity, secret)
    assert "hunter2" not in db.cluster.log(position)


@long
@pytest.mark.parametrize("trouble", ["failing", "slow", "hanging"])
def test_a_bad_receiver_loses_nothing_and_holds_up_no_other_group(db, mock, receiver, trouble):
    if trouble == "failing":
        receiver.answer = lambda request: Reply(503)
    elif trouble == "slow":
        receiver.answer = lambda request: time.sleep(0.7) or Reply()
    else:
        receiver.may_answer.clear()

    with Receiver() as healthy:
        group = Webhook(db, receiver.url, "t", client_options="request.timeout.ms=1500")
        Webhook(db, healthy.url, "t", group="healthy")
        kafka_group = Stream.create(db, mock, "t")
        db.execute("CREATE TABLE wide (id int PRIMARY KEY, v text)")
        group.add("wide")
        insert(db, 1, 100)
        # This is more than a group may have on its way.
        db.execute("INSERT INTO wide SELECT generate_series(1, 600), repeat('x', 100000)")
        for _ in range(20):
            db.execute("UPDATE t SET n = n + 1")
            for other in ("healthy", kafka_group.group):
                assert db.call("ces.wait_for_delivery", "4 s", other)
        assert not db.call("ces.wait_for_delivery", "0 s", "hook")
        check_each_keys_order(healthy, 100, 20)

        if trouble != "slow":
            wait_for_error(group, "retrying", "HTTP 503" if trouble == "failing" else "timed out")
        receiver.heal()
        group.wait_for_delivery(90)
        group.wait_for_state("streaming")

    events = receiver.events()
    assert sum(event.table == "wide" for event in events) == 600
    receiver.events = lambda: [event for event in events if event.table == "t"]
    check_each_keys_order(receiver, 100, 20)
