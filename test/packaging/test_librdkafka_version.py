"""A librdkafka that is too old stops the build."""

import subprocess
from pathlib import Path

import pytest

HEADER = Path(__file__).parents[2] / "src/dest/kafka/library.h"


@pytest.mark.parametrize(("version", "builds"), [("0x010802ff", False), ("0x020002ff", True)])
def test_the_build_checks_librdkafka(tmp_path, version, builds):
    (tmp_path / "librdkafka").mkdir()
    (tmp_path / "librdkafka/rdkafka.h").write_text(f"#define RD_KAFKA_VERSION {version}\n")
    command = ["cc", "-E", f"-I{tmp_path}", str(HEADER)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert (result.returncode == 0) == builds
    assert ("needs librdkafka 2.0" in result.stderr) != builds


def test_no_file_gets_librdkafka_without_the_check():
    sources = HEADER.parents[2].rglob("*.[ch]")
    assert [path for path in sources if "<librdkafka/" in path.read_text()] == [HEADER]
