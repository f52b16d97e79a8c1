from alembic import op

revision = "0009_renamed_table"
down_revision = "0008_changed_keys"


def upgrade():
    op.rename_table("author", "writer")
    op.alter_column("book", "author_id", new_column_name="writer_id")
    op.drop_column("writer", "country")
