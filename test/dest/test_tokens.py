"""Microsoft Entra tokens: renewal, slow and odd services, Azure Arc, and the settings."""

import ssl
import time

import psycopg
import pytest

from harness import wait_until
from harness.ports import HOST, free_port
from harness.secured import Site, client_secret
from harness.token_service import TokenService

pytest_plugins = ["harness.secured_fixtures"]


def paused_feed(site, credential):
    """Only ces.check_destination() asks for its tokens."""
    with site.db.connection.transaction():
        feed = site.feed("HUB", credential, "unused")
        site.db.call("ces.pause_stream_group", feed.group)
    return feed


@pytest.fixture
def configure(secured_cluster, token_service):
    yield secured_cluster.configure
    secured_cluster.configure(token_service.settings())


@pytest.mark.parametrize(
    "identity", ["Client Secret", pytest.param("Managed Identity", marks=pytest.mark.long)]
)
def test_tokens_are_renewed_before_they_lapse(site, identity):
    application = site.tokens.register(lifetime=3)
    managed = {"identity": identity, "client_id": application.client_id}
    feed = site.feed("HUB", client_secret(application) if identity == "Client Secret" else managed)

    # By then the broker has closed the connection that used the first.
    deadline = time.monotonic() + 30
    while len(application.tokens) < 3:
        assert time.monotonic() < deadline
        feed.insert(1)
        feed.wait_for_delivery()
    feed.check_complete()
    assert not {error["error_number"] for error in feed.errors()} & {23612, 23681}


@pytest.mark.long
def test_token_service_fails_for_longer_than_a_token_lives(site):
    application = site.tokens.register(lifetime=10)
    feed = site.feed("HUB", client_secret(application))
    feed.insert()
    feed.wait_for_delivery()

    application.canned_reply = (500, b"")
    feed.wait_for_error(23612, "HTTP 500")
    assert feed.status()["state"] == "streaming", "the warning comes while the old token works"

    def has_failed():
        feed.insert(1)
        return feed.status()["state"] == "retrying"

    wait_until(has_failed, what="the token to lapse")
    application.canned_reply = None
    feed.check_complete()


def test_slow_token_service_stalls_no_other_group(site):
    application = site.tokens.register()
    application.may_answer.clear()
    slow = site.feed("HUB", client_secret(application))
    other = site.feed("HUB", site.policy_key())
    slow.insert()
    other.insert()
    other.check_complete()
    slow.wait_for_error(23612, "has not answered yet")
    assert "has not answered yet" in slow.check(timeout=0.2)["token"]["detail"]
    assert application.tokens == []

    application.may_answer.set()
    slow.check_complete()


def test_odd_replies_are_explained(site):
    application = site.tokens.register()
    feed = paused_feed(site, client_secret(application))
    for reply, words in [
        ((200, b""), "has no token"),
        ((200, b'{"access_token": "cut off'), "has no token"),
        ((200, {"access_token": None, "expires_in": 60}), "has no token"),
        ((200, {"access_token": "t"}), "has expired"),
        ((200, {"access_token": "t", "expires_in": -(10**30)}), "has expired"),
        ((200, {"access_token": "t", "expires_in": "60", "expires_on": "1"}), "has expired"),
        ((200, b'{"access_token": "\x7f", "expires_in": 99999999999999999999}'), "value"),
        ((200, b" " * 100_000), "larger than 65535 bytes"),
        ((302, b""), "HTTP 302"),
        ((400, {"error": "no\0pe"}), r"HTTP 400, no\u0000pe"),
        ((400, b'{"error": "bad \xff"}'), "HTTP 400, bad "),
    ]:
        application.canned_reply = reply
        step = feed.check()["token"]
        assert step["error_number"] == 23612
        assert words in step["detail"]


def test_token_service_must_have_a_trusted_certificate(site, configure):
    service = TokenService()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site.kafka.authority.issue("tokens", f"IP:{HOST}").bundle)
    service.socket = context.wrap_socket(service.socket, server_side=True)
    with service:
        configure({"ces.azure_authority_host": f"https://{HOST}:{service.server_port}"})
        feed = paused_feed(site, client_secret(service.register()))
        assert "certificate" in feed.check()["token"]["detail"]


