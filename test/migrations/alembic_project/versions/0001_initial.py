import sqlalchemy as sa
from alembic import op

revision = "0001_initial"
down_revision = None


def upgrade():
    op.create_table(
        "author",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String(30), nullable=False),
        sa.Column("born", sa.String(8)),
    )
    op.create_table(
        "book",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("author_id", sa.Integer, sa.ForeignKey("author.id", ondelete="CASCADE")),
        sa.Column("state", sa.Enum("new", "lent", "lost", name="state"), nullable=False),
        sa.Column("price", sa.Numeric(8, 2)),
        sa.Column("added", sa.DateTime),
        sa.Column("facts", sa.JSON),
    )
    op.create_table(
        "loan",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("branch", sa.Integer, nullable=False),
        sa.Column("days", sa.Integer),
    )
    op.create_table(
        "fine",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("reason", sa.Enum("late", "torn", name="reason")),
    )
    op.create_table("visit", sa.Column("door", sa.Integer), sa.Column("note", sa.Text))
