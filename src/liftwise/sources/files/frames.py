"""pandas, Polars and Arrow frames, in the form that DuckDB scans where they lie in memory.

DuckDB refuses a whole frame for one column of a type that it lacks, so such columns are converted.
"""

import json
import re
from importlib import import_module
from typing import Any

from liftwise.core.errors import InputError
from liftwise.sources.descriptions import library

# Months from to_period and bins from pd.cut make good labels.
_PANDAS_TYPES = {
    "period|interval|Sparse|complex|decimal256": "string",
    "halffloat|float(96|128)|>f": "float64",
    ">[iu]": "int64",
}
_ARROW_TYPES = {"halffloat": "float32", "decimal256": "string"}
_ODD_IN_ARROW = re.compile(r"(^|[ =])(halffloat|decimal256|dense_union)\b")
_ODD_IN_POLARS = re.compile(r"Int128|Float16|Object")


def scannable(frame: Any) -> tuple[Any, list[str]]:
    """The frame with its columns' own names, for DuckDB renames those that differ only in case."""
    libraries, kind = library(frame), type(frame).__name__
    if "pandas" in libraries and frame.ndim == 2:
        frame = _pandas(frame)
        return frame, list(map(str, frame.columns))
    if "polars" in libraries and hasattr(frame, "collect_schema"):
        import polars

        frame = _polars(frame, polars)
        names = frame.collect_schema().names()
        if kind == "DataFrame":  # any older level of Arrow means a copy of every string
            frame = frame.to_arrow(compat_level=polars.CompatLevel.newest())
        return frame, names
    if "pyarrow" in libraries and hasattr(frame, "schema"):
        # A stream can be read once, and an analysis may take two passes.
        frame = _arrow(frame.read_all() if hasattr(frame, "read_all") else frame)
        return frame, frame.schema.names
    raise InputError(
        f"rows cannot be read from an object of type {kind}. "
        "Give a path, a pandas, Polars, Arrow or Spark frame, or a Database."
    )


class _AsJson:
    """DuckDB reads an object as its str, and only in a column that the query uses."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __str__(self) -> str:
        if not isinstance(self.value, dict):
            return str(self.value)
        return json.dumps(self.value, default=str, skipkeys=True)


def _pandas(frame: Any) -> Any:
    if frame.columns.nlevels > 1:  # as groupby().agg() leaves them: ("revenue", "sum") is revenue_sum
        frame = frame.set_axis([" ".join(map(str, levels)).strip() for levels in frame.columns], axis=1)
    # A named index is data, often the unit's id, unless a column already holds it.
    if levels := [at for at, name in enumerate(frame.index.names) if name and not _is_a_column(frame, at)]:
        frame = frame.reset_index(levels, allow_duplicates=True)
    frame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        stored = str(dtype.categories.dtype if dtype == "category" else dtype)
        if to := next((to for odd, to in _PANDAS_TYPES.items() if re.match(odd, stored)), None):
            frame.isetitem(at, frame.iloc[:, at].astype(to))
        elif dtype == "object" and _holds_dicts(frame.iloc[:, at].to_numpy()):
            frame.isetitem(at, frame.iloc[:, at].map(_AsJson, na_action="ignore"))
    return frame


def _is_a_column(frame: Any, level: int) -> bool:
    index = frame.index.get_level_values(level)
    is_named = list(frame.columns).count(index.name) == 1
    return is_named and index.equals(frame[[index.name]].set_index(index.name).index)


def _holds_dicts(values: Any) -> bool:
    filled = (value for value in values if value is not None and not isinstance(value, float))
    return isinstance(next(filled, None), dict)


def _polars(frame: Any, polars: Any) -> Any:
    for name, dtype in frame.collect_schema().items():
        if not _ODD_IN_POLARS.search(str(dtype)):
            continue
        column = polars.col(name)
        if dtype == polars.Object:  # Arrow would be given each object's address
            text = column.map_elements(lambda value: str(_AsJson(value)), return_dtype=polars.String)
            frame = frame.with_columns(text)
        elif dtype == polars.Struct:
            frame = frame.with_columns(column.struct.json_encode())
        elif dtype.is_nested():  # a list, which cannot be reached in any case
            frame = frame.drop(name)
        else:
            frame = frame.with_columns(column.cast(polars.Float32 if dtype.is_float() else polars.String))
    return frame


def _arrow(frame: Any) -> Any:
    if not any(_ODD_IN_ARROW.search(str(field.type)) for field in frame.schema):
        return frame
    dataset = import_module("pyarrow.dataset")
    columns = {}
    for field in frame.schema:
        if to := _ARROW_TYPES.get(str(field.type).partition("(")[0]):
            columns[field.name] = dataset.field(field.name).cast(to)
        elif not _ODD_IN_ARROW.search(str(field.type)):
            columns[field.name] = dataset.field(field.name)
    return (frame if hasattr(frame, "to_table") else dataset.dataset(frame)).to_table(columns=columns)
