"""Measures ces beside other ways to get changes out of PostgreSQL."""

import argparse
import importlib
import os
import pkgutil
from contextlib import ExitStack
from types import ModuleType

from . import sections, shapes
from .rig import Rig


def modules(package: ModuleType) -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    return {name: importlib.import_module(f"{package.__name__}.{name}") for name in names}


def main() -> None:
    all_sections, all_shapes = modules(sections), modules(shapes)
    parser = argparse.ArgumentParser(prog="make bench BENCH_ARGS=...", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=all_sections, default=list(all_sections))
    parser.add_argument("--shapes", nargs="+", choices=all_shapes, default=list(all_shapes))
    parser.add_argument(
        "--only", nargs="+", default=[], metavar="NAME", help="drainers to run, such as ces no-op"
    )
    parser.add_argument("--scale", type=float, default=1, help="size of the backlogs (default 1)")
    parser.add_argument("--runs", type=int, default=5, help="runs behind each median (default 5)")
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be positive")

    with ExitStack() as servers:
        chosen = [all_shapes[name].SHAPE for name in options.shapes]
        rig = Rig(servers, chosen, options.only, options.scale, options.runs)
        version = rig.cluster.admin.value("SHOW server_version")
        cores = len(os.sched_getaffinity(0))
        print(f"PostgreSQL {version}, {cores} cores, scale {rig.scale:g}, medians of {rig.runs}")
        for name in options.sections:
            all_sections[name].run(rig)


if __name__ == "__main__":
    main()
