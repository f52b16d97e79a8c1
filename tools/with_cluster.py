"""Runs a command, such as "make installcheck" or psql, against a scratch cluster with ces."""

import subprocess
import sys

from harness import Cluster


def main(command: list[str]) -> int:
    with Cluster() as cluster:
        cluster.allow_plugins("ces")
        status = subprocess.run(command, env=cluster.environment(), close_fds=False).returncode
        cluster.stop()
        cluster.check_no_crash()
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
