"""Add the workers' heartbeat, the brake on clean-up, and marks on servers and operations.

It only adds, so a worker of the first format that is running goes on. A dump of the first format
that is loaded over this one leaves the two new tables behind, with another history in them.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("service", "cleanups"):
        op.execute(f"DROP TABLE IF EXISTS {name}")
    op.create_table(
        "service",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("epoch", sa.BigInteger, nullable=False),
        sa.Column("beats", sa.BigInteger, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("serving_since", sa.Double, nullable=False),
        sa.Column("paused_at", sa.Double),
        sa.Column("pause_reason", sa.String(255)),
        sa.Column("tripped", sa.Boolean),
        sa.Column("unchecked_until", sa.Double),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "cleanups",
        sa.Column("server_id", sa.String(64), primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    op.add_column("servers", sa.Column("undecided_at", sa.Double))
    op.add_column("servers", sa.Column("launched", sa.Boolean))
    op.add_column("servers", sa.Column("taken_until", sa.Double))
    op.create_index("servers_undecided", "servers", ["undecided_at"])
    op.add_column("operations", sa.Column("epoch", sa.BigInteger))
    op.add_column("operations", sa.Column("awaited_until", sa.Double))
