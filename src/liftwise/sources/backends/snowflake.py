"""Snowflake."""

from contextlib import closing
from importlib import import_module
from typing import Any

from sqlglot import exp

from liftwise.sources.backends import rewrites
from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Engine
from liftwise.sources.backends.profile import Profile

_MICROS = "DATE_PART(EPOCH_MICROSECOND, {})"
_ON_CLOCKS = "CONVERT_TIMEZONE('UTC', $y, TO_TIMESTAMP_NTZ($x, 6))"


def _quoted(query: exp.Expr) -> None:
    """Our own names, of which some are reserved words. A user's table keeps the quotes that they gave it."""
    steps = {step.alias for step in query.find_all(exp.CTE)}
    for name in query.find_all(exp.Identifier):
        if not isinstance(name.parent, exp.Table) or name.name in steps:
            name.set("quoted", True)


class Snowflake(Engine):
    profile = Profile(
        name="snowflake",
        title="Snowflake",
        templates={
            "wall_micros": _MICROS.format("CAST($x AS TIMESTAMP_NTZ)"),
            "utc_micros": _MICROS.format("$x"),
            "iso_wall": _MICROS.format("TRY_CAST(RTRIM($x, 'Z') AS TIMESTAMP_NTZ)"),
            "iso_utc": _MICROS.format("TRY_CAST(REPLACE($x, ' UTC', 'Z') AS TIMESTAMP_TZ)"),
            "zone_offset": f"({_MICROS.format(_ON_CLOCKS)} - $x)",
            "at_utc": "CAST($x || '+00:00' AS TIMESTAMP_TZ)",
            "at_wall": "CAST($x AS TIMESTAMP_NTZ)",
            "as_stored": "COLLATE($x, '')",
            "text_number": "TRY_CAST(TRIM($x) AS DOUBLE)",
            "regexplike": "(REGEXP_INSTR($x, $y) > 0)",  # its REGEXP_LIKE must match the whole text
            "unpadded": "LTRIM($x, '0')",
        },
        rewrites=(*rewrites.PLAIN, _quoted),
        # The connector's type codes.
        types={
            "0|FIXED": "decimal",
            "1|REAL": "double",
            "2": "text",
            "3": "date",
            "4|8": "timestamp",
            "6|7": "timestamptz",
            "5|9": "variant",
            "13": "boolean",
        },
        conversions={"variant": ("CAST(x AS TEXT)", "text")},
    )

    def _connect(self, address: Address) -> Any:
        example = "snowflake://user@account/database/schema?warehouse=name"
        options = "warehouse role authenticator private_key_file"
        given = address.arguments(example, "SNOWFLAKE_PASSWORD", path="database schema", options=options)
        return import_module("snowflake.connector").connect(account=given.pop("host"), **given)

    def _cancel(self) -> None:
        with closing(self._db.cursor()) as cursor:
            cursor.execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(self._db.session_id)})")


engine = Snowflake
