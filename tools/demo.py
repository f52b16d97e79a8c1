"""On a scratch PostgreSQL, streams changes to an embedded broker, then captures some in tables."""

import json
import textwrap

from harness import Cluster, Database, Event, MockBroker, read_events

TOPIC = "orders"


def heading(text: str) -> None:
    print(f"\n== {text}\n")


def run(db: Database, statement: str) -> object:
    print(f"  {statement};")
    cursor = db.execute(statement)
    row = cursor.fetchone() if cursor.description else None
    return row[0] if row else None


def set_up(db: Database, address: str) -> None:
    heading("Stream a table")
    run(db, "CREATE EXTENSION ces")
    run(db, "CREATE TABLE orders (id int PRIMARY KEY, item text, price numeric(8,2), paid bool)")
    run(db, "SELECT sys.sp_enable_event_stream()")
    run(db, f"SELECT sys.sp_create_event_stream_group('shop', 'Kafka', '{address}/{TOPIC}')")
    run(db, "SELECT sys.sp_add_object_to_event_stream_group('shop', 'public.orders')")


def change_rows(db: Database) -> None:
    heading("Change it")
    run(db, "INSERT INTO orders VALUES (1, 'teapot', 24.50, false)")
    run(db, "UPDATE orders SET paid = true WHERE id = 1")
    run(db, "DELETE FROM orders WHERE id = 1")
    if not run(db, "SELECT ces.wait_for_delivery('30s')"):
        raise SystemExit(f"The changes were not delivered: {db.dicts('TABLE ces.status')}")


def show(events: list[Event]) -> None:
    heading(f'The events consumed from topic "{TOPIC}"')
    for event in events:
        table = f"{event.source['schema']}.{event.table}"
        print(f"  {event.operation}  {table}  committed {event.envelope['time']}")
        print(f"       old      {json.dumps(event.old)}")
        print(f"       current  {json.dumps(event.current)}")

    heading("The first one as it was sent, a CloudEvent")
    message = json.loads(events[0].records[0].value or b"")
    print(textwrap.indent(json.dumps(message, indent=2), "  "))


def query(db: Database, statement: str) -> None:
    print(f"  {statement};\n")
    print(textwrap.indent(db.run("psql", "--no-psqlrc", "--command", statement).rstrip(), "    "))


def capture(db: Database) -> None:
    heading("Capture a table's changes in the database itself, with no broker")
    run(db, "CREATE SCHEMA dbo")
    run(db, "CREATE TABLE dbo.NewEmployees (NewEmployeeID serial PRIMARY KEY, FullName text)")
    run(db, "SELECT sys.sp_cdc_enable_db()")
    run(db, "SELECT sys.sp_cdc_enable_table('dbo', 'NewEmployees', role_name => NULL)")
    names = "('Ada Quill'), ('Bram Otter'), ('Cleo Marsh')"
    run(db, f"INSERT INTO dbo.NewEmployees (FullName) VALUES {names}")
    run(db, "UPDATE dbo.NewEmployees SET FullName = 'Dara Finch' WHERE NewEmployeeID = 1")
    run(db, "SELECT sys.sp_cdc_scan()")

    bounds = "sys.fn_cdc_get_min_lsn('dbo_NewEmployees'), sys.fn_cdc_get_max_lsn()"
    for kind, title in ("all", "Every change"), ("net", "What they come to for each row"):
        heading(f"{title} (operation 2 is an insert, 4 an update)")
        function = f"cdc.fn_cdc_get_{kind}_changes_dbo_NewEmployees"
        query(db, f"SELECT * FROM {function}(\n      {bounds}, 'all')")


def main() -> None:
    with MockBroker() as broker, Cluster() as cluster:
        broker.create_topic(TOPIC)
        db = cluster.create_database("shop", extension=False)
        version = db.value("SHOW server_version")
        print(f"Started PostgreSQL {version}, and librdkafka's mock broker on {broker.address}.")
        set_up(db, broker.address)
        change_rows(db)
        show(list(read_events(broker.records(TOPIC))))
        capture(db)
    print("\nBoth servers are stopped and their files removed.")


if __name__ == "__main__":
    main()
