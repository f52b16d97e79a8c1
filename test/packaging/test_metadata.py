"""What PGXN and the packages say of ces agrees with the control file and with the code."""

import json
import re

import pytest

from harness import programs
from harness.installation import CHECKOUT, make
from harness.releases import rewrite, version_of

VERSION = version_of(CHECKOUT)


def read(name):
    return (CHECKOUT / name).read_text()


def supported_majors():
    lowest, beyond = re.search(
        r"NUM < (\d\d)0000 .*NUM >= (\d\d)0000", read("src/compat.h")
    ).groups()
    return range(int(lowest), int(beyond))


def test_meta_json_describes_the_extension_of_the_control_file():
    meta = json.loads(read("META.json"))
    (comment,) = re.findall(r"(?m)^comment = '(.*)'$", read("ces.control"))
    three_numbers = ".".join([*VERSION.split("."), "0"][:3])
    extension = meta["provides"]["ces"]
    majors = supported_majors()

    assert (meta["name"], meta["license"]) == ("ces", "postgresql")
    assert meta["version"] == extension["version"] == three_numbers
    assert meta["abstract"] == comment.replace("''", "'")
    assert all((CHECKOUT / extension[key]).is_file() for key in ("file", "docfile"))
    needed = meta["prereqs"]["runtime"]["requires"]["PostgreSQL"]
    assert needed == f">= {majors.start}.0.0, < {majors.stop}.0.0"


def test_debian_builds_for_the_supported_majors():
    assert read("debian/pgversions").split() == [str(major) for major in supported_majors()]


def test_debians_control_file_is_made_from_its_template():
    (major,) = re.findall(r"Package: postgresql-(\d+)-ces", read("debian/control"))
    assert read("debian/control") == read("debian/control.in").replace("PGVERSION", major)


def test_debian_ships_the_licence():
    _, _, terms = read("LICENSE").split("\n\n", 2)
    lines = [f" {line or '.'}\n" for line in terms.splitlines()]
    assert read("debian/copyright").endswith("".join(lines))


def test_the_packages_ask_for_the_librdkafka_that_the_code_needs():
    (lowest,) = re.findall(r"CES_LOWEST_RDKAFKA 0x(..)(..)", read("src/dest/kafka/library.h"))
    asked = re.findall(
        r"librdkafka\S* +\(?>= ([\d.]+)", read("debian/control.in") + read("packaging/ces.spec")
    )
    assert asked == [".".join(str(int(part, 16)) for part in lowest)] * 3


def test_every_package_has_the_version_of_the_control_file():
    make(CHECKOUT, "check-versions")


@pytest.fixture(scope="module")
def links(tmp_path_factory):
    directory = tmp_path_factory.mktemp("links")
    programs.run(["cp", "-R", "--symbolic-link", *CHECKOUT.glob("[!.]*"), directory])
    return directory


@pytest.mark.parametrize("name", ["META.json", "debian/changelog", "packaging/ces.spec"])
def test_no_archive_is_made_while_a_version_lags(links, name):
    rewrite(links / name, read(name).replace(VERSION, "0.9", 1))
    with pytest.raises(RuntimeError, match=f"{name} does not have the version of ces.control"):
        make(links, "dist")
    rewrite(links / name, read(name))
