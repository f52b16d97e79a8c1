"""Values of the types that Debezium knows, as PostgreSQL reads them: edges, then random ones."""

import random
import struct
import uuid

DEFINITIONS = """
    CREATE TYPE mood AS ENUM ('sad', 'happy');
    ALTER TYPE mood ADD VALUE 'so "so"' BEFORE 'happy';
    CREATE DOMAIN price AS numeric(6,2);
    CREATE EXTENSION citext;
    CREATE EXTENSION hstore;
    CREATE EXTENSION ltree"""

_AWKWARD_TEXT = "\"'\\\\u001f/\x01\x1f\x7f\b\f\n\r\té€\u2028😀\U0010ffff"
_UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
_DAYS = ["1970-01-01", "1969-12-31", "1500-01-01", "0044-03-15 BC", "12020-01-01"]
_INFINITIES = ["infinity", "-infinity"]
_FLOATS = ["0", "-0", "100", "1.1", "1e10", "1e-5", "NaN", *_INFINITIES]

_EDGES = {
    "boolean": ["true", "false"],
    "smallint": ["-32768", "32767"],
    "integer": ["-2147483648", "0", "2147483647"],
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "oid": ["4000000000"],
    "real": _FLOATS,
    "float8": [*_FLOATS, "1e308"],
    "numeric(12,2)": ["0", "0.01", "-0.01", "1.27", "1.28", "-1.28", "-1.29", "2.55", "2.56"],
    "numeric(9)": ["999999999", "-999999999"],
    "numeric": ["0", "0.00", "100", "1.500", "-1e30", "1e-30", "-2147483648", "4294967296"],
    "money": ["0", "12.34", "-1.28", "92233720368547758.07"],
    "text": ["", _AWKWARD_TEXT],
    "varchar(5)": ["a"],
    "char(4)": ["a"],
    "citext": ["Mixed"],
    "bytea": ["", "a", "ab", r"\x00ff10"],
    "json": ['{"a":  [1, "\\""]}'],
    "jsonb": ['{"a":[1.50,"é"]}', "null"],
    "hstore": ["", "a=>NULL", r'"=>,N \"\\"=>"NULL é"', "a=>1, b=>2"],
    "xml": ["<a b='c'/>"],
    "ltree": ["a.b"],
    "tsvector": ["a:1 b"],
    "uuid": [_UUID],
    "date": [*_DAYS, *_INFINITIES],
    "time": ["00:00", "12:34:56.789012", "24:00"],
    "time(3)": ["12:34:56.789"],
    "timetz": ["12:34:56.7+02", "00:00+05:30", "23:00:00.000001-01", "24:00+00"],
    "timestamp": [*_DAYS, *_INFINITIES],
    "timestamp(3)": ["1960-01-02 03:04:05.678", *_INFINITIES],
    "timestamptz": [*_DAYS, *_INFINITIES, "2020-01-02 03:04:05.1+02"],
    "timestamptz(2)": ["2020-01-01 00:00:00.1"],
    "timestamptz(0)": ["2020-01-01"],
    "interval": ["0", "1 year 2 mons 3 days 04:05:06.789", "-1 mon -1.5 sec", "100 years"],
    "bit": ["0", "1"],
    "bit(10)": ["1000000011", "0000000000", "0000000001"],
    "varbit": ["", "101", "11111111100000000"],
    "inet": ["192.0.2.1"],
    "cidr": ["192.0.2.0/24"],
    "macaddr": ["08:00:2b:01:02:03"],
    "int4range": ["[1,3)", "empty"],
    "numrange": ["[1.5,3)"],
    "daterange": ["[2020-01-01,)"],
    "tstzrange": ["[2020-01-01,)"],
    "point": ["(1,-2.5)"],
    "line": ["{1,-2,3.5}"],
    "lseg": ["[(1,2),(3,4)]"],
    "box": ["(1,2),(3,4)", "(0,0),(0,0)"],
    "path": ["[(1,2),(3,4)]", "((1,2),(3,4),(5,0))"],
    "polygon": ["((1,2),(3,4),(5,0))", "((1,2),(3,4),(1,2))", "((1,1))"],
    "circle": ["<(1,2),3.5>"],
    "mood": ["sad", 'so "so"'],
    "price": ["4.5"],
    "integer[]": ["{}", "{1,NULL}", "[3:4]={1,2}"],
    "bigint[]": ["{1,2}"],
    "boolean[]": ["{t,f}"],
    "float8[]": ["{1.5,NaN}"],
    "numeric[]": ["{1.50,-2}"],
    "numeric(5,2)[]": ["{1.5}"],
    "text[]": ['{a,"b \\"c",NULL,"NULL"}'],
    "uuid[]": [f"{{{_UUID}}}"],
    "bytea[]": ["{a,bc}"],
    "jsonb[]": ['{"{}",1}'],
    "date[]": ["{2020-01-01}"],
    "timestamp(3)[]": ["{2020-01-01}"],
    "timestamptz[]": ["{2020-01-01}"],
}


def _random_values(dice: random.Random) -> dict[str, str]:
    def decimal(whole: int, fraction: int) -> str:
        parts = (dice.randrange(10 ** dice.randint(0, most)) for most in (whole, fraction))
        return dice.choice("+-") + ".".join(map(str, parts))

    day = f"{dice.randint(1600, 9999)}-{dice.randint(1, 12)}-{dice.randint(1, 28)}"
    time = f"{dice.randrange(24)}:{dice.randrange(60)}:{dice.uniform(0, 59):.6f}"
    zone = f"{dice.randint(-12, 12):+}"
    return {
        "bigint": str(dice.getrandbits(64) - 2**63),
        "float8": repr(struct.unpack("d", dice.randbytes(8))[0]),
        "numeric(12,2)": decimal(9, 2),
        "numeric": decimal(80, 40),
        "money": decimal(15, 2),
        "text": "".join(dice.choices(_AWKWARD_TEXT + "abc", k=dice.randint(1, 50))),
        "bytea": r"\x" + dice.randbytes(dice.randrange(40)).hex(),
        "uuid": str(uuid.UUID(int=dice.getrandbits(128))),
        "varbit": "".join(dice.choices("01", k=dice.randrange(70))),
        "date": day,
        "time": time,
        "timetz": time + zone,
        "timestamp": f"{day} {time}",
        "timestamp(3)": f"{day} {time}",
        "timestamptz": f"{day} {time}{zone}",
    }


def samples(seed: int, random_count: int) -> dict[str, list[str]]:
    """For each type, its values."""
    dice = random.Random(seed)
    values = {name: list(edges) for name, edges in _EDGES.items()}
    for _ in range(random_count):
        for name, value in _random_values(dice).items():
            values[name].append(value)
    return values


# For each extension that a server may lack, its types and their values.
EXTENSION_SAMPLES = {
    "postgis": {
        "geometry": ["POINT(1 2)", "SRID=3857;LINESTRING Z (0 0 1,1 1 2)", "POLYGON EMPTY"],
        "geometry(Point,4326)": ["SRID=4326;POINT(-0.1 51.5)"],
        "geography": ["POINT(4.9 52.4)", "MULTIPOINT((0 0),(1 1))"],
        "geometry[]": ['{"POINT(1 2)":"SRID=4326;POINT(3 4)"}'],
    },
    "vector": {
        "vector": ["[0.1,-2,3e-20]", "[1]"],
        "halfvec": ["[0.1,-2,65504]"],
        "sparsevec": ["{1:0.1,3:-2,4000:1e10}/30522", "{}/3"],
    },
}
