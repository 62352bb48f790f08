"""Trino, and so Athena."""

from importlib import import_module
from typing import Any

from liftwise.core.errors import InputError
from liftwise.sources.backends import rewrites
from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Engine
from liftwise.sources.backends.profile import Profile

_MICROS = "CAST(ROUND(TO_UNIXTIME({}) * 1e6) AS BIGINT)"


class Trino(Engine):
    profile = Profile(
        name="trino",
        title="Trino",
        templates={
            "wall_micros": _MICROS.format("WITH_TIMEZONE(CAST($x AS TIMESTAMP(6)), 'UTC')"),
            "utc_micros": _MICROS.format("$x"),
            "iso_wall": _MICROS.format(
                "WITH_TIMEZONE(TRY_CAST(RTRIM(REPLACE($x, 'T', ' '), 'Z') AS TIMESTAMP(6)), 'UTC')"
            ),
            "iso_utc": _MICROS.format(
                "TRY(FROM_ISO8601_TIMESTAMP_NANOS(REPLACE(REPLACE($x, ' UTC', 'Z'), ' ', 'T')))"
            ),
            "zone_offset": "TRANSFORM(ARRAY[FROM_UNIXTIME($x / 1000000, $y)],"
            " t -> (TIMEZONE_HOUR(t) * 60 + TIMEZONE_MINUTE(t)) * 60000000)[1]",
            "at_utc": "CAST($x || ' UTC' AS TIMESTAMP(6) WITH TIME ZONE)",
            "at_wall": "CAST($x AS TIMESTAMP(6))",
            "date_of": "DATE_ADD('day', $x, DATE '1970-01-01')",
            "as_stored": "CAST($x AS VARCHAR)",
            "float_text": "IF($x IS NOT NULL, FORMAT('%s', $x))",  # a cast would write 1.0E0
            "is_number": "(NOT IS_NAN($x))",
            "last_character": "SUBSTR($x, -1)",
            "map_value": "ELEMENT_AT($x, $y)",
            "jsonextractscalar": "JSON_EXTRACT_SCALAR($x, $y)",
        },
        rewrites=rewrites.PLAIN,
        types={"row.*": "struct"},
    )

    def _connect(self, address: Address) -> Any:
        if not address.url.startswith("trino"):
            raise InputError("Athena has no URL here. Pass a PyAthena connection in Python.")
        example = "trino://user@host:8080/catalog/schema"
        given: dict[str, Any] = address.arguments(
            example, "TRINO_PASSWORD", path="catalog schema", options="http_scheme"
        )
        if password := given.pop("password", None):
            given["auth"] = import_module("trino.auth").BasicAuthentication(given.get("user"), password)
            given.setdefault("http_scheme", "https")
        given["port"] = int(given["port"]) if "port" in given else None
        return import_module("trino.dbapi").connect(**given, source="liftwise")

    def _failure(self, error: Exception) -> Exception:
        if getattr(error, "error_name", None) in ("QUERY_HAS_TOO_MANY_STAGES", "OPTIMIZER_TIMEOUT"):
            return InputError(
                "this analysis is too large a query for Trino, which works out a step again at each use. "
                "Analyse funnels and quantiles one at a time, or join identities beforehand in a table."
            )
        return super()._failure(error)

    def _reason(self, error: Exception) -> str:
        return super()._reason(Exception(getattr(error, "message", error)))


engine = Trino
