import sqlalchemy as sa
from alembic import op

revision = "0012_flush"
down_revision = "0011_deleted_table"


def upgrade():
    op.execute("TRUNCATE writer, loan, visit RESTART IDENTITY CASCADE")
    op.bulk_insert(sa.table("writer", sa.column("name")), [{"name": "Anonymous"}])
