"""MySQL 8, which fails no cast, compares text without case, and often knows no time zone by name."""

from bisect import bisect_left
from contextlib import closing
from datetime import datetime
from functools import cache, partial
from importlib import import_module
from itertools import pairwise
from typing import Any

from sqlglot import exp

from liftwise.sources.backends import rewrites
from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Engine
from liftwise.sources.backends.profile import Profile
from liftwise.sources.fragments import sql, time_zone

_YEARS = range(473_385_600, 5_000_000_000, 7 * 86_400)  # from 1985 to 2128, by weeks of Unix time
_IN_TRANSACTION = 1568
_WALL = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', {})"
# The offset is taken off by hand, since the server would pass through the session's zone.
_CLOCK = _WALL.format(
    "CAST(REGEXP_REPLACE($x, '(?<=:[0-9]{2}|[.][0-9]{1,9})(Z| UTC|[+-][0-9:]+)$', '') AS DATETIME(6))"
)
_OFFSET = "RPAD(REPLACE(REGEXP_SUBSTR($x, '[+-][0-9:]+$', 12), ':', ''), 7, '0')"  # as +hhmmss


@cache
def _changes(zone: str) -> tuple[list[int], list[int]]:
    """When the zone's clocks change, and its offsets before, between and after, in seconds."""

    def offset(second: int) -> int:
        ahead = datetime.fromtimestamp(second, time_zone(zone)).utcoffset()
        return round(ahead.total_seconds()) if ahead else 0

    instants = []
    for early, late in pairwise(_YEARS):
        if offset(early) != offset(late):
            between = range(early, late + 1)
            instants.append(
                between[bisect_left(between, True, key=lambda at: offset(at) == offset(between[-1]))]
            )
    return instants, [offset(_YEARS[0]), *map(offset, instants)]


def _zones_by_table(query: exp.Expr) -> None:
    for call in reversed(list(query.find_all(exp.Anonymous))):
        if call.name in ("FROM_WALL", "TO_WALL"):
            time, zone = call.expressions
            instants, offsets = _changes(zone.name)
            if call.name == "FROM_WALL":
                instants = [instant + after for instant, after in zip(instants, offsets[1:], strict=True)]
                offsets = [-each for each in offsets]
            lists = (exp.Var(this=", ".join(map(str, each))) for each in ([-(10**12), *instants], offsets))
            call.replace(
                sql("(x + LOOK_UP(x, edges, shifts))", x=time, edges=next(lists), shifts=next(lists))
            )


def _backslashes_in_hex(query: exp.Expr) -> None:
    """Whether a backslash escapes depends on the session's mode."""
    for literal in list(query.find_all(exp.Literal)):
        if literal.is_string and "\\" in literal.name:
            literal.replace(exp.Var(this=f"_utf8mb4 X'{literal.name.encode().hex()}'"))


class MySQL(Engine):
    profile = Profile(
        name="mysql",
        title="MySQL",
        templates={
            "wall_micros": _WALL.format("$x"),
            "utc_micros": "CAST(NULLIF(UNIX_TIMESTAMP($x), 0) * 1000000 AS SIGNED)",
            "iso_wall": _CLOCK,
            "iso_utc": f"({_CLOCK} - COALESCE(TIME_TO_SEC(CAST({_OFFSET} AS SIGNED)), 0) * 1000000)",
            "look_up": "CAST(ELT(INTERVAL($x DIV 1000000, $y), $z) AS SIGNED) * 1000000",
            # Instants are compared on the session's clocks, which may show one hour twice.
            "at_utc": "(CAST(CONCAT($x, '+00:00') AS DATETIME(6)) + INTERVAL $y HOUR)",
            "at_wall": "CAST($x AS DATETIME(6))",
            "date_of": "(DATE '1970-01-01' + INTERVAL $x DAY)",
            # Bytes that are not text, such as a packed UUID, are shown in hexadecimal.
            "as_stored": "(COALESCE(CONVERT($x USING utf8mb4), HEX($x)) COLLATE utf8mb4_0900_bin)",
            "is_number": "($x IS NOT NULL)",
            "jsonextractscalar": "JSON_VALUE($x, $y)",
        },
        rewrites=(rewrites.sets_by_union, *rewrites.PLAIN, _zones_by_table, _backslashes_in_hex),
        # The protocol's numbers, which all of its drivers pass on.
        types={"1|2|3|8|9|13|16": "bigint", "0|246": "decimal", "4": "real", "5": "double", "245": "json"}
        | {"7": "timestamptz", "12": "timestamp", "10|14": "date", "15|24[7-9]|25[0-4]": "text"},
        time_literals=("naive",),
    )

    def _connect(self, address: Address) -> Any:
        example = "mysql://user@host:3306/database"
        given: dict[str, Any] = address.arguments(
            example, "MYSQL_PWD", path="database", options="ssl_ca unix_socket"
        )
        given |= {"port": int(given.get("port", 3306)), "ssl_verify_identity": "ssl_ca" in given}
        return import_module("pymysql").connect(**given, autocommit=True, program_name="liftwise")

    def _begin(self) -> None:
        ((self._thread,),) = self._rows("SELECT CONNECTION_ID()")[1]
        try:
            # Starting a transaction would commit one of the user's. This fails instead.
            self._rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        except Exception as error:
            if _IN_TRANSACTION not in error.args:
                raise
        else:
            self._undo.append(partial(self._rows, "ROLLBACK"))
            self._rows("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")

    def _cancel(self) -> None:
        """Only a second connection can, and only PyMySQL tells how to make one."""
        login = {
            name: getattr(self._db, name) for name in ("host", "port", "user", "password", "unix_socket")
        }
        login["ssl"] = self._db.ctx if self._db.ssl else None
        with closing(import_module("pymysql").connect(**login, connect_timeout=2, read_timeout=2)) as second:
            second.cursor().execute(f"KILL QUERY {int(self._thread)}")


engine = MySQL
