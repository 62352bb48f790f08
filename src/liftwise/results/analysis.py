"""What an analysis of rows returns: one test's metrics, or many tests by name."""

from collections.abc import Iterator, Mapping, Sequence

from liftwise.api.batches import Batch
from liftwise.core.checks import Check
from liftwise.core.lazy import lazy
from liftwise.core.wording import listed
from liftwise.results import views
from liftwise.results.exports import Exports, Record
from liftwise.results.result import Result
from liftwise.results.verdict import Verdict


class Analysis(Exports, Mapping[str, Result]):
    """One test: a `Result` under each metric's name, and the verdict and checks of them all together."""

    def __init__(self, batch: Batch, place: int) -> None:
        self._batch, self._place = batch, place

    @lazy
    def _results(self) -> dict[str, Result]:
        return {name: result[self._place] for name, result in self._batch.results.items()}

    @property
    def name(self) -> str | None:
        return self._batch.tests[self._place].tally.name

    @property
    def arms(self) -> tuple[str, ...]:
        """The control first, then by name."""
        return self._batch.tests[self._place].arms

    @property
    def primary(self) -> Result:
        """The result of the metric that decides."""
        return self[self._batch.primary]

    @property
    def verdict(self) -> Verdict:
        return self.primary.verdict

    @property
    def checks(self) -> list[Check]:
        return list(self.primary.checks_with(list(self.values())))

    def segments(self, metric: str | None = None) -> list[Record]:
        """One flat record for each segment and arm, of the primary metric unless another is named."""
        return _flat(views.segments(self._batch, [self._place], self._metric(metric)))

    def timeline(self, metric: str | None = None) -> list[Record]:
        """One flat record for each day and arm: what was known at the end of that day."""
        return _flat(views.timeline(self._batch, [self._place], self._metric(metric)))

    def records(self, *, charts: bool = False) -> list[Record]:
        records = self.primary.records(charts=charts, metrics=list(self.values()))
        return views.with_views(records, self._batch, [self._place])

    def __getitem__(self, metric: str) -> Result:
        return self._results[self._metric(metric)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._batch.results)

    def __len__(self) -> int:
        return len(self._batch.results)

    def _metric(self, name: str | None) -> str:
        if name is not None and name not in self._batch.results:
            raise KeyError(f"there is no metric {name!r}, only {listed(list(self))}")
        return name or self._batch.primary


class Analyses(Exports, Mapping[str | None, Analysis]):
    """Many tests: an `Analysis` under each one's name."""

    def __init__(self, names: Sequence[str | None], batches: Sequence[Batch]) -> None:
        found = {
            test.tally.name: Analysis(batch, place)
            for batch in batches
            for place, test in enumerate(batch.tests)
        }
        self._analyses = {name: found[name] for name in names}
        self._batches = batches

    def records(self, *, charts: bool = False) -> list[Record]:
        found = {}
        for batch in self._batches:
            records = batch.results[batch.primary].records(
                charts=charts, metrics=list(batch.results.values())
            )
            for record in views.with_views(records, batch, range(len(records))):
                found[record["name"]] = record
        return [found[name] for name in self]

    def __getitem__(self, test: str | None) -> Analysis:
        return self._analyses[None if test is None else str(test)]  # names are text, even where ids were not

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._analyses)

    def __len__(self) -> int:
        return len(self._analyses)


def _flat(view: views.Entries) -> list[Record]:
    return [
        {**{key: value for key, value in entry.items() if key != "arms"}, **arm}
        for entries in view.values()
        for entry in entries
        for arm in entry["arms"]
    ]
