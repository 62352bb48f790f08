"""Spark: queries run in the user's session, whose settings are left as they are."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import uuid4

from pyspark.sql.types import BooleanType, NumericType
from sqlglot import exp

from liftwise.sources.backends.engine import Columns, Engine, to_columns
from liftwise.sources.descriptions import Database, Progress
from liftwise.sources.parts import Column, Part


class Spark(Engine):
    dialect = "spark"

    def __init__(
        self, cleanup: ExitStack, progress: Progress | None, timeout: float | None, session: Any
    ) -> None:
        super().__init__(progress, timeout)
        self._cleanup, self._session = cleanup, session
        self._tag = f"liftwise-{uuid4().hex}"  # so that only our own jobs are cancelled
        # A local session's own tags can be interrupted only from the thread that set them.
        if "connect" not in type(session).__module__:
            context = session.sparkContext
            self._add_tag, self._cancel_tag = context.addJobTag, context.cancelJobsWithTag
        else:
            self._add_tag, self._cancel_tag = session.addTag, session.interruptTag

    def _parts(self, leaf: Any, needs: Sequence[str]) -> list[Part]:
        if isinstance(leaf, Database):
            return [self._database_part(leaf)]
        view = f"liftwise_{uuid4().hex}"
        # Through a projection: dropping a view of the frame itself would also drop it from the cache.
        leaf.where("TRUE").createTempView(view)
        self._cleanup.callback(self._session.catalog.dropTempView, view)
        columns = self.describe(exp.select("*").from_(view))
        return [Part(name="the Spark frame", relation=exp.table_(view), columns=columns)]

    @contextmanager
    def _tagged(self) -> Iterator[None]:
        try:
            self._add_tag(self._tag)  # for this thread, which ends with the query
            yield
        except Exception as error:  # PySpark, Py4J and gRPC errors share no base
            cause = getattr(error, "java_exception", None)
            raise self._failure(cause.getMessage() if cause else str(error)) from None

    def _execute(self, query: str) -> Columns:
        with self._tagged():
            frame = self._session.sql(query)
            numeric = [isinstance(field.dataType, NumericType | BooleanType) for field in frame.schema]
            return to_columns(frame.columns, frame.collect(), numeric)

    def _describe(self, query: str) -> list[Column]:
        with self._tagged():
            types = self._session.sql(query).dtypes
        # Spark's plain timestamp is an instant.
        return [Column(name, name, "timestamp_ltz" if kind == "timestamp" else kind) for name, kind in types]

    def _cancel(self) -> None:
        self._cancel_tag(self._tag)
