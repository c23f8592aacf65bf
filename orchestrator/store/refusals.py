"""The errors of database drivers that an operator must fix, because trying again does not help."""

import re
import sqlite3

_SQLITE = (  # Python 3.10 does not give SQLite's error codes.
    "unable to open database file",
    "database disk image is malformed",
    "malformed database schema",
    "file is not a database",
    "attempt to write a readonly database",
)
_MYSQL = (
    1044,  # ER_DBACCESS_DENIED_ERROR
    1045,  # ER_ACCESS_DENIED_ERROR
    1049,  # ER_BAD_DB_ERROR
    1193,  # ER_UNKNOWN_SYSTEM_VARIABLE, as for wsrep_sync_wait on a server without Galera
    1227,  # ER_SPECIFIC_ACCESS_DENIED_ERROR
    1231,  # ER_WRONG_VALUE_FOR_VAR
    1698,  # ER_ACCESS_DENIED_NO_PASSWORD_ERROR
    3118,  # ER_ACCOUNT_HAS_BEEN_LOCKED, in MySQL
    3159,  # ER_SECURE_TRANSPORT_REQUIRED
    4151,  # ER_ACCOUNT_HAS_BEEN_LOCKED, in MariaDB
)
# psycopg2 has no error code for a failed connection, and PyMySQL has one code for all of them.
_CONNECTION = re.compile(
    r"authentication failed|no pg_hba\.conf entry|invalid (connection option|sslmode value)"
    r"|certificate (verify failed|file|for)|SSL (was|is) required"
)


def is_permanent(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return str(error).startswith(_SQLITE)
    return bool(_CONNECTION.search(str(error)) or (error.args and error.args[0] in _MYSQL))
