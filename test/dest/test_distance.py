"""A backlog for a distant broker gets more connections and larger batches, and keeps its order."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
from confluent_kafka.cimpl import NewPartitions

from harness import Cluster, Kafka, Stream, processes, wait_until
from harness.distance import (
    FAR_HOST,
    UnavailableError,
    add_far_listener,
    distant_network,
    slow_link,
)
from harness.kafka import QUICK_START, KafkaTrio
from harness.oauth_server import AUDIENCE, OAuthServer

pytestmark = pytest.mark.long

ROUND_TRIP_MS = 20
KEYS = 1000
PARTITIONS = 4

# An update of each row, which makes about 1.5 MB of events.
UPDATE = "UPDATE t SET n = n + 1"

NOISE = "(SELECT string_agg(md5((id + i * 1000)::text), '') FROM generate_series(1, 100) AS i)"


@pytest.fixture(scope="module")
def network():
    try:
        with distant_network(ROUND_TRIP_MS):
            yield
    except UnavailableError as reason:
        pytest.skip(str(reason))


def made_far(kafka):
    add_far_listener(kafka)
    return kafka


@pytest.fixture(scope="module")
def far_kafka(network):
    with made_far(Kafka()) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def far_cluster(network):
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def db(far_cluster):
    db = far_cluster.create_database()
    db.execute(f"""CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0, v text);
                   INSERT INTO t (id) SELECT generate_series(1, {KEYS})""")
    yield db
    db.drop()
    far_cluster.check_no_crash()


def create(db, kafka, *, listener="FAR", config=None, credential=None, **options):
    topic = kafka.unused_topic_name()
    kafka.create_topic(topic, PARTITIONS, config)
    stream = Stream.create(db, kafka, "t", topic=topic, **options)
    location = f"{kafka.addresses[listener]}/{topic}"
    db.call("ces.alter_stream_group", stream.group, "Kafka", location, credential)
    return stream


def write(db, updates):
    db.execute(";".join([UPDATE] * updates))


def batches(stream, partitions=range(PARTITIONS)):
    return [batch for p in partitions for batch in stream.broker.batches(stream.topic, p)]


def producers(stream):
    return {batch.producer for batch in batches(stream)}


def connections(stream):
    """The worker's, to the far address."""
    pid = stream.worker_pid()
    far = bytes(map(int, reversed(FAR_HOST.split(".")))).hex().upper()
    sockets = (line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines())
    ports = {f"{int(address.split(':')[1]):04X}" for address in far_addresses(stream.broker)}
    return sum(s[2][:8] == far and s[2][9:] in ports and s[3] == "01" for s in sockets)


def far_addresses(kafka):
    return [node.addresses["FAR"] for node in kafka.nodes]


def versions(stream):
    """Of each key, in each partition that it has been sent to."""
    stream.wait_for_delivery(120)
    found = defaultdict(list)
    for record in stream.broker.scan(stream.topic):
        row = json.loads(json.loads(json.loads(record.value)["data"])["eventrow"]["current"])
        found[row["id"], record.partition].append(int(row["n"]))
    return found


def check(stream, *, may_repeat=False):
    """Each key's updates are all there, and their first copies are in order."""
    last = stream.db.value("SELECT max(n) FROM t")
    found = versions(stream)
    assert len(found) == KEYS
    for seen in found.values():
        assert list(dict.fromkeys(seen) if may_repeat else seen) == list(range(1, last + 1))


def test_a_backlog_is_spread_packed_and_in_order(db, far_kafka):
    stream = create(db, far_kafka)
    write(db, 1)
    stream.wait_for_delivery()
    assert {batch.codec for batch in batches(stream)} == {"lz4"}
    assert (len(producers(stream)), connections(stream)) == (1, 1)

    write(db, 60)
    check(stream)
    packed = [batch for batch in batches(stream) if batch.codec == "zstd"]
    assert len({batch.producer for batch in packed}) == PARTITIONS
    assert max(batch.records for batch in packed) > 4000
    for partition in range(PARTITIONS):
        firsts = {b.producer: b.records for b in reversed(batches(stream, [partition]))}
        assert set(firsts.values()) == {1}

    wait_until(lambda: connections(stream) == 1, 45, "the extra connections to close")
    write(db, 1)
    check(stream)
    assert stream.errors() == []


def test_a_broker_nearby_gets_one_producer(db, far_kafka):
    stream = create(db, far_kafka, listener="PLAINTEXT")
    write(db, 30)
    stream.wait_for_delivery()
    assert len(producers(stream)) == 1
    assert {batch.codec for batch in batches(stream)} == {"lz4"}


def test_exactly_once_keeps_its_one_producer(db, far_kafka):
    stream = create(db, far_kafka, delivery="exactly_once")
    write(db, 20)
    check(stream)
    assert len(producers(stream)) == 1


@pytest.mark.parametrize(
    ("options", "codec", "most_records"),
    [
        ("compression.type=lz4", "lz4", 1000),
        ("batch.size=200000", "zstd", 200),
        ("batch.num.messages=300", "zstd", 300),
    ],
)
def test_a_groups_own_options_win(db, far_kafka, options, codec, most_records):
    stream = create(db, far_kafka, client_options=options)
    write(db, 20)
    check(stream)
    assert len(producers(stream)) >= PARTITIONS
    assert batches(stream)[-1].codec == codec
    assert max(batch.records for batch in batches(stream)) <= most_records


