"""Redshift, which speaks PostgreSQL's protocol but has none of its savepoints, arrays or string settings."""

from typing import Any

from liftwise.sources.backends import postgres, rewrites
from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Engine
from liftwise.sources.backends.profile import Profile

_MICROS = "DATEDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP), {})"
_TIME = "CAST('1970-01-01' AS TIMESTAMP) + ($x / 1000000) * INTERVAL '1 second'"


class Redshift(Engine):
    profile = Profile(
        name="redshift",
        title="Redshift",
        extra="postgres",
        templates={
            "wall_micros": _MICROS.format("CAST($x AS TIMESTAMP)"),
            "utc_micros": _MICROS.format("CAST($x AS TIMESTAMPTZ) AT TIME ZONE 'UTC'"),
            "zone_offset": f"DATEDIFF(MICROSECOND, {_TIME}, CONVERT_TIMEZONE('UTC', $y, {_TIME}))",
            "as_stored": "COLLATE(CAST($x AS VARCHAR(MAX)), 'case_sensitive')",
        },
        rewrites=(rewrites.sets_by_union, *rewrites.PLAIN),
        types=postgres.TYPES | {"4000": "super"},
        conversions={"super": ("JSON_SERIALIZE(x)", "text")},
    )

    def _connect(self, address: Address) -> Any:
        self._db = postgres.connection(address, self._settings.timeout)
        self._rows("BEGIN READ ONLY")  # which closing the connection ends
        return self._db


engine = Redshift
