"""PostgreSQL: every query runs in one read-only transaction, which is then rolled back."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from liftwise.core.errors import InputError
from liftwise.sources.backends.engine import Columns, Engine, to_columns
from liftwise.sources.descriptions import Progress
from liftwise.sources.parts import Column, Part

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg.pq import TransactionStatus
    from psycopg.rows import tuple_row
except ImportError:
    raise InputError(
        'reading PostgreSQL needs psycopg: install liftwise with its "postgres" extra.'
    ) from None

_CONNECT_SECONDS = 10
_NUMBERS = {16, 20, 21, 23, 700, 701, 1700}  # the type ids of bool, the integers, the floats and numeric


class Postgres(Engine):
    dialect = "postgres"

    def __init__(
        self, cleanup: ExitStack, progress: Progress | None, timeout: float | None, home: Any
    ) -> None:
        super().__init__(progress, timeout)
        if isinstance(home, str):
            home = _connect(home, min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS))
            cleanup.callback(home.close)
        if not isinstance(home, psycopg.Connection):
            raise InputError(
                f"a {type(home).__name__} is not a database. "
                "Give a PostgreSQL URL, a psycopg 3 connection or a Spark session."
            )
        self._db: psycopg.Connection[Any] = home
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
            raise self._failure(str(error)) from None
        # Should this process be killed, the server notices and stops. Not every server has the setting.
        with suppress(psycopg.Error), home.transaction():
            self._command("SET LOCAL client_connection_check_interval = '1s'")

    def _command(self, text: str) -> None:
        self._db.execute(text.encode(), prepare=False)

    def _parts(self, leaf: Any, needs: Sequence[str]) -> list[Part]:
        return [self._database_part(leaf)]

    def _rows(self, query: str) -> tuple[list[psycopg.Column], list[tuple[Any, ...]]]:
        try:
            # A savepoint, to survive a refused cell. The binary protocol takes only one statement.
            with self._db.transaction(), psycopg.Cursor(self._db, row_factory=tuple_row) as cursor:
                cursor.execute(query.encode(self._db.info.encoding), prepare=False, binary=True)
                return cursor.description or [], cursor.fetchall()
        except psycopg.Error as error:
            raise self._failure(error.diag.message_primary or str(error)) from None

    def _execute(self, query: str) -> Columns:
        fields, rows = self._rows(query)
        return to_columns(
            [field.name for field in fields], rows, [field.type_code in _NUMBERS for field in fields]
        )

    def _describe(self, query: str) -> list[Column]:
        fields, _ = self._rows(f"{query} LIMIT 0")
        ids = ", ".join(str(field.type_code) for field in fields)
        _, rows = self._rows(
            f"SELECT id, FORMAT_TYPE(id, NULL) FROM UNNEST(CAST(ARRAY[{ids}] AS INT[])) AS id"
        )
        types = dict(rows)
        return [Column(field.name, field.name, types[field.type_code]) for field in fields]

    def _cancel(self) -> None:
        with suppress(psycopg.Error):
            self._db.cancel_safe(timeout=2)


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
    settings.setdefault("connect_timeout", max(2, round(seconds)))
    settings.setdefault("application_name", "liftwise")
    try:
        return psycopg.connect(make_conninfo("", **settings), autocommit=True)
    except (psycopg.Error, UnicodeError) as error:
        reason = " ".join(str(error).partition("\n")[0].split()).removeprefix("connection failed: ")
        if password := settings.get("password"):
            reason = reason.replace(str(password), "***")
        raise InputError(f"cannot connect to PostgreSQL: {reason}") from None
