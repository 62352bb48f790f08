"""PostgreSQL: every query runs in one read-only transaction, which is then rolled back."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from liftwise.core.errors import InputError
from liftwise.sources.backends.address import Address, unreadable
from liftwise.sources.backends.engine import Answer, Engine
from liftwise.sources.backends.profile import Profile
from liftwise.sources.descriptions import library
from liftwise.sources.parts import Column

_CONNECT_SECONDS = 10
_IDLE, _FAILED = 0, 3  # libpq's states of a transaction
_TOO_MANY_COLUMNS = "54011"
_MICROS = "CAST(EXTRACT(EPOCH FROM {}) * 1000000 AS BIGINT)"
_FINITE = "NULLIF(NULLIF(CAST($x AS {}), 'infinity'), '-infinity')"
_MOVED = "(CAST('epoch' AS {}) + $x * INTERVAL '1 microsecond') AT TIME ZONE $y"
# By the ids that every server gives them.
TYPES = {"16": "boolean", "20|21|23": "bigint", "700": "real", "701": "double", "1700": "numeric"}
TYPES |= {"18|19|25|705|1042|1043": "text", "1082": "date", "1114": "timestamp", "1184": "timestamptz"}


class Postgres(Engine):
    profile = Profile(
        name="postgres",
        title="PostgreSQL",
        templates={
            "wall_micros": _MICROS.format(_FINITE.format("TIMESTAMP")),
            "utc_micros": _MICROS.format(_FINITE.format("TIMESTAMPTZ")),
            "from_wall": _MICROS.format(_MOVED.format("TIMESTAMP")),
            "to_wall": _MICROS.format(_MOVED.format("TIMESTAMPTZ")),
            "at_utc": "(CAST($x AS TIMESTAMP) AT TIME ZONE 'UTC')",
            "as_stored": '(CAST($x AS TEXT) COLLATE "C")',
            # "C" knows only ASCII's capitals.
            "lower": '(LOWER($x COLLATE "default") COLLATE "C")',
            "upper": '(UPPER($x COLLATE "default") COLLATE "C")',
            "as_json": "CAST($x AS JSON)",
            # The planner would work out, and fail on, a cast of constants.
            "refuse": "CAST(CONCAT($x, SUBSTRING($y, 1, 0)) AS INT)",
        },
        types=TYPES,
        conversions={"money": ("CAST(x AS DECIMAL)", "numeric")},
    )

    def _connect(self, address: Address) -> Any:
        return connection(address, self._settings.timeout)

    def _begin(self) -> None:
        status = getattr(getattr(self._db, "info", None), "transaction_status", None)
        if status == _FAILED:
            raise InputError("the connection is in a failed transaction. Roll it back first.")
        send, automatic = super()._rows, getattr(self._db, "autocommit", False)
        if status == _IDLE or (status is None and automatic):
            # One snapshot, so that two passes over a live table see the same rows.
            self._undo.append(partial(send, "ROLLBACK") if automatic else self._db.rollback)
            send(f"{'BEGIN' if automatic else 'SET TRANSACTION'} ISOLATION LEVEL REPEATABLE READ")
        else:  # the user's own transaction stays theirs to commit
            send("SAVEPOINT liftwise")
            self._undo += [partial(send, f"{verb} SAVEPOINT liftwise") for verb in ("RELEASE", "ROLLBACK TO")]
        send("SET TRANSACTION READ ONLY")
        for setting in ("standard_conforming_strings = on", "extra_float_digits = 3"):
            send(f"SET LOCAL {setting}")
        if "psycopg" in library(self._db):  # which follows the setting, and would give SQL_ASCII as bytes
            send("SET LOCAL client_encoding = 'UTF8'")
        # Should this process be killed, the server notices and stops. Not every server has the setting.
        with suppress(Exception):
            self._rows("SET LOCAL client_connection_check_interval = '1s'")

    def _new_cursor(self) -> Any:
        if "psycopg" not in library(self._db):
            return super()._new_cursor()
        import psycopg

        return psycopg.Cursor(self._db, row_factory=psycopg.rows.tuple_row)

    def _send(self, query: str) -> None:
        # The binary protocol takes only one statement.
        self._cursor.execute(
            query, **({"prepare": False, "binary": True} if "psycopg" in library(self._db) else {})
        )

    def _rows(self, query: str) -> Answer:
        """In a savepoint, to survive a refused cell."""
        super()._rows("SAVEPOINT liftwise_query")
        try:
            return super()._rows(query)
        except Exception:
            with suppress(Exception):
                super()._rows("ROLLBACK TO SAVEPOINT liftwise_query")
            raise

    def _describe(self, query: str) -> list[Column]:
        columns = super()._describe(query)
        ids = ", ".join(column.type for column in columns if column.type.isdigit())
        named = (
            f"SELECT CAST(oid AS TEXT), CAST(typname AS TEXT) FROM pg_catalog.pg_type WHERE oid IN ({ids})"
        )
        types = {row[0]: row[1] for row in self._rows(named)[1]} if ids else {}
        return [replace(column, type=types.get(column.type, column.type)) for column in columns]

    def _failure(self, error: Exception) -> Exception:
        if _TOO_MANY_COLUMNS in (getattr(error, "sqlstate", None), getattr(error, "pgcode", None)):
            return InputError(
                "these metrics need more than the 1,664 columns that PostgreSQL allows a query. "
                "Analyse fewer at a time."
            )
        return super()._failure(error)

    def _cancel(self) -> None:
        self._db.cancel_safe(timeout=2) if hasattr(self._db, "cancel_safe") else self._db.cancel()


engine = Postgres


def connection(address: Address, timeout: float | None) -> Any:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    scheme, is_url, rest = address.url.partition("://")
    try:
        settings = conninfo_to_dict(f"postgresql://{rest}" if is_url and scheme.isalpha() else address.url)
    except (psycopg.Error, UnicodeError):  # its message quotes the URL
        settings = None
    if settings is None or address.is_garbled:
        raise unreadable("postgresql://user@host:5432/database", "PGPASSWORD")
    address.secrets += filter(None, [str(settings.get("password", ""))])
    settings.setdefault("connect_timeout", max(2, round(min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS))))
    settings.setdefault("application_name", "liftwise")
    settings["client_encoding"] = "UTF8"
    return psycopg.connect(make_conninfo("", **settings), autocommit=True, prepare_threshold=None)
