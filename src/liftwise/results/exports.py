"""Every way out for a result. The formatting is imported only when it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

from liftwise.core.errors import InputError
from liftwise.core.files import write_file
from liftwise.reporting.blocks import Record
from liftwise.results.fields import FIELDS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SHOWN = 200  # beyond this many tests, nothing is worked out for display without being asked for

Destination = str | PathLike[str] | None


class Exports(ABC):
    """Tables, files and charts, all made from `records()`."""

    @abstractmethod
    def records(self, *, charts: bool = False) -> Sequence[Record]:
        """One plain record a test, as in the JSON. `charts` adds the curves that charts need."""

    @property
    def _count(self) -> int:
        """Of tests."""
        return 1

    def to_dicts(self) -> list[dict[str, Any]]:
        """One flat record an arm, unrounded, with None for what cannot be told."""
        return [
            {"test": test["name"], "metric": metric["name"], **arm}
            for test in self.records()
            for metric in test["metrics"]
            for arm in metric["arms"]
        ]

    def to_json(self, path: Destination = None) -> str:
        from liftwise.reporting.export import to_json

        return save(to_json(self.records()), path)

    def to_csv(self, path: Destination = None) -> str:
        from liftwise.reporting.export import to_csv

        return save(to_csv(self.records(), FIELDS), path)

    def to_text(self, path: Destination = None, *, full: bool = False) -> str:
        """What `print` shows, which fits a screen. `full` gives every table, explained, and every check."""
        from liftwise.reporting.terminal import to_text, window_width

        return save(to_text(self.records(), width=window_width(), full=full), path)

    def to_markdown(self, path: Destination = None) -> str:
        from liftwise.reporting.markdown import to_markdown

        return save(to_markdown(self.records()), path)

    def to_html(self, path: Destination = None) -> str:
        """A report in one self-contained page. Like the other texts, it also goes to `path` if given."""
        from liftwise.reporting.html import to_html

        return save(to_html(self.report_records()), path)

    def report_records(self) -> Sequence[Record]:
        """The records, with the curves for charts unless the tests are too many to have any."""
        from liftwise.reporting.page import MOST_TESTS_CHARTED

        return self.records(charts=self._count <= MOST_TESTS_CHARTED)

    def to_pandas(self) -> Any:
        frame = import_module("pandas").DataFrame(self._columns())
        blank = frame.columns[frame.isna().all()].drop("test", errors="ignore")
        return frame.astype(dict.fromkeys(blank, float))

    def to_polars(self) -> Any:
        return import_module("polars").DataFrame(self._columns(), strict=False)

    def to_arrow(self) -> Any:
        return import_module("pyarrow").table(self._columns())

    def plot(self, chart: Any = None, *, metric: str | None = None) -> "Figure":
        """One chart by name, such as "lift", "posterior" or "cost", or else all that apply."""
        from liftwise.reporting.charts import plot

        records = self.records(charts=True)
        if len(records) != 1:
            raise InputError(
                f"a chart shows one test, but there are {len(records):,}. Pick one, as in result[0]."
            )
        return plot(records[0], chart, metric=metric)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str | None:
        from liftwise.reporting.html import fragment

        return fragment(self.records())

    def _columns(self) -> dict[str, list[Any]]:
        rows = self.to_dicts()
        names = dict.fromkeys(name for row in rows for name in row if name != "prior")
        return {name: [row.get(name) for row in rows] for name in names}


def save(text: str, path: Destination) -> str:
    if path is not None:
        write_file(path, text)
    return text
