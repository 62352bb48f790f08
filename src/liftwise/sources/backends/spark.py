"""Spark: queries run in the user's session, whose settings are left as they are."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any
from uuid import uuid4

from sqlglot import exp

from liftwise.sources.backends.engine import Engine, Settings
from liftwise.sources.backends.profile import Profile
from liftwise.sources.descriptions import Database
from liftwise.sources.parts import Column, Part

PROFILE = Profile(
    name="spark",
    templates={
        # TIMESTAMPDIFF would pass through the session's zone, and skip the hour that its clocks skip.
        "wall_micros": "CAST(CAST(CAST({0} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01' AS DECIMAL(18, 6))"
        " * 1000000 AS BIGINT)",
        "utc_micros": "UNIX_MICROS(CAST({0} AS TIMESTAMP))",
        "from_wall": "UNIX_MICROS(TO_UTC_TIMESTAMP(TIMESTAMP_MICROS({0}), {1}))",
        "to_wall": "UNIX_MICROS(FROM_UTC_TIMESTAMP(TIMESTAMP_MICROS({0}), {1}))",
        "earliest": "MIN(STRUCT({1} AS seen, {0} IS NULL AS is_empty, {0} AS own)).own",
        "refuse": "RAISE_ERROR({0})",  # its casts can be set never to fail
    },
)


class Spark(Engine):
    def __init__(self, session: Any, settings: Settings, cleanup: ExitStack) -> None:
        super().__init__(PROFILE, session, settings)
        self._cleanup = cleanup
        self._tag = f"liftwise-{uuid4().hex}"  # so that only our own jobs are cancelled
        # A local session's own tags can be interrupted only from the thread that set them.
        if "connect" not in type(session).__module__:
            context = session.sparkContext
            self._add_tag, self._cancel_tag = context.addJobTag, context.cancelJobsWithTag
        else:
            self._add_tag, self._cancel_tag = session.addTag, session.interruptTag

    def _parts(self, leaf: Any, needs: Sequence[str]) -> list[Part]:
        if isinstance(leaf, Database):
            return super()._parts(leaf, needs)
        view = f"liftwise_{uuid4().hex}"
        # Through a projection: dropping a view of the frame itself would also drop it from the cache.
        leaf.where("TRUE").createTempView(view)
        self._cleanup.callback(self._db.catalog.dropTempView, view)
        columns = self.describe(exp.select("*").from_(view))
        return [Part(name="the Spark frame", relation=exp.table_(view), columns=columns)]

    def _rows(self, query: str) -> tuple[list[Column], Sequence[Sequence[Any]]]:
        self._add_tag(self._tag)  # for this thread, which ends with the query
        frame = self._db.sql(query)
        instants = {"timestamp": "timestamp_ltz"}
        return [Column(name, name, instants.get(kind, kind)) for name, kind in frame.dtypes], frame.collect()

    def _failure(self, error: Exception) -> Exception:
        cause = getattr(error, "java_exception", None)
        return super()._failure(Exception(cause.getMessage()) if cause else error)

    def _cancel(self) -> None:
        self._cancel_tag(self._tag)


engine = Spark
