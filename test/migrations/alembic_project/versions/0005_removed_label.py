import sqlalchemy as sa
from alembic import op

revision = "0005_removed_label"
down_revision = "0004_renamed_label"


def upgrade():
    op.execute("LOCK TABLE book")
    op.execute("UPDATE book SET state = 'lost' WHERE state = 'mending'")
    op.execute("ALTER TYPE state RENAME TO former_state")
    state = sa.Enum("shelved", "lent", "lost", name="state")
    state.create(op.get_bind())
    op.alter_column("book", "state", type_=state, postgresql_using="state::text::state")
    op.execute("DROP TYPE former_state")
