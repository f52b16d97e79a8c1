import sqlalchemy as sa
from alembic import op

revision = "0011_deleted_table"
down_revision = "0010_replaced_table"


def upgrade():
    op.drop_table("fine")
    sa.Enum(name="reason").drop(op.get_bind())
