"""The examples in docs/cdc.md work as they stand."""

import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "cdc.md"


def test_examples(db, tmp_path):
    def run(example):
        (tmp_path / "example.sql").write_text(example)
        options = "--no-psqlrc", "--no-align", "--set=ON_ERROR_STOP=1"
        return db.run("psql", *options, "--file", tmp_path / "example.sql")

    examples = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.S)
    start, load, poll, by_time, new_column, restart = examples
    db.execute("CREATE TABLE orders (id int PRIMARY KEY, item text)")
    db.execute("INSERT INTO orders VALUES (9, 'old')")
    assert "|1|kettle" in run(start)
    run(load)
    db.execute("UPDATE orders SET id = 2 WHERE id = 9; UPDATE orders SET item = 'mug' WHERE id = 1")
    db.call("sys.sp_cdc_scan")
    for _ in "with changes", "caught up":
        run(poll)
        assert db.rows("TABLE etl.orders ORDER BY id") == [(1, "mug"), (2, "kettle")]

    assert "1|mug|UN|1" in run(by_time)
    run(new_column)
    db.execute("UPDATE orders SET note = 'gift' WHERE id = 1")
    db.call("sys.sp_cdc_scan")
    assert db.column("SELECT note FROM cdc.orders_v2_ct WHERE __$operation = 4") == ["gift"]

    assert "(0 rows)" in run(restart)
