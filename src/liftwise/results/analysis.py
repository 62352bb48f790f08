"""What an analysis of rows returns: one test's metrics, or many tests by name."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from liftwise.core.checks import Check
from liftwise.core.wording import listed
from liftwise.decisions.case import Case
from liftwise.decisions.fading import Fading
from liftwise.reporting.blocks import Record
from liftwise.results.batch import Batch
from liftwise.results.exports import Exports
from liftwise.results.result import Result
from liftwise.results.verdict import Verdict


class Analysis(Exports, Mapping[str, Result]):
    """One test: a `Result` under each metric's name, and the verdict and checks of them all together."""

    def __init__(self, batch: Batch, place: int) -> None:
        self._batch, self._place = batch, place

    @property
    def name(self) -> str | None:
        return self._batch.tally.names[self._place]

    @property
    def arms(self) -> tuple[str, ...]:
        """The control first, then by name."""
        return self.case.names((self._place,))

    @property
    def case(self) -> Case:
        """Of the batch that this test was judged in."""
        return self._batch.found.case

    @property
    def fading(self) -> Fading:
        """Of that batch too: the deciding metric's later lift, where it differs from the earlier."""
        return self._batch.found.decision.fading

    @property
    def primary(self) -> Result:
        """The result of the metric that decides."""
        return self[self.case.metric.name]

    @property
    def verdict(self) -> Verdict:
        return self.primary.verdict

    @property
    def checks(self) -> list[Check]:
        return self._batch.found.checks((self._place,))

    @property
    def ledger(self) -> list[dict[str, Any]]:
        """Where every row went: one flat record for each source, reason and arm.

        The lines of no metric, with those of any one metric, add up to each source's rows.
        """
        return self._batch.ledger(self._place)

    def steps(self, metric: str | None = None) -> list[dict[str, Any]]:
        """One flat record for each step of a funnel and each arm."""
        return _flat(self._batch.steps([self._place], self._metric(metric)))

    def segments(self, metric: str | None = None) -> list[dict[str, Any]]:
        """One flat record for each segment and arm, of the primary metric unless another is named."""
        return _flat(self._batch.segments([self._place], self._metric(metric)))

    def timeline(self, metric: str | None = None) -> list[dict[str, Any]]:
        """One flat record for each day and arm: what was known at the end of that day."""
        return _flat(self._batch.timeline([self._place], self._metric(metric)))

    def records(self, *, charts: bool = False) -> Sequence[Record]:
        return self._batch.records(self._place, charts=charts)

    def __getitem__(self, metric: str) -> Result:
        return Result(self._batch.found, self._batch.numbers[self._metric(metric)], (self._place,))

    def __iter__(self) -> Iterator[str]:
        return iter(self._batch.numbers)

    def __len__(self) -> int:
        return len(self._batch.numbers)

    def _metric(self, name: str | None) -> str:
        if name is not None and name not in self._batch.numbers:
            raise KeyError(f"there is no metric {name!r}, only {listed(list(self))}")
        return name or self.case.metric.name


class Analyses(Exports, Mapping[str | None, Analysis]):
    """Many tests: an `Analysis` under each one's name."""

    def __init__(self, names: Sequence[str | None], batches: Sequence[Batch]) -> None:
        found = {name: Analysis(batch, at) for batch in batches for at, name in enumerate(batch.tally.names)}
        self._analyses, self._batches = {name: found[name] for name in names}, batches

    def records(self, *, charts: bool = False) -> Sequence[Record]:
        found = {each["name"]: each for batch in self._batches for each in batch.records(None, charts=charts)}
        return [found[name] for name in self]

    @property
    def _count(self) -> int:
        return len(self)

    def __getitem__(self, test: str | None) -> Analysis:
        return self._analyses[None if test is None else str(test)]  # names are text, even where ids were not

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._analyses)

    def __len__(self) -> int:
        return len(self._analyses)


def _flat(view: Sequence[Sequence[Record]]) -> list[dict[str, Any]]:
    return [
        {**{key: value for key, value in entry.items() if key != "arms"}, **arm}
        for entries in view
        for entry in entries
        for arm in entry["arms"]
    ]
