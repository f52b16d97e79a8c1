import json

import pytest


@pytest.fixture
def apply(db):
    """apply(document) returns the rows of ces.apply(), as dictionaries."""

    def run(document, **options):
        dry_run = options.get("dry_run", 0)
        return db.dicts("SELECT * FROM ces.apply(%s, %s)", json.dumps(document), dry_run)

    return run
