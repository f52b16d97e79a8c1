"""Each released manual's examples still work: its own tests of them run against today's ces."""

import shutil
import sys

import pytest

from harness import programs, releases
from harness.installation import CHECKOUT

# Wherever that release kept them.
TESTS = ["test_docs.py", "test_cdc_manual.py"]


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("version", sorted(releases.frozen_checksums(CHECKOUT)))
def test_the_examples_still_work(version, tmp_path):
    source = tmp_path / "release"
    source.mkdir()
    releases.unpack_release(CHECKOUT, version, source)
    tests = [next(source.glob(f"test/**/{name}")) for name in TESTS]

    # Today's harness starts the servers, but must not lead the tests to today's pages.
    shutil.rmtree(source / "test/harness")
    shutil.copy(CHECKOUT / "test/conftest.py", source / "test")
    for test in tests:
        located = f"from pathlib import Path; CHECKOUT = Path({str(source)!r})"
        text = test.read_text().replace("from harness.installation import CHECKOUT", located)
        test.write_text(text)

    report = programs.run(
        [sys.executable, "-m", "pytest", "-v", "-k", "examples", *tests], cwd=source
    )
    print(report)
    assert "test_the_examples_run[README.md] PASSED" in report
    assert "test_cdc_manual.py::test_examples PASSED" in report
