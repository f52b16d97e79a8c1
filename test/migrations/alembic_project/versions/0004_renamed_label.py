from alembic import op

revision = "0004_renamed_label"
down_revision = "0003_added_label"


def upgrade():
    op.execute("INSERT INTO book (state) VALUES ('new')")
    op.execute("ALTER TYPE state RENAME VALUE 'new' TO 'shelved'")
