from alembic import op

revision = "0003_added_label"
down_revision = "0002_new_defaults"


def upgrade():
    with op.get_context().autocommit_block():
        op.execute("ALTER TYPE state ADD VALUE 'mending' BEFORE 'lost'")
