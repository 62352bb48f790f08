"""pandas, Polars and Arrow frames, in the form that DuckDB scans where they lie in memory."""

from typing import Any

from liftwise.core.errors import InputError
from liftwise.sources.descriptions import library

_UNKNOWN_TO_DUCKDB = ("period", "interval", "Sparse", "complex")


def scannable(frame: Any) -> tuple[Any, list[str]]:
    """The frame with its columns' own names, for DuckDB renames those that differ only in case."""
    libraries, kind = library(frame), type(frame).__name__
    if "pandas" in libraries and frame.ndim == 2:
        frame = _pandas(frame)
        return frame, list(map(str, frame.columns))
    if "polars" in libraries and hasattr(frame, "collect_schema"):
        if kind == "DataFrame":
            import polars

            # Any older level of Arrow means a copy of every string.
            return frame.to_arrow(compat_level=polars.CompatLevel.newest()), frame.columns
        return frame, frame.collect_schema().names()
    if "pyarrow" in libraries and hasattr(frame, "schema"):
        # A stream can be read once, and an analysis may take two passes.
        return frame.read_all() if hasattr(frame, "read_all") else frame, frame.schema.names
    raise InputError(
        f"rows cannot be read from an object of type {kind}. "
        "Give a path, a pandas, Polars, Arrow or Spark frame, or a Database."
    )


def _pandas(frame: Any) -> Any:
    if any(frame.index.names):  # a named index is data, often the unit's id
        frame = frame.reset_index(allow_duplicates=True)
    # Months from to_period and bins from pd.cut make good labels, but DuckDB would refuse the whole frame.
    odd = {
        name: "string"
        for name, dtype in frame.dtypes.items()
        if str(dtype.categories.dtype if dtype == "category" else dtype).startswith(_UNKNOWN_TO_DUCKDB)
    }
    return frame.astype(odd) if odd else frame
