import sqlalchemy as sa
from alembic import op

revision = "0008_changed_keys"
down_revision = "0007_prices_in_cents"


def upgrade():
    op.drop_constraint("loan_pkey", "loan")
    op.create_primary_key("loan_pkey", "loan", ["branch", "id"])
    op.add_column("visit", sa.Column("id", sa.Integer, sa.Identity()))
    op.create_primary_key("visit_pkey", "visit", ["id"])
