"""The routines of ces, called by the database's owner."""

from harness import Kafka

from ..catalog import BUSY
from ..oracle import streams, verdict
from ..oracle.change_tables import Reader
from ..oracle.rows import fetch
from ..step import action, draw, one_of, some_options
from ..values import LEVEL
from ..world import Group, Member, call
from .documents import new_webhook
from .writes import write

_ADD = "sys.sp_add_object_to_event_stream_group"
_REMOVE = "sys.sp_remove_object_from_event_stream_group"


def _skipped(partitions):
    """Debezium's record of a truncation goes to one partition only."""
    return f"skipped.operations={'t' if partitions > 1 else 'none'}"


@action
def create_group(world, name, partitions, options):
    if isinstance(world.broker, Kafka):
        world.broker.thaw()
    topics = [world.broker.new_topic(partitions)]
    location = f"{world.broker.address}/{topics[0]}"
    if options["encoding"].startswith("Debezium") and not world.site.is_first_release:
        options = options | {"format_options": f"topic.prefix={topics[0]}, {_skipped(partitions)}"}
        for side in ("ces-ddl", "ces-outbox"):
            topics.append(f"{side}.{topics[0]}")
            world.broker.create_topic(topics[-1])
    world.topics += topics
    world.call("sys.sp_enable_event_stream", if_not_exists=1)
    is_avro = options["encoding"] == "DebeziumAvro"
    registry = world.registry.options() if is_avro else {}

    # Only a superuser may name a registry.
    creator = "postgres" if is_avro else "app"
    with world.routine(creator) as session:
        arguments = options | registry
        call(session, "sys.sp_create_event_stream_group", name, "Kafka", location, **arguments)
        world.groups[name] = Group(location, topics, partitions, creator, options)


@draw(0.7)
def new_group(rng, world):
    if rng.random() < 0.1 and not world.site.is_first_release:
        return new_webhook(rng, world)
    newer = [] if world.site.is_first_release else ["DebeziumAvro"]
    encoding = rng.choice(["JSON", "JSON", "Binary", "Protobuf", "Debezium", *newer])
    options = {"encoding": encoding, "ddl_events": rng.randrange(2)}
    if encoding == "Debezium":
        options |= some_options(rng, include_schemas=(0.4, 1))
    elif encoding != "DebeziumAvro":
        options |= some_options(
            rng,
            partition_key_scheme=(0.3, "None", "StreamGroup", "Table", "Column"),
            max_message_size_kb=(0.3, 128),
            first_segment_index=(0.1, 0),
            max_column_size_kb=(0.1, 1),
            client_options=(0.1, "compression.type=zstd", "linger.ms=5"),
        )
    if isinstance(world.broker, Kafka) and not world.site.is_first_release:
        options |= some_options(rng, delivery=(0.6, "exactly_once"))
    if options.get("partition_key_scheme") == "Column":
        options["partition_key_column_name"] = "k1"
    return create_group(name=f"g{world.number()}", partitions=rng.randint(1, 3), options=options)


def _join(session, world, group, table, options):
    """Runs in the transaction that adds the table, which has no other writer now."""
    (since,) = session.execute("SELECT pg_current_wal_insert_lsn() - '0/0'").fetchone()
    is_mirrored = bool(options.get("snapshot"))
    rows = [] if is_mirrored else streams.selected_rows(session, table, options)
    columns = {column.stem for column in table.columns}
    is_keyless = not world.catalog.has_usable_key(table.stem, options)
    return Member(options, int(since), rows, columns, is_mirrored, is_keyless)


@action
def add_table(world, group, table, options, replaces=False):
    if group not in world.groups or not (source := world.catalog.tables.get(table)):
        return
    world.may_have_gaps |= replaces
    with world.routine() as session:
        with session.transaction():
            if replaces:
                call(session, _REMOVE, group, source.name, if_exists=1)
            call(session, _ADD, group, source.name, **options)
            member = _join(session, world, group, source, options)
        world.groups[group].members[table] = member


