import sqlalchemy as sa
from alembic import op

revision = "0002_new_defaults"
down_revision = "0001_initial"


def upgrade():
    op.add_column(
        "author", sa.Column("country", sa.String(8), nullable=False, server_default="none")
    )
    op.add_column("book", sa.Column("token", sa.Uuid, server_default=sa.func.gen_random_uuid()))
    op.add_column(
        "book", sa.Column("seen", sa.DateTime(timezone=True), server_default=sa.func.now())
    )
    op.add_column("loan", sa.Column("number", sa.BigInteger, sa.Identity()))
    op.add_column("visit", sa.Column("people", sa.Integer, server_default="1"))
