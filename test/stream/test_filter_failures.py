"""A row that the filter cannot judge is never sent."""

from harness import Stream, wait_until


def ids(stream):
    return [int(event.current["id"]) for event in stream.events()]


def test_a_row_that_the_filter_fails_on_stops_its_group_alone(cluster, db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, doc jsonb)")
    failing, other = Stream.create(db, mock), Stream.create(db, mock, "t")
    failing.add("t", row_filter="(doc->>'level')::int <= 1")
    log_start = cluster.log_position()
    for row in enumerate(["1", "top secret", "2", "0"], start=1):
        db.execute("INSERT INTO t VALUES (%s, jsonb_build_object('level', %s::text))", *row)

    error = failing.wait_for_state("stopped")["last_error"]
    assert "row filter" in error
    assert "public.t" in error
    assert "22P02" in error
    wait_until(lambda: len(mock.records(other.topic)) >= 4, what="the other group's rows")

    db.call("ces.set_aside_event", failing.group)
    assert ids(failing) == [1, 4]
    kept = [failing.errors(), db.rows("TABLE ces.set_aside_events"), db.rows("TABLE ces.gap")]
    assert "secret" not in cluster.log(log_start) + error + str(kept)


def test_a_snapshot_stops_at_a_row_that_the_filter_fails_on(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'secret')")
    stream = Stream.create(db, mock)
    stream.add("t", row_filter="v::int > 0", snapshot=1)
    error = stream.wait_for_state("stopped")["last_error"]
    assert "row filter" in error
    assert "secret" not in error
    assert mock.records(stream.topic) == []


def test_a_filter_that_no_longer_compiles_sends_no_row(db, mock):
    db.execute("CREATE TABLE t (id int, source regclass); CREATE TABLE gone ()")
    stream = Stream.create(db, mock)
    stream.add("t", row_filter="source <> 'gone'::regclass")
    db.execute("INSERT INTO t VALUES (1, 't')")
    db.execute("DROP TABLE gone; INSERT INTO t VALUES (2, 't'), (3, 't')")

    error = stream.wait_for_state("stopped")["last_error"]
    assert "row filter" in error
    assert 'relation "public.gone" does not exist' in error
    with db.connection.transaction():
        stream.remove("t")
        stream.add("t", row_filter="id > 4")
    db.call("ces.set_aside_event", stream.group, "t")
    db.execute("INSERT INTO t VALUES (4), (5)")
    assert ids(stream) == [1, 5]


def test_a_filter_follows_what_it_names(db, mock):
    db.execute("""
        CREATE TABLE t (id int, v text); CREATE TEXT SEARCH CONFIGURATION words (COPY = english)""")
    stream = Stream.create(db, mock)
    stream.add("t", row_filter="NOT to_tsvector('words', v) @@ to_tsquery('words', 'secrets')")
    db.execute("""
        INSERT INTO t VALUES (1, 'secrets'), (2, 'news');
        ALTER TEXT SEARCH CONFIGURATION words ALTER MAPPING FOR asciiword WITH simple;
        INSERT INTO t VALUES (3, 'secrets'), (4, 'news')""")
    assert ids(stream) == [2, 4]
