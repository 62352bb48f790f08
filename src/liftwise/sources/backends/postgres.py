"""PostgreSQL: every query runs in one read-only transaction, which is then rolled back."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from liftwise.core.errors import InputError
from liftwise.sources.backends.engine import Engine, Settings
from liftwise.sources.backends.profile import Profile
from liftwise.sources.parts import Column

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg.pq import TransactionStatus
    from psycopg.rows import tuple_row
except ImportError:
    raise InputError('PostgreSQL needs psycopg: install liftwise with its "postgres" extra.') from None

_CONNECT_SECONDS = 10
_MICROS = "CAST(EXTRACT(EPOCH FROM {}) * 1000000 AS BIGINT)"
_MOVED = "(CAST('epoch' AS {}) + {{0}} * INTERVAL '1 microsecond') AT TIME ZONE {{1}}"

PROFILE = Profile(
    name="postgres",
    templates={
        "wall_micros": _MICROS.format("CAST({0} AS TIMESTAMP)"),
        "utc_micros": _MICROS.format("CAST({0} AS TIMESTAMPTZ)"),
        "from_wall": _MICROS.format(_MOVED.format("TIMESTAMP")),
        "to_wall": _MICROS.format(_MOVED.format("TIMESTAMPTZ")),
        "as_stored": '({0} COLLATE "C")',
        "lower": '(LOWER({0} COLLATE "default") COLLATE "C")',  # "C" knows only ASCII's capitals
        "as_json": "CAST({0} AS JSON)",
        "earliest": "(ARRAY_AGG({0} ORDER BY {1}, {0}))[1]",
        # The planner would work out, and fail on, a cast of constants.
        "refuse": "CAST(CONCAT({0}, SUBSTRING({1}, 1, 0)) AS INT)",
    },
)


class Postgres(Engine):
    def __init__(self, home: Any, settings: Settings, cleanup: ExitStack) -> None:
        if isinstance(home, str):
            home = cleanup.enter_context(closing(_connect(home, settings.timeout or _CONNECT_SECONDS)))
        if not isinstance(home, psycopg.Connection):
            raise InputError(
                f"a {type(home).__name__} is not a database. "
                "Give a PostgreSQL URL, a psycopg 3 connection or a Spark session."
            )
        super().__init__(PROFILE, home, settings)
        status = home.info.transaction_status
        if status == TransactionStatus.INERROR:
            raise InputError("the connection is in a failed transaction. Roll it back first.")
        try:
            # Inside the user's own transaction this is a savepoint, so their work stays theirs to commit.
            cleanup.enter_context(home.transaction(force_rollback=True))
            # One snapshot, so that two passes over a live table see the same rows.
            isolation = "ISOLATION LEVEL REPEATABLE READ, " if status == TransactionStatus.IDLE else ""
            self._command(f"SET TRANSACTION {isolation}READ ONLY; SET LOCAL standard_conforming_strings = on")
        except psycopg.Error as error:
            raise self._failure(error) from None
        # Should this process be killed, the server notices and stops. Not every server has the setting.
        with suppress(psycopg.Error), home.transaction():
            self._command("SET LOCAL client_connection_check_interval = '1s'")

    def _command(self, text: str) -> None:
        self._db.execute(text.encode(), prepare=False)

    def _rows(self, query: str) -> tuple[list[Column], Sequence[Sequence[Any]]]:
        # A savepoint, to survive a refused cell. The binary protocol takes only one statement.
        with self._db.transaction(), psycopg.Cursor(self._db, row_factory=tuple_row) as cursor:
            rows = cursor.execute(query.encode(self._db.info.encoding), prepare=False, binary=True).fetchall()
            fields = [(field.name, field.type_code) for field in cursor.description or ()]
            ids = ", ".join(str(id) for _, id in fields)
            named = f"SELECT id, FORMAT_TYPE(id, NULL) FROM UNNEST(CAST(ARRAY[{ids}] AS INT[])) AS id"
            types: dict[int, str] = dict(cursor.execute(named.encode(), prepare=False))
        return [Column(name, name, types[id]) for name, id in fields], rows

    def _cancel(self) -> None:
        self._db.cancel_safe(timeout=2)


engine = Postgres


def _connect(url: str, seconds: float) -> "psycopg.Connection[Any]":
    url = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url)  # SQLAlchemy's way of naming a driver
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):  # its message quotes the URL
        settings = None
    # A bare @ or / in a password leaves pieces of it in the host, port or database, which errors show.
    if settings is None or re.match(r"\w+://([^/]*@[^/]*@|[^/@]*:[^/@]*/[^?]*@)", url):
        raise InputError(
            "the database URL cannot be read. Write postgresql://user@host:5432/database, "
            "and put the password in PGPASSWORD or percent-encode it."
        )
    settings.setdefault("connect_timeout", max(2, round(min(seconds, _CONNECT_SECONDS))))
    settings.setdefault("application_name", "liftwise")
    try:
        return psycopg.connect(make_conninfo("", **settings), autocommit=True)
    except (psycopg.Error, UnicodeError) as error:
        reason = " ".join(str(error).partition("\n")[0].split()).removeprefix("connection failed: ")
        if password := settings.get("password"):
            reason = reason.replace(str(password), "***")
        raise InputError(f"cannot connect to PostgreSQL: {reason}") from None
