"""Measures ces beside other ways to get changes out of PostgreSQL."""

import argparse
import importlib
import os
import pkgutil
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType

from . import sections, shapes
from .rig import Rig


def modules(package: ModuleType) -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    public = (name for name in names if not name.startswith("_"))
    return {name: importlib.import_module(f"{package.__name__}.{name}") for name in public}


def parse(section_names: list[str], shape_names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH_ARGS=...", description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=section_names, default=section_names)
    add("--shapes", nargs="+", choices=shape_names, default=shape_names)
    add("--only", nargs="+", default=[], metavar="NAME", help="drainers to run, such as ces no-op")
    add("--scale", type=float, default=1, help="size of the backlogs (default 1)")
    add("--runs", type=int, default=5, help="runs behind each median (default 5)")
    add(
        "--budget",
        type=float,
        default=20,
        metavar="SECONDS",
        help="a peer that has spent this long on one shape is not run again (default 20)",
    )
    add("--output", type=Path, metavar="DIRECTORY", help="where to write results.md and chart.svg")
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be positive")
    return options


def main() -> None:
    all_sections, all_shapes = modules(sections), modules(shapes)
    options = parse(list(all_sections), list(all_shapes))

    with ExitStack() as servers:
        chosen = [all_shapes[name].SHAPE for name in options.shapes]
        rig = Rig(servers, chosen, options.only, options.scale, options.runs, options.budget)
        if options.output:
            # Also after a failure, which should not cost the figures before it.
            servers.callback(rig.report.write, options.output)

        version = rig.cluster.admin.value("SHOW server_version")
        cores = len(os.sched_getaffinity(0))
        rig.report.preamble = (
            f"PostgreSQL {version}, {cores} cores, scale {rig.scale:g}, medians of up to"
            f" {rig.runs} runs. A ratio is ces's figure over that of its row."
        )
        print(rig.report.preamble)
        for name in options.sections:
            all_sections[name].run(rig)


if __name__ == "__main__":
    main()