@pytest.mark.parametrize("limit", [1048588, 150000])
def test_batches_fit_though_records_stop_shrinking(db, far_kafka, limit):
    stream = create(db, far_kafka, config={"max.message.bytes": str(limit)})
    noisy = f"{UPDATE}, v = left({NOISE}, {3200 if limit > 1000000 else 100})"
    db.execute(";".join([*[UPDATE] * 30, *[noisy] * 6, f"{UPDATE}, v = NULL", *[UPDATE] * 10]))
    check(stream)
    assert max(batch.records for batch in batches(stream)) > 2000
    assert stream.errors() == []


def test_large_batches_are_given_up_if_they_are_refused(db, far_kafka):
    """This broker applies its limit after it has unpacked a batch."""
    stream = create(db, far_kafka, config={"compression.type": "uncompressed"})
    write(db, 30)
    check(stream, may_repeat=True)
    (error,) = stream.errors()
    assert "packed for a distant broker" in error["error_message"]
    assert 500 < max(batch.records for batch in batches(stream)[-5:]) < 1000


def test_added_partitions_are_used(db, far_kafka):
    """A topic that a second group joins is probed again."""
    stream = create(db, far_kafka)
    write(db, 10)
    stream.wait_for_delivery()
    far_kafka.admin.create_partitions([NewPartitions(stream.topic, 16)])[stream.topic].result(30)
    wait_until(
        lambda: (
            len(far_kafka.admin.list_topics(stream.topic, 30).topics[stream.topic].partitions) == 16
        )
    )
    location = f"{far_kafka.addresses['FAR']}/{stream.topic}"
    db.call("sys.sp_create_event_stream_group", "second", "Kafka", location)

    def reaches_the_last():
        write(db, 5)
        stream.wait_for_delivery()
        return batches(stream, [15])

    wait_until(reaches_the_last)
    found = versions(stream)
    assert all(seen == sorted(set(seen)) for seen in found.values())
    assert sum(map(len, found.values())) == KEYS * db.value("SELECT max(n) FROM t")
    assert stream.errors() == []


def test_a_slow_link_is_not_taken_for_a_stall(db, far_kafka):
    stream = create(db, far_kafka)
    with slow_link(600):
        write(db, 60)
        stream.wait_for_delivery(90)
    check(stream)
    assert stream.errors() == []


def test_a_broker_that_allows_few_connections(db, network):
    limit = {"max.connections.per.ip.overrides": f"{FAR_HOST}:1"}
    with made_far(Kafka(limit)) as kafka:
        stream = create(db, kafka)
        write(db, 20)
        check(stream)
        assert stream.errors() == []


def test_each_connection_logs_in_with_a_token(db, network):
    login = "listener.name.far.oauthbearer"
    classes = "org.apache.kafka.common.security.oauthbearer.OAuthBearer"
    with OAuthServer() as server:
        properties = {
            "listener.name.far.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{login}.sasl.jaas.config": f"{classes}LoginModule required;",
            f"{login}.sasl.server.callback.handler.class": f"{classes}ValidatorCallbackHandler",
            "sasl.oauthbearer.jwks.endpoint.url": server.jwks_url,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
        }
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={server.jwks_url}"
        kafka = Kafka(properties, java_options=[*QUICK_START, allowed])
        add_far_listener(kafka, "SASL_PLAINTEXT")
        with kafka:
            db.call("ces.create_credential", "c", **server.credential())
            stream = create(db, kafka, credential="c")
            write(db, 20)
            check(stream)
            assert len({b.producer for b in batches(stream) if b.codec == "zstd"}) == PARTITIONS


def test_librdkafka_does_not_spin_while_a_frozen_broker_has_batches(db, far_kafka):
    stream = create(db, far_kafka)
    write(db, 10)
    stream.wait_for_delivery()
    write(db, 60)
    before = stream.status()["events_delivered"]
    wait_until(lambda: stream.status()["events_delivered"] > before)
    far_kafka.freeze()
    try:
        pid = stream.worker_pid()
        cpu = processes.cpu_seconds(pid)
        stream.wait_for_state("retrying")
        assert processes.cpu_seconds(pid) - cpu < 1
    finally:
        far_kafka.thaw()
    check(stream, may_repeat=True)


@pytest.mark.timeout(600)
def test_order_survives_lost_leaders_and_workers_in_a_backlog(db, network):
    with made_far(KafkaTrio()) as trio:
        stream = create(db, trio)

        def restart(node):
            node.kill()
            node.start()

        faults = [
            lambda: restart(trio.nodes[1]),
            lambda: db.call("pg_terminate_backend", stream.worker_pid()),
            lambda: restart(trio.nodes[2]),
        ]
        for fault in faults:
            # A new worker is sure to have no pause from earlier trouble.
            db.call("pg_terminate_backend", stream.worker_pid(), 5000)
            before = sum(batch.codec == "zstd" for batch in batches(stream))
            write(db, 80)
            wait_until(lambda n=before: sum(b.codec == "zstd" for b in batches(stream)) > n + 4)
            assert not db.call("ces.wait_for_delivery", "0 s")
            fault()
            stream.wait_for_delivery(120)
        check(stream, may_repeat=True)
