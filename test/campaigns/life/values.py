"""SQL expressions for values. Those of a key column differ whenever the number does."""

SECRET = "SECRET"

# The column that filters read. Rows whose level is not below 2 are private.
LEVEL = "l1"

_PLAIN = {
    "smallint": "{n} % 30000",
    "integer": "{n}",
    "bigint": "{n}",
    "numeric": "{n}.2345",
    "double precision": "{n}.25",
    "real": "{n}.5",
    "boolean": "{n} % 2 = 0",
    "uuid": "md5('{n}')::uuid",
    "date": "date '2001-01-01' + {n}",
    "timestamp": "timestamp '2001-01-01' + interval '{n}.5 s'",
    "interval": "interval '{n} minutes'",
    "bytea": "decode(md5('{n}'), 'hex')",
    "jsonb": """'{{"n": {n}, "a": [null, "\\"é"]}}'""",
    "json": """'{{"n": {n}}}'""",
    "inet": "inet '10.0.0.0' + {n}",
    "integer[]": "'{{{n},NULL}}'",
    "text[]": "ARRAY['a {n}', '\"']",
    "int4range": "int4range({n}, {n} + 1)",
}
BUILT_IN = [*_PLAIN, "text", "text", "varchar(40)", "char(12)", "numeric(12,4)", "timestamptz"]

_TEXTS = {
    "'v{n}'": 12,
    "''": 1,
    "E'\"{n}\\n\\\\ é漢''🙂'": 2,
    # This one does not compress, and so is stored out of line.
    "(SELECT string_agg(md5(i || '{n}'), '') FROM generate_series(1, 280) AS i)": 3,
    # This one's event is split.
    "repeat('{n} ', 30000)": 0.3,
}


def _of_type(rng, catalog, oid, name, n, is_key):
    if user := catalog.types.get(oid):
        return _of_user_type(rng, catalog, user, n)
    if name == "text" and not is_key:
        return rng.choices(list(_TEXTS), list(_TEXTS.values()))[0].format(n=n)
    base = name.split("(")[0].split(" with")[0]
    return _PLAIN.get(base, "'{n}'").format(n=n)


def _of_user_type(rng, catalog, user, n):
    match user.kind:
        case "e":
            return f"'{rng.choice(user.labels)}'::{user.name}"
        case "r":
            return f"'[{n},{n + 2})'::{user.name}"
        case "c":
            fields = [_of_type(rng, catalog, a.type_oid, a.type, n, True) for a in user.attributes]
            return f"ROW({', '.join(fields)})::{user.name}"
    inner = _of_type(rng, catalog, user.inner_oid, user.inner, n, True)
    return f"ARRAY[{inner}]" if user.kind == "a" else inner


def value(rng, catalog, column, n):
    if column.stem == "k1":
        return str(n)
    if column.stem == LEVEL:
        return rng.choices(["'0'", "'1'", "'7'", f"'9 {SECRET}'"], [4, 4, 2, 1])[0]
    if column.stem[0] == "s":
        return f"'{SECRET} {n}'"
    if column.stem[0] == "f":
        return f"repeat('x', {rng.randrange(56)})"
    is_key = column.stem[0] == "k"
    if not is_key and not column.not_null and rng.random() < 0.15:
        return "NULL"
    return _of_type(rng, catalog, column.type_oid, column.type, n, is_key)
