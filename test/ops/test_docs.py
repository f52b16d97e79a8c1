"""The manual's SQL runs, and its links lead somewhere.

A page's ```sql blocks run in order through psql; ```sql no-run marks one that does not.
"""

import re
from urllib.parse import unquote

import pytest

from harness import MockBroker, read_events
from harness.certificates import Authority
from harness.installation import CHECKOUT

pytest_plugins = ["harness.secured_fixtures"]

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])

FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
ADDRESS = re.compile(
    r"(registry|hooks)\.example\.com|"
    r"[\w.-]+\.servicebus\.windows\.net(:\d+)?|[\w.-]+:909\d(,[\w.-]+:909\d)*"
)

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, paid boolean);"
STREAMING = "SELECT sys.sp_enable_event_stream();"

GUID = "00000000-0000-4000-8000-000000000000"
REPLACEMENTS = {
    "CREATE EXTENSION ces": "CREATE EXTENSION IF NOT EXISTS ces",
    "DIRECTORY GUID": GUID,
    "APPLICATION GUID": GUID,
    # A connection string cannot give the port.
    "'AzureEventHubs', ''": "'AzureEventHubs', 'localhost:9093/es_1'",
}


def groups(*names):
    call = "SELECT sys.sp_create_event_stream_group('{0}', 'Kafka', 'localhost:9092/{0}');"
    return STREAMING + "".join(call.format(name) for name in names)


# What a page's examples take for granted.
GIVEN = {
    "configuration.md": ORDERS + "CREATE TABLE users (id int PRIMARY KEY, password_hash text);",
    "avro.md": ORDERS + STREAMING,
    "webhooks.md": ORDERS + STREAMING,
    "destinations.md-1": ORDERS,
    "destinations.md-3": STREAMING,
    "destinations.md-4": STREAMING,
    "destinations.md-5": STREAMING,
    "from-debezium.md": ORDERS
    + """SELECT pg_create_logical_replication_slot('debezium', 'pgoutput');
         CREATE PUBLICATION dbz_publication FOR TABLE orders;""",
    "exactly-once.md": ORDERS + STREAMING,
    "large-values.md": groups("orders"),
    "formats.md": groups("orders"),
    "security.md": "CREATE ROLE shop_owner;",
    "selecting.md": ORDERS
    + groups("eu", "audit", "orders")
    + """CREATE TABLE customers (id int PRIMARY KEY, password_hash text, notes text,
                                 region text, is_test boolean);
         CREATE TABLE patients (ssn text PRIMARY KEY, phone text, name text, note text);
         CREATE TABLE visits (ssn text); CREATE TABLE readings (sensor int, taken_at date);
         CREATE SCHEMA sales CREATE TABLE leads (id int PRIMARY KEY);
         CREATE ROLE app;""",
}

# test_cdc_manual.py runs this one, and checks its results.
TESTED_ELSEWHERE = {"cdc.md"}

# Their blocks are alternatives, so each gets a database of its own, and a number.
ALTERNATIVES = {"destinations.md"}


def blocks(page, *kinds):
    return [text for _, kind, text in FENCE.findall(page.read_text()) if kind.strip() in kinds]


def scripts():
    for page in PAGES:
        found = [] if page.name in TESTED_ELSEWHERE else blocks(page, "sql")
        if page.name in ALTERNATIVES:
            for number, block in enumerate(found, 1):
                yield f"{page.name}-{number}", block
        elif found:
            yield page.name, "\n".join(found)


SCRIPTS = dict(scripts())


@pytest.fixture
def run_examples(secured_cluster, mock, tmp_path, monkeypatch):
    """Whatever address escapes the replacement, no group can be stored with it."""
    db = secured_cluster.create_database()
    db.execute("ALTER TABLE ces.group_config ADD CHECK (brokers = %s)", mock.address)
    secured_cluster.allow_plugins("ces")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ca.pem").write_text(Authority(tmp_path, "authority").certificate)

    def run(script):
        for text, replacement in REPLACEMENTS.items():
            script = script.replace(text, replacement)
        (tmp_path / "page.sql").write_text(ADDRESS.sub(mock.address, script))
        db.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", "page.sql")
        return db

    yield run
    db.drop()
    secured_cluster.check_no_crash()


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_examples_run(run_examples, mock, name):
    db = run_examples(f"{GIVEN.get(name, '')}\n{SCRIPTS[name]}")

    # The mock takes no logins; test_logins.py has those.
    for group in db.column("SELECT name FROM ces.group_config WHERE credential IS NULL"):
        assert db.call("ces.wait_for_delivery", "30 s", group)
    if name == "README.md":
        assert list(read_events(mock.records(db.value("SELECT topic FROM ces.group_config"))))


def test_an_address_that_is_not_replaced_is_not_stored(run_examples):
    group = "SELECT sys.sp_create_event_stream_group('g', 'Kafka', '{}/t')"
    with MockBroker() as other, pytest.raises(RuntimeError, match="violates check constraint"):
        run_examples(STREAMING + group.format(other.address))


def test_examples_that_are_not_run_name_what_exists(db):
    known = db.column("""
        SELECT pronamespace::regnamespace || '.' || proname FROM pg_proc
        UNION SELECT relnamespace::regnamespace || '.' || relname FROM pg_class
        UNION SELECT typnamespace::regnamespace || '.' || typname FROM pg_type
        UNION SELECT name FROM pg_settings
    """)
    unknown = [
        (page.name, name)
        for page in PAGES
        for block in blocks(page, "sql no-run")
        for name in re.findall(r"\b(?:ces|sys)\.\w+", block)
        if name not in known
    ]
    assert unknown == []


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if re.match(r"\w+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert list(broken_links(page)) == []


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `ces.x` y\n[a](page.md#cesx-y) [b](#cesx-y) [c](gone.md) [d](#gone)\n")
    assert list(broken_links(page)) == ["gone.md", "#gone"]
