"""The manual's SQL runs, and its links lead somewhere.

A page's ```sql blocks run in order through psql; ```sql no-run marks one that does not.
An ```output block must be among what psql prints.
"""

import re
from urllib.parse import unquote

import pytest

from harness import MockBroker, read_events
from harness.certificates import Authority
from harness.installation import CHECKOUT

pytest_plugins = ["harness.secured_fixtures"]

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])

FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
ADDRESS = re.compile(
    r"(registry|hooks|sso)\.example\.com|"
    r"[\w.-]+\.servicebus\.windows\.net(:\d+)?|[\w.-]+:909\d(,[\w.-]+:909\d)*"
)

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, item text);"
STREAMING = "SELECT sys.sp_enable_event_stream();"

# The table and the group that docs/streaming.md makes.
SHOP = f"""{ORDERS} {STREAMING}
    SELECT sys.sp_create_event_stream_group('shop', 'Kafka', 'localhost:9092/orders');
    SELECT sys.sp_add_object_to_event_stream_group('shop', 'public.orders');
    INSERT INTO orders VALUES (1, 'teapot');
    SELECT ces.wait_for_delivery();"""

GUID = "00000000-0000-4000-8000-000000000000"
REPLACEMENTS = {
    "CREATE EXTENSION ces": "CREATE EXTENSION IF NOT EXISTS ces",
    "DIRECTORY GUID": GUID,
    "APPLICATION GUID": GUID,
    # A connection string cannot give the port.
    "'AzureEventHubs', ''": "'AzureEventHubs', 'localhost:9093/es_1'",
}

# What a page's examples take for granted, where that is not SHOP.
GIVEN = {
    "README.md": "",
    "docs/avro.md": ORDERS,
    "docs/configuration.md": ORDERS
    + "CREATE TABLE users (id int PRIMARY KEY, password_hash text);",
    "docs/destinations.md": ORDERS,
    "docs/exactly-once.md": ORDERS,
    "docs/from-debezium.md": ORDERS
    + """SELECT pg_create_logical_replication_slot('debezium', 'pgoutput');
         CREATE PUBLICATION dbz_publication FOR TABLE orders;""",
    "docs/from-sql-server.md": ORDERS,
    "docs/installing.md": "",
    "docs/sinks.md": ORDERS,
    "docs/streaming.md": "",
    "docs/webhooks.md": ORDERS,
}

# test_cdc_manual.py runs this one, and checks its results.
TESTED_ELSEWHERE = {"docs/cdc.md"}

# These are not about a task that begins in SQL.
NO_FIRST_EXAMPLE = {"architecture", "failover", "installing", "performance", "upgrading"}


def name_of(page):
    return str(page.relative_to(CHECKOUT))


def blocks(page, *kinds):
    return [text for _, kind, text in FENCE.findall(page.read_text()) if kind.strip() in kinds]


RUN_HERE = [page for page in PAGES if blocks(page, "sql") and name_of(page) not in TESTED_ELSEWHERE]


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
        return db, db.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", "page.sql")

    yield run
    db.drop()
    secured_cluster.check_no_crash()


@pytest.mark.parametrize("page", RUN_HERE, ids=name_of)
def test_the_examples_run(run_examples, mock, page):
    db, output = run_examples("\n".join([GIVEN.get(name_of(page), SHOP), *blocks(page, "sql")]))

    for shown in blocks(page, "output"):
        assert shown in re.sub(r" +$", "", output, flags=re.MULTILINE)

    # The mock takes no logins; test_logins.py has those.
    for group in db.column("SELECT name FROM ces.group_config WHERE credential IS NULL"):
        assert db.call("ces.wait_for_delivery", "30 s", group)
    if name_of(page) in ("README.md", "docs/streaming.md"):
        assert list(read_events(mock.records("orders")))


def test_each_task_page_begins_with_an_example_that_runs():
    def first_sql(page):
        kinds = (kind for _, kind, _ in FENCE.findall(page.read_text()))
        return next((kind for kind in kinds if kind.startswith("sql")), None)

    pages = [page for page in CHECKOUT.glob("docs/*.md") if page.stem not in NO_FIRST_EXAMPLE]
    assert [page.name for page in pages if first_sql(page) != "sql"] == []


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
        (name_of(page), name)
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


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    assert list(broken_links(page)) == []


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `ces.x` y\n[a](page.md#cesx-y) [b](#cesx-y) [c](gone.md) [d](#gone)\n")
    assert list(broken_links(page)) == ["gone.md", "#gone"]
