"""Let the ledger name its cloud, and drop the counts with which clean-up paused itself.

MariaDB commits at each change of a table, so a migration that was interrupted can be run again.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    found = sa.inspect(op.get_bind())
    if not found.has_table("cloud"):
        op.create_table(
            "cloud",
            sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("url", sa.Text, nullable=False),
            sa.Column("region", sa.String(255), nullable=False),
            mysql_charset="utf8mb4",
            mysql_collate="utf8mb4_bin",
        )
    if found.has_table("cleanups"):
        op.drop_table("cleanups")
    columns = {each["name"] for each in found.get_columns("service")}
    with op.batch_alter_table("service") as batch:
        for name in sorted(columns & {"tripped", "unchecked_until"}):
            batch.drop_column(name)
