"""Add the members of the fleet, the counts of fallbacks and findings, and the observed boots.

It only adds, so a running worker of an earlier format goes on. A dump of an earlier format that is
loaded over this one leaves the new tables behind.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("members", "counts", "observations"):
        op.execute(f"DROP TABLE IF EXISTS {name}")
    op.create_table(
        "members",
        sa.Column("kind", sa.String(16), primary_key=True),
        sa.Column("name", sa.String(255), primary_key=True),
        sa.Column(
            "facts", sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb"), nullable=False
        ),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    op.create_table(
        "counts",
        sa.Column("subject", sa.String(16), primary_key=True),
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("amount", sa.BigInteger, nullable=False),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    op.create_table(
        "observations",
        sa.Column("server_id", sa.String(255), primary_key=True),
        sa.Column("name", sa.String(300), primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column(
            "facts", sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb"), nullable=False
        ),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
