from alembic import op

revision = "0010_replaced_table"
down_revision = "0009_renamed_table"


def upgrade():
    op.execute("LOCK TABLE loan")
    op.execute("CREATE TABLE new_loan AS SELECT id, days FROM loan")
    op.create_primary_key("new_loan_pkey", "new_loan", ["id"])
    op.drop_table("loan")
    op.rename_table("new_loan", "loan")
