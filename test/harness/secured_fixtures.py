"""Fixtures for destinations that need a login. A test module lists this in pytest_plugins."""

from collections.abc import Iterator

import pytest

from .cluster import Cluster
from .ports import HOST
from .secured import Site
from .secured_kafka import SecuredKafka
from .token_service import TokenService


@pytest.fixture(scope="session")
def secured_kafka() -> Iterator[SecuredKafka]:
    with SecuredKafka() as kafka:
        yield kafka


@pytest.fixture(scope="session")
def token_service() -> Iterator[TokenService]:
    with TokenService() as service:
        yield service


@pytest.fixture(scope="session")
def secured_cluster(token_service: TokenService) -> Iterator[Cluster]:
    """Its token addresses are the stand-in's, and no proxy of the developer's comes between."""
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("no_proxy", HOST)
        with Cluster(token_service.settings()) as cluster:
            yield cluster
            cluster.stop()
            cluster.check_no_crash()


def _open_site(cluster: Cluster, kafka: SecuredKafka, tokens: TokenService) -> Iterator[Site]:
    position = cluster.log_position()
    db = cluster.create_database()
    db.call("sys.sp_enable_event_stream")
    yield Site(db, kafka, tokens)
    print(cluster.log(position)[-10_000:])
    db.drop()
    cluster.check_no_crash()


@pytest.fixture
def site(
    secured_cluster: Cluster, secured_kafka: SecuredKafka, token_service: TokenService
) -> Iterator[Site]:
    yield from _open_site(secured_cluster, secured_kafka, token_service)


@pytest.fixture(scope="module")
def module_site(
    secured_cluster: Cluster, secured_kafka: SecuredKafka, token_service: TokenService
) -> Iterator[Site]:
    yield from _open_site(secured_cluster, secured_kafka, token_service)
