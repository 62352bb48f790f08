"""Spark: queries run in the user's session, whose settings are left as they are."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from sqlglot import exp

from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Answer, Engine
from liftwise.sources.backends.profile import Profile
from liftwise.sources.descriptions import Database
from liftwise.sources.parts import Column, Part

# TIMESTAMPDIFF would pass through the session's zone, and skip the hour that its clocks skip.
_SECONDS = "{}($x AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01'"
_WALL = f"CAST(CAST({_SECONDS} AS DECIMAL(18, 6)) * 1000000 AS BIGINT)"


class Spark(Engine):
    profile = Profile(
        name="spark",
        title="Spark",
        templates={
            "wall_micros": _WALL.format("CAST"),
            "utc_micros": "UNIX_MICROS(CAST($x AS TIMESTAMP))",
            "iso_wall": _WALL.format("TRY_CAST"),
            "iso_utc": "UNIX_MICROS(TRY_CAST($x AS TIMESTAMP))",
            "zone_offset": "(UNIX_MICROS(FROM_UTC_TIMESTAMP(TIMESTAMP_MICROS($x), $y)) - $x)",
            "at_utc": "CAST(CONCAT($x, 'Z') AS TIMESTAMP)",
            "at_wall": "CAST($x AS TIMESTAMP_NTZ)",
            "as_stored": "CAST($x AS STRING)",
            "map_value": "TRY_ELEMENT_AT($x, $y)",
            "refuse": "RAISE_ERROR($x)",  # its casts can be set never to fail
        },
        types={"timestamp": "timestamptz"},
        conversions={"variant": ("CAST(x AS TEXT)", "text")},
    )

    def _connect(self, address: Address) -> Any:
        # pyspark.sql's own builder marks the whole process as remote, which breaks any local session in it.
        from pyspark.sql.connect.session import SparkSession

        address.secrets.append(address.url)  # which may hold a token
        return SparkSession.builder.remote(address.url).create()

    def _begin(self) -> None:
        self._tag = f"liftwise-{uuid4().hex}"  # so that only our own jobs are cancelled
        # A local session's own tags can be interrupted only from the thread that set them.
        if "connect" not in type(self._db).__module__:
            context = self._db.sparkContext
            self._add_tag, self._cancel_tag = context.addJobTag, context.cancelJobsWithTag
        else:
            self._add_tag, self._cancel_tag = self._db.addTag, self._db.interruptTag

    def _parts(self, leaf: Any, needs: Sequence[str]) -> list[Part]:
        if isinstance(leaf, Database):
            return super()._parts(leaf, needs)
        view = f"liftwise_{uuid4().hex}"
        # Through a projection: dropping a view of the frame itself would also drop it from the cache.
        leaf.where("TRUE").createTempView(view)
        self._undo.append(partial(self._db.catalog.dropTempView, view))
        return [self._part("the Spark frame", exp.table_(view))]

    def _rows(self, query: str) -> Answer:
        self._add_tag(self._tag)  # for this thread, which ends with the query
        frame = self._db.sql(query)
        return self._columns(frame), frame.collect()

    def _describe(self, query: str) -> list[Column]:
        return self._columns(self._db.sql(query))

    def _columns(self, frame: Any) -> list[Column]:
        return [Column(name, name, self.profile.type_name(kind)) for name, kind in frame.dtypes]

    def _reason(self, error: Exception) -> str:
        cause = getattr(error, "java_exception", None)
        return super()._reason(Exception(cause.getMessage()) if cause else error)

    def _cancel(self) -> None:
        self._cancel_tag(self._tag)


engine = Spark
