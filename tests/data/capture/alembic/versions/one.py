import sqlalchemy as sa
from alembic import op

revision, down_revision = "one", None


def upgrade():
    op.create_table(
        "orders", sa.Column("id", sa.Integer, primary_key=True), sa.Column("total", sa.Integer)
    )
    op.execute("UPDATE orders SET total = 0 WHERE total IS NULL")
