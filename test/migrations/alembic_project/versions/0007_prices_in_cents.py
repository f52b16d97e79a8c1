import sqlalchemy as sa
from alembic import op

revision = "0007_prices_in_cents"
down_revision = "0006_changed_types"


def upgrade():
    op.alter_column(
        "book", "price", type_=sa.Integer, postgresql_using="price * 100", new_column_name="cents"
    )