def test_arc_identity(site, configure):
    configure(site.tokens.settings(arc=True))
    feed = site.feed("HUB", {"identity": "Managed Identity"})
    feed.insert()
    feed.check_complete()
    assert site.tokens.arc_answers


def test_arc_has_no_user_assigned_identity(site, configure):
    configure(site.tokens.settings(arc=True))
    client_id = site.tokens.register().client_id
    feed = paused_feed(site, {"identity": "Managed Identity", "client_id": client_id})
    assert "Azure Arc takes no client_id" in feed.check()["token"]["detail"]


def test_arc_agent_gets_no_other_file(site, configure, monkeypatch):
    tokens = site.tokens
    configure(tokens.settings(arc=True))
    feed = paused_feed(site, {"identity": "Managed Identity"})
    (tokens.directory / "below").mkdir()
    (tokens.directory / "link.key").symlink_to(tokens.assertion_file)
    tokens.arc_answers.clear()

    for path, words in [
        (tokens.assertion_file, "not a .key file"),
        (tokens.write_file("below/agent.key", "key"), "not a .key file"),
        (tokens.directory / "below/../agent.key", "not a .key file"),
        (tokens.directory / "link.key", "could not read"),
        (tokens.write_file("large.key", "k" * 4097), "larger than 4096 bytes"),
    ]:
        monkeypatch.setattr(tokens, "arc_key_file", path)
        assert words in feed.check()["token"]["detail"]
    assert tokens.arc_answers == []


def test_environment_of_a_workload(new_cluster, secured_kafka, token_service, monkeypatch):
    application = token_service.register()
    for name, value in {
        "AZURE_AUTHORITY_HOST": token_service.url,
        "AZURE_FEDERATED_TOKEN_FILE": str(token_service.assertion_file),
        "AZURE_TENANT_ID": client_secret(application)["tenant_id"],
        "AZURE_CLIENT_ID": application.client_id,
        "no_proxy": HOST,
    }.items():
        monkeypatch.setenv(name, value)
    unset = {"ces.azure_authority_host": None, "ces.azure_federated_token_file": None}
    db = new_cluster(token_service.settings() | unset).create_database()
    assert db.value("SHOW ces.azure_authority_host") == token_service.url

    db.call("sys.sp_enable_event_stream")
    feed = Site(db, secured_kafka, token_service).feed("HUB", {"identity": "Workload Identity"})
    feed.insert()
    feed.check_complete()
    assert application.tokens


def test_machine_is_never_asked_through_a_proxy(
    new_cluster, secured_kafka, token_service, monkeypatch
):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("http_proxy", f"http://{HOST}:{free_port()}")
    db = new_cluster(token_service.settings()).create_database()
    db.call("sys.sp_enable_event_stream")
    site = Site(db, secured_kafka, token_service)

    assert paused_feed(site, {"identity": "Managed Identity"}).check()["token"]["result"] == "ok"
    proxied = paused_feed(site, client_secret(token_service.register()))
    assert proxied.check()["token"]["result"] == "failed"


def test_default_addresses(new_cluster, monkeypatch):
    """Only as strings: this server has no worker and no credential."""
    for name in ("AZURE_AUTHORITY_HOST", "AZURE_FEDERATED_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("IDENTITY_ENDPOINT", "IMDS_ENDPOINT"):
        monkeypatch.setenv(name, f"http://{HOST}:1/{name}")
    admin = new_cluster({"ces.workers_enabled": "off"}).admin
    query = "SELECT name, setting FROM pg_settings WHERE name ~ '^ces.azure' AND context = 'sighup'"
    assert dict(admin.rows(query)) == {
        "ces.azure_authority_host": "https://login.microsoftonline.com",
        "ces.azure_imds_endpoint": "http://169.254.169.254/metadata/identity/oauth2/token",
        "ces.azure_arc_endpoint": f"http://{HOST}:1/IDENTITY_ENDPOINT",
        "ces.azure_arc_key_directory": "/var/opt/azcmagent/tokens",
        "ces.azure_federated_token_file": "",
    }
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="https://"):
        admin.execute("ALTER SYSTEM SET ces.azure_authority_host = 'no-scheme'")
