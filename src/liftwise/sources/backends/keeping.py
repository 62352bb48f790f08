"""One DuckDB for many analyses: it opens each file once, and can keep tables of its own."""

from collections.abc import Callable, Sequence
from typing import cast

from sqlglot import exp

from liftwise.core.lazy import lazy
from liftwise.sources.backends.duckdb import Embedded
from liftwise.sources.descriptions import Source
from liftwise.sources.table import SourceTable


class Keeping(Embedded):
    def open(self, source: Source, needs: Sequence[str] = ()) -> SourceTable:
        """A source that was opened before, and has these columns, is not sniffed or unpacked again."""
        known = self._opened.get(repr(source))
        if known is None or not all(map(known.has, needs)):
            table = super().open(source, needs)
            self._opened.setdefault(repr(source), table)
            return table
        self._tables.append(known.again(f"source_{len(self._tables) + 1}", needs))
        return self._tables[-1]

    def keep(self, name: str, build: Callable[[], exp.Query]) -> exp.Table:
        """Store a query's rows, in the place of any under that name. They spill to disk as a query's do."""
        table = exp.table_(name)
        self.run(
            lambda: cast(
                exp.Query, exp.Create(this=table.copy(), kind="TABLE", replace=True, expression=build())
            )
        )
        return table

    @property
    def bytes_opened(self) -> int:
        return sum(self._workspace.sizes)

    @lazy
    def _opened(self) -> dict[str, SourceTable]:
        return {}