def _hidden(rng, world, table):
    """Always keeps in what is private."""
    public = [column.name for column in table.having("kcgfl")]
    if rng.random() < 0.15:
        wanted = public[:1] + [name for name in public[1:] if rng.random() < 0.8]
        return {"included_columns": ", ".join(wanted)}

    # A column that is generated from a private one is private without being named.
    private = table.having("s")
    if [(column.stem, column.generated) for column in private] == [("s1", ""), ("s2", "s")]:
        private = private[:1]
    names = [column.name for column in private]
    if rng.random() < 0.1 and public[1:]:
        names.append(rng.choice(public[1:]))
    if rng.random() < 0.6 or world.site.is_first_release:
        return {"excluded_columns": ", ".join(names)}
    masks = [f"{name}={rng.choice(['hash', 'null', 'redact:3', 'truncate:2'])}" for name in names]
    return {"column_masks": ", ".join(masks)}


def _selection(rng, world, table):
    options = _hidden(rng, world, table)
    if level := table.column(LEVEL):
        can_fail = rng.random() < 0.15
        options["row_filter"] = f"{level.name}::integer < 2" if can_fail else f"{level.name} < '2'"
    if rng.random() < 0.1 and not world.site.is_first_release:
        options["key_columns"] = ", ".join(column.name for column in table.having("k"))
    return {name: argument for name, argument in options.items() if argument}


def table_options(rng, world, group, table):
    options = _selection(rng, world, table)
    options |= some_options(rng, snapshot=(0.5, 1), allow_partition_switch=(0.2, 1))
    if streams.is_debezium(group):
        options["snapshot"] = 1
    has_key = world.catalog.has_usable_key(table.stem, options)
    chance = 0 if world.site.is_first_release else 0.5 if table.stem == BUSY else 0.2
    if (
        has_key
        and not {"row_filter", "delivery"} & {*options, *group.options}
        and rng.random() < chance
    ):
        return options | {"replica_identity": "key"}

    # Without a key, only the whole old row says which row changed.
    if has_key and not streams.announces_ddl(group) and not streams.is_debezium(group):
        options |= some_options(
            rng,
            include_all_columns=(0.15, 0),
            include_old_values=(0.15, 0),
            include_old_lob_values=(0.15, 0),
        )
    return options


@draw(3)
def track_table(rng, world, table=None):
    name = one_of(rng, world.groups)
    table = table or one_of(rng, world.catalog.roots())
    if not name or not table:
        return None
    options = table_options(rng, world, world.groups[name], table)
    replaces = table.stem in world.groups[name].members
    return add_table(group=name, table=table.stem, options=options, replaces=replaces)


@action
def add_schema(world, group, follow=0):
    if group not in world.groups:
        return
    members = world.groups[group].members
    tables = [t for t in world.catalog.roots() if t.schema == "open" and t.stem not in members]
    options = {"snapshot": 1} | ({"follow": 1} if follow else {})
    with world.routine() as session:
        with session.transaction():
            call(session, "ces.add_schema_to_stream_group", group, "open", **options)
            added = session.execute(
                "SELECT table_name FROM ces.stream_tables WHERE stream_group_name = %s", [group]
            ).fetchall()
            new = {
                t.stem: _join(session, world, group, t, options)
                for t in tables
                if (t.bare_name,) in added
            }
        members.update(new)
        world.groups[group].follows_schema |= bool(follow)

        # A child that was added beside its parent has its rows go under its own name.
        for table in tables:
            if any((child.bare_name,) in added for child in world.catalog.children(table)):
                members.pop(table.stem, None)


@action
def call_on_member(world, routine, group, table, options):
    if group not in world.groups or table not in world.groups[group].members:
        return
    members = world.groups[group].members
    world.may_have_gaps |= routine != "ces.snapshot"
    if world.call(routine, group, world.catalog.tables[table].name, **options):
        if routine == "ces.snapshot" and "row_filter" not in options:
            members[table].note_snapshot()
        elif routine == _REMOVE:
            del members[table]


@action
def call_on_group(world, routine, group, options):
    is_drop = "drop" in routine
    world.may_have_gaps |= is_drop
    if group in world.groups and world.call(routine, group, **options) and is_drop:
        del world.groups[group]


