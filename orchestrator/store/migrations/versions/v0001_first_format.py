"""The first format."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

DOCUMENT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb")


def _create(name: str, *parts: sa.schema.SchemaItem) -> None:
    # Ids that differ in case are different ids.
    op.create_table(name, *parts, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin")


def upgrade() -> None:
    _create(
        "servers",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("caller", sa.String(64), nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("hold_until", sa.Double),
        sa.Column("debt_due", sa.Double),
        sa.Column("owed", sa.Integer, nullable=False),
        sa.Column("review_at", sa.Double),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.Column("record", DOCUMENT, nullable=False),
    )
    op.create_index("servers_debt", "servers", ["debt_due"])
    op.create_index("servers_hold", "servers", ["hold_until"])
    op.create_index("servers_review", "servers", ["caller", "review_at"])
    _create(
        "reservations",
        sa.Column("port_id", sa.String(36), primary_key=True),
        sa.Column("server_id", sa.String(64), nullable=False),
    )
    op.create_index("reservations_server", "reservations", ["server_id"])
    _create(
        "ports",
        sa.Column("server_id", sa.String(64), primary_key=True),
        sa.Column("port_id", sa.String(36), primary_key=True),
        sa.Column("made_by_us", sa.Boolean, nullable=False),
        sa.Column("added_at", sa.Double, nullable=False),
    )
    op.create_index("ports_port", "ports", ["port_id"])
    _create(
        "operations",
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("call_key", sa.String(64), nullable=False),
        sa.Column("server_id", sa.String(64), nullable=False),
        sa.Column("running_on", sa.String(64)),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("caller", sa.String(64), nullable=False),
        sa.Column("request_id", sa.String(64), nullable=False),
        sa.Column("graph_version", sa.Integer, nullable=False),
        sa.Column("arguments", DOCUMENT, nullable=False),
        sa.Column("worker", sa.String(255), nullable=False),
        sa.Column("fence", sa.Integer, nullable=False),
        sa.Column("lease_until", sa.Double),
        sa.Column("deadline", sa.Double, nullable=False),
        sa.Column("cancelled", sa.Boolean, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("steps", DOCUMENT, nullable=False),
        sa.Column("outcome", DOCUMENT),
        sa.UniqueConstraint("call_key", name="operations_key"),
        sa.UniqueConstraint("running_on", name="operations_running"),
    )
    op.create_index("operations_lease", "operations", ["lease_until"])
    op.create_index("operations_server", "operations", ["server_id", "started_at"])
    op.create_index("operations_started", "operations", ["started_at"])
    _create(
        "reports",
        sa.Column("caller", sa.String(64), primary_key=True),
        sa.Column("name", sa.String(255), primary_key=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_index("reports_version", "reports", ["caller", "version"])
