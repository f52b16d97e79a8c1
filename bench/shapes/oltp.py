"""160,000 of pgbench's transactions, each of three updates and an insert."""

from harness import Database

from . import Shape, scaled

TRANSACTIONS = 160_000
CHANGES_PER_TRANSACTION = 4
BRANCHES = 10


def create(db: Database, scale: float) -> list[str]:
    branches = scaled(BRANCHES, min(scale, 1))
    db.run("pgbench", "--initialize", "--init-steps=dtGvp", f"--scale={branches}")
    return ["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"]


def write(db: Database, scale: float) -> int:
    """In the server, which writes the same log as pgbench does in a fraction of the time."""
    transactions = scaled(TRANSACTIONS, scale)
    db.execute(f"""
        DO $$
        DECLARE
            branches int := (SELECT count(*) FROM pgbench_branches);
            account int; teller int; branch int; amount int;
        BEGIN
            PERFORM setseed(0);
            FOR i IN 1..{transactions} LOOP
                account := 1 + floor(random() * 100000 * branches);
                teller := 1 + floor(random() * 10 * branches);
                branch := 1 + floor(random() * branches);
                amount := floor(random() * 10001) - 5000;
                UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
                UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
                UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
                INSERT INTO pgbench_history VALUES (teller, branch, account, amount, now());
                COMMIT;
            END LOOP;
        END $$""")
    return transactions * CHANGES_PER_TRANSACTION


SHAPE = Shape("OLTP", create, write)