@draw(7)
def manage_group(rng, world):
    if not (name := one_of(rng, world.groups)):
        return None
    table = one_of(rng, world.groups[name].members)

    def on_group(routine, **options):
        return call_on_group(routine=routine, group=name, options=options)

    def on_member(routine, **options):
        return table and call_on_member(routine=routine, group=name, table=table, options=options)

    is_new = not world.site.is_first_release

    choices = [
        (10, on_group("ces.pause_stream_group")),
        (6, on_group("ces.resume_stream_group")),
        (1, on_group("ces.alter_stream_group", max_message_size_kb=1024)),
        (1, on_group("ces.alter_stream_group", client_options="compression.type=gzip")),
        (0.5, on_group("sys.sp_drop_event_stream_group")),
        (2, add_schema(group=name, follow=is_new * rng.randrange(2))),
        (6, on_member("ces.snapshot")),
        (1, on_member("ces.cancel_snapshot")),
        (1, on_member(_REMOVE)),
        (is_new, on_member("ces.set_aside_event")),
        (2 * is_new, on_member("ces.snapshot", exact=1)),
        (is_new, on_member("ces.snapshot", row_filter="k1 % 2 = 0")),
    ]
    weights, steps = zip(*choices, strict=True)
    return rng.choices(steps, weights)[0]


def _enable(session, table, instance, options):
    names = table.schema, table.bare_name
    call(session, "sys.sp_cdc_enable_table", *names, capture_instance=instance, **options)


@action
def capture(world, table, instance, options):
    source = world.catalog.tables.get(table)
    if not source or table in world.readers:
        return
    world.call("sys.sp_cdc_enable_db")
    with world.routine() as session:
        with session.transaction():
            _enable(session, source, instance, options)
            reader = Reader(source, instance, options, fetch(session, f"TABLE {source.name}"))
        world.readers[table] = reader


@action
def hand_over(world, table, instance, before, after):
    """The manual's way to take in new columns, in a transaction that also writes."""
    source, reader = world.catalog.tables.get(table), world.readers.get(table)
    if not source or not reader or reader.is_dropped or not verdict.scan(world):
        return
    options = {name: value for name, value in reader.options.items() if "column" not in name}
    with world.routine() as session:
        with session.transaction():
            for statement in before:
                session.execute(statement)
            _enable(session, source, instance, options)
            for statement in after:
                session.execute(statement)
        verdict.scan(world)
        first = call(session, "sys.fn_cdc_get_min_lsn", instance)
        reader.poll(world, to=call(session, "sys.fn_cdc_decrement_lsn", first))
        old = reader.instance
        reader.take_instance(source, instance, options)
        call(session, "sys.sp_cdc_disable_table", source.schema, source.bare_name, old)


@draw(1.5)
def capture_table(rng, world, table=None):
    if not (table := table or one_of(rng, world.catalog.roots())):
        return None
    instance = f"i{world.number()}"
    if table.stem in world.readers:
        is_free = table.stem != BUSY
        before, after = (
            [write(rng, world, table)] * (is_free and rng.random() < 0.6) for _ in "ab"
        )
        return hand_over(table=table.stem, instance=instance, before=before, after=after)
    some = [c.name for c in table.columns if c.stem[0] == "k" or rng.random() < 0.7]
    options = {"role_name": rng.choice([None, "readers"])} | some_options(
        rng,
        supports_net_changes=(0.2, 0),
        captured_column_list=(0.2, ", ".join(some)),
        allow_partition_switch=(0.3 * table.is_partitioned, 1),
    )
    return capture(table=table.stem, instance=instance, options=options)


@action
def poll(world, table, is_net, cleans_up):
    if table not in world.readers or not verdict.scan(world):
        return
    reader = world.readers[table]
    reader.poll(world, is_net)
    if cleans_up and reader.position:
        world.call("sys.sp_cdc_cleanup_change_table", reader.instance, reader.position)


@action
def run_job(world, routine, job):
    world.call(routine, job)


@draw(4)
def manage_capture(rng, world):
    if not (table := one_of(rng, world.readers)):
        return None
    return rng.choice(
        [
            *[poll(table=table, is_net=rng.random() < 0.5, cleans_up=rng.random() < 0.3)] * 3,
            *[run_job(routine="sys.sp_cdc_stop_job", job="capture")] * 2,
            run_job(routine="sys.sp_cdc_start_job", job="capture"),
            run_job(routine="sys.sp_cdc_start_job", job="cleanup"),
        ]
    )


follow_advice = action(verdict.follow_advice)


@draw(1)
def look_after(rng, world):
    return follow_advice()
