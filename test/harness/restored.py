"""A stream group in a restored copy of its database."""

from pathlib import Path

from .database import Database
from .stream import Stream


def restore(stream: Stream, copy: Database, tmp_path: Path) -> Stream:
    stream.db.run("pg_dump", "--format=custom", "--file", tmp_path / "dump")
    copy.run("pg_restore", "--exit-on-error", "--dbname", copy.name, tmp_path / "dump")
    return Stream(copy, stream.broker, stream.broker.new_topic(), stream.group)


def restart(stream: Stream) -> None:
    stream.db.call("ces.restart_stream", stream.group, f"{stream.broker.address}/{stream.topic}")
