"""A few histories; "make life" lives many. docs/architecture.md lists the variables."""

import os
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness.installation import Installation
from harness.releases import released
from life import history
from life.site import Site
from life.step import Step

HISTORIES = int(os.environ.get("LIFE_HISTORIES") or 6)
FIRST_SEED = int(os.environ.get("LIFE_SEED") or 1)
SHARDS = int(os.environ.get("LIFE_PROCESSES") or 1)
SHRINK_SECONDS = int(os.environ.get("LIFE_SHRINK_SECONDS") or 0)
RELEASE = os.environ.get("LIFE_RELEASE")
SKIPPED = os.environ.get("LIFE_SKIP")
SCRIPT = os.environ.get("LIFE_SCRIPT")
RESULTS = Path(os.environ.get("LIFE_RESULTS") or "results/life")


def has_real_broker(seed):
    return seed % 24 == 0


@pytest.fixture
def site():
    with ExitStack() as stack:
        if RELEASE:
            source = released(RELEASE)
            stack.enter_context(Installation()).install(source)
        yield stack.enter_context(closing(Site()))


def report(name, failed):
    RESULTS.mkdir(parents=True, exist_ok=True)
    script = RESULTS / f"{name}.script"
    comment = "".join(f"# {line}\n" for line in str(failed.violation).splitlines())
    script.write_text(comment + "".join(f"{step}\n" for step in failed.steps))
    script.with_suffix(".log").write_text(failed.log)
    return f"{script} ({len(failed.steps)} steps): {failed.violation}"


@pytest.mark.skipif(bool(SCRIPT), reason="a script is run instead")
@pytest.mark.timeout(120 + HISTORIES * (30 + SHRINK_SECONDS))
@pytest.mark.parametrize("shard", range(SHARDS))
def test_histories(site, shard):
    failures, counts = [], Counter()
    for seed in range(FIRST_SEED + shard, FIRST_SEED + HISTORIES, SHARDS):
        lived = history.from_seed(site, seed, has_real_broker(seed), SKIPPED)
        if lived.violation:
            failures.append(report(seed, history.shrink(site, lived, SHRINK_SECONDS)))
        else:
            counts += lived.counts + Counter(["clean histories"])
    print(dict(counts))
    assert not failures, "\n".join(failures)
    assert counts["rows compared with a topic"] + counts["rows compared with a change table"]


if SCRIPT:

    @pytest.mark.timeout(180 + SHRINK_SECONDS)
    def test_script(site):
        name = Path(SCRIPT).stem
        lines = Path(SCRIPT).read_text().splitlines()
        steps = [Step.parse(line) for line in lines if not line.startswith("#")]
        lived = history.from_steps(site, steps, name.isdigit() and has_real_broker(int(name)))
        assert not lived.violation, report(name, history.shrink(site, lived, SHRINK_SECONDS))
