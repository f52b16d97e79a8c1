"""Each way of getting ces, installed outside the checkout, streams a row.

The Debian package needs a machine of its own: "make test-fresh FRESH_CASES=bare:deb" tries it.
"""

import shutil
import tarfile

import pytest

from harness import Cluster, Stream, programs
from harness.installation import CHECKOUT, Installation, git, make, pg_config
from harness.paths import built
from harness.releases import version_of

VERSION = version_of(CHECKOUT)

needs_git = pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is not a clone")


@pytest.fixture
def installation():
    with Installation() as installation:
        assert list(installation.root.rglob("ces.*")) == []
        yield installation


def check_streams_a_row(installation, broker):
    with Cluster() as cluster:
        db = cluster.create_database()
        db.execute("CREATE TABLE t (id int PRIMARY KEY)")
        stream = Stream.create(db, broker, "t")
        db.execute("INSERT INTO t VALUES (7)")
        assert [event.key for event in stream.events()] == [{"id": "7"}]
        assert db.value("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'").startswith(
            str(installation.root)
        )


@pytest.fixture
def source(tmp_path):
    """A source tree with nothing built in it, whatever the checkout holds."""
    ignored = shutil.ignore_patterns(".*", "*.o", "*.so", "*.pb-c.*", "ces--*.sql", "test", "dist")
    return shutil.copytree(CHECKOUT, tmp_path / "source", ignore=ignored)


@pytest.fixture
def build(tmp_path):
    (tmp_path / "build").mkdir()
    return tmp_path / "build"


@pytest.mark.parametrize("names_vpath", [False, True], ids=["as PostgreSQL's manual", "as Debian"])
def test_each_kind_of_file_builds_in_another_directory(source, build, names_vpath):
    before = sorted(source.rglob("*"))
    scripts = [f"ces--{VERSION}.sql", f"ces--1.0--{VERSION}.sql"]
    objects = ["schemas/ces.pb-c.o", "src/format/protobuf/envelope.o"]
    where = [f"--file={source}/Makefile", f"VPATH={source}"]
    make(build, *(where if names_vpath else ["--file=../source/Makefile"]), *scripts, *objects)

    for script in scripts:
        assert (build / script).read_bytes() == built(script).read_bytes()
    assert all((build / name).stat().st_size > 0 for name in objects)
    assert sorted(source.rglob("*")) == before


def test_another_directory_does_not_borrow_the_objects_of_the_source(source, build):
    (source / "ces_extension.o").touch()
    with pytest.raises(RuntimeError, match='run "make clean" there first'):
        make(build, f"--file={source}/Makefile", "ces_extension.o")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_build_in_another_directory(installation, source, build, mock):
    make(build, f"--file={source}/Makefile", "install", f"DESTDIR={installation.root}")
    check_streams_a_row(installation, mock)
    with Cluster() as cluster:
        cluster.allow_plugins("ces")
        check = ["installcheck", "REGRESS=stream_groups"]
        make(build, f"--file={source}/Makefile", *check, **cluster.environment())
    assert (build / "results/stream_groups.out").exists()


def test_a_package_needs_a_well_formed_maintainer(tmp_path):
    with pytest.raises(RuntimeError, match="is not of the form"):
        make(CHECKOUT, "deb", f"DIST_DIR={tmp_path}", "DEB_MAINTAINER=no address")
    assert list(tmp_path.iterdir()) == []


def test_a_library_that_the_server_could_not_load_is_noticed(tmp_path):
    def check(function):
        source = f"void {function}(void); void call(void) {{ {function}(); }}"
        library = tmp_path / f"{function}.so"
        programs.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source.encode())
        server = f"{pg_config('bindir')}/postgres"
        programs.run([CHECKOUT / "tools/check_symbols.sh", library, server])

    check("CommandCounterIncrement")
    with pytest.raises(RuntimeError, match="lacks from_a_later_release,"):
        check("from_a_later_release")


@pytest.mark.long
@pytest.mark.timeout(900)
@needs_git
def test_the_source_archive(installation, tmp_path, mock):
    make(CHECKOUT, "dist", f"DIST_DIR={tmp_path}")
    with tarfile.open(tmp_path / f"ces-{VERSION}.tar.gz") as archive:
        assert {f"ces-{VERSION}/META.json", f"ces-{VERSION}/LICENSE"} <= set(archive.getnames())
        archive.extractall(tmp_path)
    installation.install(tmp_path / f"ces-{VERSION}")
    check_streams_a_row(installation, mock)


@pytest.mark.long
@pytest.mark.timeout(900)
@needs_git
def test_a_clone_from_a_url(installation, tmp_path, mock):
    git(tmp_path, "clone", "--quiet", "--depth=1", CHECKOUT.as_uri(), "ces")
    installation.install(tmp_path / "ces")
    check_streams_a_row(installation, mock)
    assert git(tmp_path / "ces", "status", "--porcelain") == ""
