"""Which errors an application or a DBA may get."""

import re

from ..step import Violation

# The tables of docs/reference/ddl.md and docs/reference/cdc.md.
_REFUSED_BY_DEFAULT = re.compile(
    r"^cannot .*(which is tracked by|of (stream group|capture instance) )"
)
_ALWAYS_REFUSED = re.compile(
    r"^cannot (make table .* unlogged|weaken the replica identity|change the access method)"
    r"|row filter|is partitioned by|^a publication would make"
)
_REFUSED_FOR_CAPTURE = re.compile(r"capture instance|change table")
_SERIALIZATION = "could not serialize access due to a concurrent change to tracked table"

# What PostgreSQL itself says of a statement that does not fit the tables or their rows.
_ORDINARY = re.compile(r"0A|21|22|23|25001|2B|3F|40001|42(?!P10|501)|54|55000|55006|55P04")

# Nothing but ces can be the cause of an error that names these. "audit" is an event trigger's.
_OURS = re.compile(
    r"\b(ces|ces_internal|cdc)\.|_ct\b|replica identity|relation .audit", re.IGNORECASE
)


def _describe(error):
    diag = error.diag
    parts = [diag.sqlstate, str(error), diag.context, diag.source_file]
    return " | ".join(part for part in parts if part)


def _kind(error):
    """The message without its names."""
    return re.sub(r'"[^"]*"|\S*\d\S*', "_", error.diag.message_primary or str(error))[:80]


def _is_ordinary(world, error):
    # PostgreSQL names the first column that it finds, which may be ours though the table has one.
    if pinned := re.match(r'cannot alter type "(.*)" because ', str(error)):
        return world.catalog.has_column_of(pinned[1])
    if error.sqlstate == "2BP01" and error.diag.message_detail:
        return not all(map(_OURS.search, error.diag.message_detail.splitlines()))
    # A default revocation reaches the constructors of a range type, which a superuser owns.
    if str(error).startswith("permission denied for function y"):
        return True
    return _ORDINARY.match(error.sqlstate or "") and not _OURS.search(_describe(error))


def _allows_all(world, message):
    """Whether the group that refused was to be told of the statement instead."""
    named = re.search(r'stream group "(\w+)"', message)
    group = named and world.groups.get(named[1])
    return bool(group) and group.options.get("ddl_events") and not world.site.is_first_release


def judge_statement(world, error):
    message = error.diag.message_primary or ""
    if error.diag.message_hint and (
        _ALWAYS_REFUSED.search(message)
        or _REFUSED_FOR_CAPTURE.search(message)
        or message.startswith(_SERIALIZATION)
        or (_REFUSED_BY_DEFAULT.search(message) and not _allows_all(world, message))
    ):
        return
    if not _is_ordinary(world, error):
        raise Violation(f"the application got an error: {_kind(error)}", _describe(error))


def judge_routine(world, error):
    """A routine may refuse its arguments, or the moment, in words of its own."""
    is_refusal = error.diag.message_hint and not (error.sqlstate or "XX").startswith(("XX", "40P"))
    if not is_refusal and not _is_ordinary(world, error):
        raise Violation(f"a routine failed: {_kind(error)}", _describe(error))
