"""Earlier and later releases of ces, and what an upgrade between two must preserve."""

import difflib
import fcntl
import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import pytest

from . import programs
from .database import Database
from .installation import CHECKOUT, git, make
from .paths import built


def version_of(source: Path) -> str:
    (version,) = re.findall(r"default_version = '(.*)'", (source / "ces.control").read_text())
    return str(version)


def parts(source: Path) -> list[Path]:
    listed = re.findall(r"(?m)^[a-z].*", (source / "src/api/parts.list").read_text())
    return [source / "src" / name for name in listed]


def script_checksum(source: Path) -> str:
    script = f"ces--{version_of(source)}.sql"
    make(source, script)
    return hashlib.sha256((source / script).read_bytes()).hexdigest()


def _releases(source: Path) -> list[tuple[str, str, str]]:
    return re.findall(r"(?m)^(\d\S*) (\w+) (\w+)$", (source / "upgrades/releases.list").read_text())


def frozen_checksums(source: Path) -> dict[str, str]:
    """By version; "make freeze" writes them."""
    return {version: checksum for version, _, checksum in _releases(source)}


def release_commit(source: Path, version: str) -> str:
    return next(commit for released, commit, _ in _releases(source) if released == version)


def unpack_release(repository: Path, version: str, directory: Path) -> None:
    archive = directory / "source.tar"
    git(repository, "archive", f"--output={archive}", release_commit(repository, version))
    programs.run(["tar", "-xf", archive, "-C", directory])


def build_release(repository: Path, version: str, source: Path) -> None:
    """Builds a release from git's history, unless "source" has it already."""
    # Tests in another process may want the same one.
    with source.with_name(f"{source.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _build_release(repository, version, source)


def _build_release(repository: Path, version: str, source: Path) -> None:
    if not source.exists():
        unpacked = Path(tempfile.mkdtemp(dir=source.parent))
        unpack_release(repository, version, unpacked)
        unpacked.rename(source)
    make(source)
    if script_checksum(source) != frozen_checksums(repository)[version]:
        raise RuntimeError(f"{source} does not hold release {version}")


def released(version: str) -> Path:
    """The release's source, which is built once and then kept in the stage."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("earlier releases are built from git's history")
    source = built("").parent / f"release-{release_commit(CHECKOUT, version)}"
    build_release(CHECKOUT, version, source)
    return source


def rewrite(file: Path, text: str) -> None:
    """Replaces the file, which may be a link into the checkout."""
    file.parent.mkdir(exist_ok=True)
    file.unlink(missing_ok=True)
    file.write_text(text)


def write_next_release(source: Path, additions: str, upgrade: str) -> str:
    """Turns a source tree into that of a later version, which it returns.

    Only the install script gets "additions", and only the update scripts get "upgrade".
    """
    old = version_of(source)
    new = f"{old}.1"
    control, listed, releases = (
        source / name for name in ("ces.control", "src/api/parts.list", "upgrades/releases.list")
    )
    if old not in frozen_checksums(source):
        rewrite(releases, f"{releases.read_text()}{old} HEAD {script_checksum(source)}\n")
        rewrite(source / f"upgrades/from-{old}.sql", "")
    rewrite(control, control.read_text().replace(f"'{old}'", f"'{new}'"))
    rewrite(listed, f"{listed.read_text()}additions/tables.sql\n")
    rewrite(source / "src/additions/tables.sql", additions)
    rewrite(source / f"upgrades/from-{old}.data.sql", upgrade)
    return new


def build_next_release(
    source: Path, additions: str, upgrade: str, edit: Callable[[Path], None] | None = None
) -> str:
    """Reuses the stage's objects, but for the one that checks the version."""
    shutil.copytree(built(""), source, symlinks=True)
    version = write_next_release(source, additions, upgrade)
    if edit:
        edit(source)
    for target in source.rglob("*.o"):
        target.touch()
    (source / "src/catalog/version.o").unlink()
    make(source)
    return version


_MEMBERSHIP = """
    SELECT 'member ' || pg_describe_object(classid, objid, 0)
    FROM pg_depend JOIN pg_extension AS e ON e.oid = refobjid
    WHERE deptype = 'e' AND extname = 'ces'
    UNION ALL
    SELECT format('dumped %s %s', relid::regclass, condition)
    FROM pg_extension, unnest(extconfig, extcondition) AS c(relid, condition) WHERE extname = 'ces'
    ORDER BY 1
"""


def definitions(db: Database) -> list[str]:
    """Every object's definition, privileges and comments, as lines.

    pg_dump knows every kind of object, but skips an extension's; so it gets a copy in which
    they belong to none.
    """
    lines = db.column(_MEMBERSHIP)
    db.close()
    copy = Database(db.cluster, f"{db.name}_copy")
    db.cluster.admin.execute(f"CREATE DATABASE {copy.name} TEMPLATE {db.name}")
    try:
        copy.execute("""
            DELETE FROM pg_depend
            WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'ces');
            DELETE FROM pg_init_privs WHERE privtype = 'e';
            UPDATE pg_extension SET extconfig = NULL, extcondition = NULL
        """)
        dump = copy.run("pg_dump", "--schema-only")
    finally:
        copy.drop()
    return lines + [line for line in dump.splitlines() if not re.match(r"\\(un)?restrict ", line)]


def differences(fresh: list[str], upgraded: list[str]) -> str:
    return "\n".join(difflib.unified_diff(fresh, upgraded, "fresh", "upgraded", lineterm=""))
