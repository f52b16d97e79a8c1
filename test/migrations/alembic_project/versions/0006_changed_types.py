import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0006_changed_types"
down_revision = "0005_removed_label"


def upgrade():
    op.alter_column("author", "born", type_=sa.Integer, postgresql_using="born::integer")
    op.alter_column("book", "id", type_=sa.BigInteger)
    op.alter_column(
        "book",
        "added",
        type_=sa.DateTime(timezone=True),
        postgresql_using="added AT TIME ZONE 'UTC'",
    )
    op.alter_column("book", "facts", type_=postgresql.JSONB, postgresql_using="facts::jsonb")
