"""160,000 pgbench transactions, each of three updates and an insert."""

from harness import Database

from . import Shape

TRANSACTIONS = 160_000
CHANGES_PER_TRANSACTION = 4


def create(db: Database, scale: float) -> list[str]:
    db.run("pgbench", "--initialize", "--init-steps=dtGvp", f"--scale={max(1, round(10 * scale))}")
    return ["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"]


def write(db: Database, scale: float) -> int:
    transactions = max(1, round(TRANSACTIONS * scale))
    db.run(
        "pgbench",
        *("--no-vacuum", "--protocol=prepared", "--random-seed=1"),
        f"--transactions={transactions}",
    )
    return transactions * CHANGES_PER_TRANSACTION


SHAPE = Shape("OLTP", create, write)
