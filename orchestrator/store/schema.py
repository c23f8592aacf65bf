"""The tables. A record or a reply is one JSON document; the other columns are there to be searched.

Times are seconds since the epoch, by the workers' clocks.
"""

import sys

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

REVISION = "0005"

METADATA = sa.MetaData()
DOCUMENT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb")

servers = sa.Table(
    "servers",
    METADATA,
    sa.Column("id", sa.String(64), primary_key=True),
    sa.Column("caller", sa.String(64), nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("hold_until", sa.Double),
    sa.Column("debt_due", sa.Double),
    sa.Column("owed", sa.Integer, nullable=False),
    sa.Column("changed_at", sa.Double, nullable=False),
    sa.Column("record", DOCUMENT, nullable=False),
    sa.Column("undecided_at", sa.Double),
    sa.Index("servers_undecided", "undecided_at"),
    sa.Index("servers_hold", "hold_until"),
    sa.Index("servers_debt", "debt_due"),
)

# The primary key is what lets only one of two servers have a user's port.
reservations = sa.Table(
    "reservations",
    METADATA,
    sa.Column("port_id", sa.String(36), primary_key=True),
    sa.Column("server_id", sa.String(64), nullable=False),
    sa.Index("reservations_server", "server_id"),
)

# Every port that a server has had. It outlives the record, for history and as proof that we created
# the port.
ports = sa.Table(
    "ports",
    METADATA,
    sa.Column("server_id", sa.String(64), primary_key=True),
    sa.Column("port_id", sa.String(36), primary_key=True),
    sa.Column("made_by_us", sa.Boolean, nullable=False),
    sa.Column("added_at", sa.Double, nullable=False),
    sa.Index("ports_port", "port_id"),
)

operations = sa.Table(
    "operations",
    METADATA,
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("call_key", sa.String(64), nullable=False),
    sa.Column("server_id", sa.String(64), nullable=False),
    sa.Column("running_on", sa.String(64)),  # The server, until the operation ends.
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
    sa.Column("epoch", sa.BigInteger),  # The epoch in which the operation began.
    sa.UniqueConstraint("call_key", name="operations_key"),
    sa.UniqueConstraint("running_on", name="operations_running"),
    sa.Index("operations_server", "server_id", "started_at"),
    sa.Index("operations_lease", "lease_until"),
    sa.Index("operations_started", "started_at"),
)

# The hand-off version that each compute accepts.
reports = sa.Table(
    "reports",
    METADATA,
    sa.Column("caller", sa.String(64), primary_key=True),
    sa.Column("name", sa.String(255), primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Index("reports_version", "caller", "version"),
)

# One row: the workers' heartbeat, and the pause of clean-up. Its id names the database server.
service = sa.Table(
    "service",
    METADATA,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("epoch", sa.BigInteger, nullable=False),
    sa.Column("beats", sa.BigInteger, nullable=False),
    sa.Column("seen_at", sa.Double, nullable=False),
    sa.Column("serving_since", sa.Double, nullable=False),
    sa.Column("paused_at", sa.Double),
    sa.Column("pause_reason", sa.String(255)),
)

# One row: the cloud that the ledger belongs to.
cloud = sa.Table(
    "cloud",
    METADATA,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("region", sa.String(255), nullable=False),
)

# What each worker last said of itself.
members = sa.Table(
    "members",
    METADATA,
    sa.Column("kind", sa.String(16), primary_key=True),
    sa.Column("name", sa.String(255), primary_key=True),
    sa.Column("facts", DOCUMENT, nullable=False),
)

# The fallbacks to stock Nova by reason, and the findings of the last published audit by kind.
counts = sa.Table(
    "counts",
    METADATA,
    sa.Column("subject", sa.String(16), primary_key=True),
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("amount", sa.BigInteger, nullable=False),
)

# What observe mode has seen of stock Nova's boots: a row for each request, claim and end.
observations = sa.Table(
    "observations",
    METADATA,
    sa.Column("server_id", sa.String(255), primary_key=True),
    sa.Column("name", sa.String(300), primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("facts", DOCUMENT, nullable=False),
)


def is_set(time: sa.Column[float]) -> sa.ColumnElement[bool]:
    """Test for a value with a range, which can use an index. IS NOT NULL would scan the table."""
    return time.between(0, sys.float_info.max)
