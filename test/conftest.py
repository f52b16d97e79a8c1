"""Fixtures. Servers start on first use; the shared ones last for the whole run."""

import fcntl
from contextlib import ExitStack, contextmanager

import pytest

from harness import Cluster, Kafka, MockBroker, Stream
from harness.paths import built
from harness.receiver import Receiver
from harness.registry import Registry


@pytest.fixture(autouse=True)
def _turn(request):
    """A test that is marked "alone" runs while the suite's other processes wait."""
    with built("suite.lock").open("w") as lock:
        is_alone = request.node.get_closest_marker("alone")
        fcntl.flock(lock, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        yield


@contextmanager
def watched(cluster):
    """Fails the test if the server crashed, and puts the server's log in a failure's report."""
    position = cluster.log_position()
    try:
        yield cluster
    finally:
        print(cluster.log(position)[-20_000:])
        cluster.check_no_crash()


@pytest.fixture(scope="session")
def _shared_cluster():
    with Cluster() as cluster:
        yield cluster
        cluster.stop()
        cluster.check_no_crash()


@pytest.fixture
def cluster(_shared_cluster):
    """The shared cluster. A test that stops or reconfigures a server uses new_cluster instead."""
    # One test's crash must not fail the rest.
    if not _shared_cluster.running:
        _shared_cluster.start()
    with watched(_shared_cluster):
        yield _shared_cluster
        try:
            _shared_cluster.admin.execute("SELECT")
        except Exception:
            _shared_cluster.stop("immediate")
            raise


@pytest.fixture
def new_db(cluster):
    """Makes databases in the shared cluster; takes the arguments of Cluster.create_database."""
    with ExitStack() as stack:

        def create(*arguments, **options):
            database = cluster.create_database(*arguments, **options)
            stack.callback(database.drop)
            return database

        yield create


@pytest.fixture
def db(new_db):
    """An empty database with the extension created, and streaming not yet enabled."""
    return new_db()


@pytest.fixture
def new_cluster():
    """Starts clusters for this test alone; takes the arguments of Cluster."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            cluster = stack.enter_context(Cluster(*arguments, **options))
            return stack.enter_context(watched(cluster))

        yield start


@pytest.fixture(scope="session")
def _shared_kafka():
    with Kafka() as kafka:
        yield kafka


@pytest.fixture
def kafka(_shared_kafka):
    """The shared Kafka. A test may stop, kill or freeze it: it is put right afterwards."""
    yield _shared_kafka
    _shared_kafka.thaw()
    if not _shared_kafka.running:
        _shared_kafka.start()
    # Leftover topics would slow every later restart.
    _shared_kafka.delete_all_topics()


@pytest.fixture
def topic(kafka):
    """A new topic of one partition."""
    return kafka.new_topic()


@pytest.fixture
def mock():
    with MockBroker() as broker:
        yield broker


@pytest.fixture
def registry():
    """A stand-in for a schema registry."""
    with Registry() as server:
        yield server


@pytest.fixture
def receiver():
    """A webhook's receiver."""
    with Receiver() as server:
        yield server


@pytest.fixture
def stream(kafka, db):
    """stream("public.t") streams tables of db to a new topic; see Stream.create for options."""
    return lambda *tables, **options: Stream.create(db, kafka, *tables, **options)
