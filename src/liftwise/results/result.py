"""The result of comparing arms on one metric."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from liftwise.core.lazy import lazy
from liftwise.core.wording import At
from liftwise.inference.arrays import Floats
from liftwise.inference.totals import Totals
from liftwise.reporting.blocks import Record
from liftwise.results.exports import MOST_SHOWN, Exports
from liftwise.results.fields import Figures
from liftwise.results.findings import Findings
from liftwise.results.records import full_records
from liftwise.results.verdict import Verdict


class Result(Figures, Exports):
    """One metric's figures, with its test's verdict and checks. Each is computed on first use.

    For a batch, `result[i]` is one test's result.
    """

    def __init__(self, found: Findings, metric: int = 0, at: At = ()) -> None:
        self._found, self._number, self._metric, self._at = found, metric, found.metrics[metric], at

    def __reduce__(self) -> tuple[type["Result"], tuple[Findings, int, At]]:
        return Result, (self._found, self._number, self._at)

    @property
    def arms(self) -> tuple[str, ...]:
        return self._found.case.arms[0] if self._shape else self._found.case.names(self._at)

    @property
    def control(self) -> str:
        return self.arms[self._metric.comparison.control]

    @property
    def has_control(self) -> bool:
        """False where no arm is named like a control, and `control` only stands in as the baseline."""
        return self._found.case.has_control

    @property
    def lower_is_better(self) -> bool:
        return self._metric.comparison.lower_is_better

    @property
    def level(self) -> float:
        return self._metric.comparison.level

    @property
    def totals(self) -> Totals:
        """What was compared."""
        return self._metric.comparison.totals[self._at]

    @property
    def prior(self) -> Sequence[Record]:
        """The prior that each arm was given."""
        return self._metric.comparison.priors(self._at)

    @lazy
    def verdict(self) -> Verdict:
        return Verdict(self._found, self._at)

    @property
    def checks(self) -> Any:
        """A list of `Check`s; for a batch, an array with a list a test."""
        return self._found.for_each(self._at, self._found.checks)

    @property
    def waiting(self) -> Any:
        """Whether to test on, as a `Waiting`. None once there is a verdict, or if the traffic is unknown."""
        return self._found.for_each(self._at, self._found.outlook.tell)

    def draws(self, count: int, *, seed: int = 0) -> Floats:
        """Draws from each arm's posterior, along a new first axis. The same seed gives the same draws."""
        metric = self._metric.metric
        return (metric.on(self.totals) if self._at else metric).comparison.draws(count, seed)

    def records(self, *, charts: bool = False) -> Sequence[Record]:
        return full_records(self._found, self._at, charts=charts, only=self._metric)

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._found.case.shape[len(self._at) :]

    @property
    def _count(self) -> int:
        return int(np.prod(self._shape))

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("this is the result of one test, not of a batch. For its arms, use to_dicts().")
        return self._shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, test: int) -> Self:
        """One test of a batch. It shares the batch's figures, which are computed once for all."""
        return type(self)(self._found, self._number, (*self._at, range(len(self))[operator.index(test)]))

    def __iter__(self) -> Iterator[Self]:
        return (self[test] for test in range(len(self)))

    def __str__(self) -> str:
        return super().__repr__()

    def __repr__(self) -> str:
        tests = self._count
        return str(self) if tests <= MOST_SHOWN else f"<Result of {tests:,} tests of {len(self.arms)} arms>"

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self._count <= MOST_SHOWN else None
