"""New types and tables."""

from ..step import draw, one_of
from ..values import BUILT_IN, LEVEL
from .statements import sql

_KEY_TYPES = ["text", "uuid", "timestamp", "numeric", "date", "varchar(40)"]


def any_type(rng, world):
    users = [type_.name for type_ in world.catalog.types.values()]
    return rng.choice(users if users and rng.random() < 0.35 else BUILT_IN)


@draw(2)
def new_type(rng, world):
    name = f"kinds.y{world.number()}"
    definitions = {
        f"CREATE TYPE {name} AS ENUM ('new', 'open', 'done')": 4,
        f"CREATE TYPE {name} AS (a1 integer, a2 {any_type(rng, world)})": 2,
        f"CREATE DOMAIN {name} AS {any_type(rng, world)}": 1,
        f"CREATE DOMAIN {name} AS integer CHECK (kinds.spy('a domain''s check'))": 1,
        f"CREATE TYPE {name} AS RANGE (subtype = integer, subtype_diff = kinds.distance)": 1,
    }
    return sql(statements=rng.choices(list(definitions), list(definitions.values())))


def _key(rng, world):
    """The key's columns after k1, and the constraint."""
    enum = one_of(rng, world.catalog.of_kind("e"))
    second = f"k2 {enum.name if enum and rng.random() < 0.3 else rng.choice(_KEY_TYPES)} NOT NULL"
    return rng.choice(
        [
            *[["PRIMARY KEY (k1)"]] * 4,
            *[[second, "PRIMARY KEY (k2, k1)"]] * 3,
            ["PRIMARY KEY (k1) DEFERRABLE"],
            ["UNIQUE (k1)"],
            [],
        ]
    )


def _columns(rng, world, has_secrets):
    columns = [f"c{world.number()} {any_type(rng, world)}" for _ in range(rng.randint(1, 4))]
    if rng.random() < 0.2:
        kind = rng.choice(["STORED", "VIRTUAL"]) if world.site.major >= 18 else "STORED"
        columns.append(f"g1 integer GENERATED ALWAYS AS (k1 % 7) {kind}")
    if has_secrets and rng.random() < 0.5:
        columns.append("s1 text")
        if rng.random() < 0.3:
            columns.append("s2 text GENERATED ALWAYS AS (s1 || '!') STORED")
    if has_secrets and rng.random() < 0.25:
        columns.append(f"{LEVEL} text")
    rng.shuffle(columns)
    return columns


def _partitioned(rng, name, definition):
    if rng.random() < 0.3:
        method, bounds = "HASH", [f"FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1)]
    else:
        method, bounds = "RANGE", ["FOR VALUES FROM (0) TO (40)", "FOR VALUES FROM (40) TO (5000)"]
    partitions = [name.replace(".t", ".p") + f"{n:02}" for n in range(2)]
    return [
        f"CREATE TABLE {name} ({definition}) PARTITION BY {method} (k1)",
        *[
            f"CREATE TABLE {p} PARTITION OF {name} {b}"
            for p, b in zip(partitions, bounds, strict=True)
        ],
    ]


def table_statements(rng, world, name):
    if rng.random() < 0.06:
        # 126 names and the filler make rows of up to the most that a page takes.
        wide = ", ".join(f"w{n} name DEFAULT 'w'" for n in range(126))
        return [f"CREATE TABLE {name} (k1 integer PRIMARY KEY, {wide}, f1 text)"]
    columns = _columns(rng, world, has_secrets=not name.startswith("open."))
    definition = ", ".join(["k1 integer NOT NULL", *columns, *_key(rng, world)])
    if rng.random() < 0.2:
        return _partitioned(rng, name, definition)
    return [f"CREATE TABLE {name} ({definition})"]


@draw(1.5)
def new_table(rng, world):
    name = f"{rng.choice(['app', 'app', 'app', 'open'])}.t{world.number()}"
    return sql(statements=table_statements(rng, world, name))


@draw(1)
def new_child(rng, world):
    if not (table := one_of(rng, world.catalog.migrated())):
        return None
    name = f"{table.schema}.p{world.number()}"
    if not table.is_partitioned:
        return sql(statements=[f"CREATE TABLE {name} (x1 integer) INHERITS ({table.name})"])
    return sql(statements=[f"CREATE TABLE {name} PARTITION OF {table.name} DEFAULT"])
