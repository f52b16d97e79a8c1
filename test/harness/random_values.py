"""Awkward names, and awkward values of many types, drawn from a seeded generator."""

import json
import struct
import uuid
from collections.abc import Callable
from datetime import date
from random import Random

# The types below that are not built in.
CREATE_TYPES = r"""
    CREATE TYPE mood AS ENUM ('plain', 'quo"te', 'back\slash', '', '漢');
    CREATE TYPE pair AS (label text, flag boolean, at timestamptz);
    CREATE DOMAIN positive AS numeric(10,3) CHECK (VALUE > 0);
    CREATE DOMAIN switch AS boolean"""

Generator = Callable[[Random], str]

_SPECIAL = "\"'\\/%{}[](),.:;$ \t\n\r\b\f\x01\x1f\x7f\x80\u2028\u2029\ufeff\uffff\U0010ffff"


def character(rng: Random) -> str:
    """Anything that PostgreSQL can store: all but NUL and the surrogates."""
    if rng.random() < 0.4:
        return rng.choice(_SPECIAL)
    low, high = rng.choice([(1, 0x7F), (0x80, 0x7FF), (0x800, 0xD7FF), (0xE000, 0x10FFFF)])
    return chr(rng.randint(low, high))


def text(rng: Random) -> str:
    """Plain runs of varied length put the other characters at every offset of a vector."""
    runs = ("x" * rng.choice([0, 0, rng.randrange(40)]) for _ in range(rng.randrange(8)))
    return "".join(run + character(rng) for run in runs)


def name(rng: Random) -> str:
    """At most 60 bytes, which leaves room for a suffix."""
    return "".join(character(rng) for _ in range(rng.randint(1, 15)))


def _one_of(*values: str) -> Generator:
    return lambda rng: rng.choice(values)


def _or_edge(usual: Generator, *edges: str) -> Generator:
    return lambda rng: rng.choice(edges) if rng.random() < 0.3 else usual(rng)


def _integer(bits: int) -> Generator:
    limit = 1 << (bits - 1)
    return _or_edge(
        lambda rng: str(rng.randrange(-limit, limit) >> rng.randrange(bits)),
        *map(str, (-limit, limit - 1)),
    )


def _float(code: str) -> Generator:
    return _or_edge(
        lambda rng: repr(struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0]),
        *("NaN", "Infinity", "-Infinity", "-0", "0.1", "1e15", "1e-5"),
    )


def _decimal(digits: int, exponents: range) -> Generator:
    def generate(rng: Random) -> str:
        limit = 10 ** rng.randint(1, digits)
        return f"{rng.randrange(1 - limit, limit)}e{rng.choice(exponents)}"

    return generate


def _bytea(rng: Random) -> str:
    return "\\x" + rng.randbytes(rng.randrange(70)).hex()


def _date(rng: Random) -> str:
    return date.fromordinal(rng.randint(1, date.max.toordinal())).isoformat()


def _time(rng: Random) -> str:
    fraction = rng.choice([0, 500_000, 1, rng.randrange(1_000_000)])
    return f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}.{fraction:06}"


def _zone(rng: Random) -> str:
    return rng.choice(["+00", "+05:45", "-11", "+14"])


def _interval(rng: Random) -> str:
    months, days, micros = (rng.choice([0, rng.randint(-(10**n), 10**n)]) for n in (3, 4, 12))
    return f"{months} months {days} days {micros} microseconds"


def _json(rng: Random) -> str:
    value = rng.choice([None, text(rng), {text(rng): [text(rng), rng.random(), True, None]}])
    return json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _array(element: Generator) -> Generator:
    def generate(rng: Random) -> str:
        items = [rng.choice(["NULL", _quoted(element(rng))]) for _ in range(rng.randrange(4))]
        return "{" + ",".join(items) + "}"

    return generate


_DISTANT = ("infinity", "-infinity", "4713-01-01 BC", "0001-12-31 BC", "294276-12-30")
_BOOLEAN = _one_of("true", "false")
_TIMESTAMPTZ = _or_edge(lambda rng: f"{_date(rng)} {_time(rng)}{_zone(rng)}", *_DISTANT)

# For each type, a generator of its input text.
TYPES: dict[str, Generator] = {
    "boolean": _BOOLEAN,
    "smallint": _integer(16),
    "integer": _integer(32),
    "bigint": _integer(64),
    "oid": _one_of("0", "4294967295"),
    "real": _float("f"),
    "double precision": _float("d"),
    "numeric": _or_edge(_decimal(45, range(-40, 20)), "NaN", "Infinity", "-Infinity", "0.000"),
    "numeric(12,4)": _decimal(12, range(-6, -3)),
    "money": _or_edge(
        lambda rng: f"{rng.randint(-(10**9), 10**9)}.{rng.randrange(100):02}",
        *("-92233720368547758.08", "92233720368547758.07", "-0.01", "0"),
    ),
    "text": text,
    "character varying(400)": text,
    "character(20)": name,
    "name": name,
    '"char"': _one_of("a", '"', "\\", "\\377", ""),
    "bytea": _bytea,
    "uuid": lambda rng: str(uuid.UUID(bytes=rng.randbytes(16))),
    "date": _or_edge(_date, *_DISTANT, "5874897-12-31"),
    "time": _or_edge(_time, "24:00:00"),
    "timetz": lambda rng: _time(rng) + _zone(rng),
    "timestamp": _or_edge(lambda rng: f"{_date(rng)} {_time(rng)}", *_DISTANT),
    "timestamptz": _TIMESTAMPTZ,
    "interval": _interval,
    "json": _json,
    "jsonb": _json,
    "jsonpath": _one_of('$.a[*] ? (@ like_regex "\\\\d")', 'strict $."b c"'),
    "xml": _one_of('<a b="c">&lt;é\\</a>', "plain text"),
    "bit(5)": lambda rng: f"{rng.getrandbits(5):05b}",
    "bit varying": lambda rng: f"{rng.getrandbits(70):b}",
    "inet": _one_of("192.0.2.1", "192.0.2.1/24", "2001:db8::1"),
    "macaddr": lambda rng: rng.randbytes(6).hex(":"),
    "pg_lsn": lambda rng: f"{rng.getrandbits(32):X}/{rng.getrandbits(32):X}",
    "point": lambda rng: f"({rng.random()!r},{rng.uniform(-1e30, 1e30)!r})",
    "tsvector": _one_of("'it''s':1A 'back\\\\slash':2", ""),
    "int4range": _one_of("empty", "[1,10)", "(,5]"),
    "tstzrange": lambda rng: f"[{_quoted(_TIMESTAMPTZ(rng))},)",
    "nummultirange": _one_of("{}", "{[1.50,2),(3,)}"),
    "integer[]": _or_edge(_array(_integer(32)), "{{1,2},{3,4}}", "[-1:0]={7,8}"),
    "text[]": _array(text),
    "boolean[]": _array(_BOOLEAN),
    "bytea[]": _array(_bytea),
    "double precision[]": _array(_float("d")),
    "interval[]": _array(_interval),
    "timestamptz[]": _array(_TIMESTAMPTZ),
    "mood": _one_of("plain", 'quo"te', "back\\slash", "", "漢"),
    "pair": lambda rng: f"({_quoted(text(rng))},{_BOOLEAN(rng)},{_quoted(_TIMESTAMPTZ(rng))})",
    "positive": lambda rng: f"{rng.randint(1, 10**9)}e-3",
    "switch": _BOOLEAN,
}
