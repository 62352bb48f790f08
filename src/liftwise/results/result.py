"""The result of comparing arms on one metric."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from liftwise.core.lazy import lazy
from liftwise.core.wording import At
from liftwise.decisions.case import Case
from liftwise.decisions.verdict import Words
from liftwise.inference.arrays import Floats, Index
from liftwise.inference.totals import Totals
from liftwise.results.exports import MOST_SHOWN, Exports, Record
from liftwise.results.findings import Findings
from liftwise.results.records import checks_of, full_records
from liftwise.results.verdict import Verdict

_Array = TypeVar("_Array")


class _Field(Generic[_Array]):
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, result: "Result", owner: type | None = None) -> _Array:
        field: _Array = self if result is None else result._found.field(self.name)[result._at]
        return field


class Result(Exports):
    """Every figure, the verdict and the checks, each computed on first use.

    Fields are read-only arrays with one value an arm, NaN where it cannot be told. For a batch they have
    a row a test, and `result[i]` is one test's result.
    """

    arm = _Field[NDArray[np.object_]]()
    units = _Field[NDArray[np.int64]]()
    mean = _Field[Floats]()
    mean_low = _Field[Floats]()
    mean_high = _Field[Floats]()
    prob_best = _Field[Floats]()
    chance_to_beat = _Field[Floats]()
    expected_loss = _Field[Floats]()
    status = _Field[Words]()
    diff = _Field[Floats]()
    diff_low = _Field[Floats]()
    diff_high = _Field[Floats]()
    lift = _Field[Floats]()
    lift_low = _Field[Floats]()
    lift_high = _Field[Floats]()
    lift_mean = _Field[Floats]()
    expected_cost = _Field[Floats]()
    impact = _Field[Floats]()
    impact_low = _Field[Floats]()
    impact_high = _Field[Floats]()
    chance_wrong = _Field[Floats]()
    loss_if_wrong = _Field[Floats]()
    loss_bound = _Field[Floats]()
    safe_low = _Field[Floats]()
    safe_high = _Field[Floats]()

    def __init__(self, case: Case) -> None:
        self.case = case
        self._found = Findings(case)
        self._at: At = ()

    @property
    def arms(self) -> tuple[str, ...]:
        return self.case.arms if self._shape else self.case.names(self._at)

    @property
    def control(self) -> str:
        return self.arms[self.case.comparison.control]

    @property
    def level(self) -> float:
        return self.case.comparison.level

    @property
    def totals(self) -> Totals:
        """What was compared."""
        return self.case.totals[self._at]

    @property
    def prior(self) -> list[Record]:
        """The prior that each arm was given."""
        return self.case.comparison.priors()

    @lazy
    def verdict(self) -> Verdict:
        return Verdict(self._found, self._at)

    @property
    def checks(self) -> Any:
        """A list of `Check`s; for a batch, an array with a list a test."""
        return self.checks_with(())

    @property
    def waiting(self) -> Any:
        """Whether to test on, as a `Waiting`. None once there is a verdict, or if the traffic is unknown."""
        return self._found.for_each(self._at, self._found.outlook.tell)

    @property
    def daily_actions(self) -> Words:
        """The action on each day of the timeline, days first."""
        index: Index = (slice(None), *self._at)
        return np.asarray(self._found.daily_actions[index])

    def checks_with(self, metrics: Sequence["Result"]) -> Any:
        """The checks, followed by what is amiss with the test's other `metrics`."""
        others = [metric._found for metric in metrics]
        return self._found.for_each(self._at, lambda at: checks_of(self._found, others, at))

    def draws(self, count: int, *, seed: int = 0) -> Floats:
        """Draws from each arm's posterior, along a new first axis. The same seed gives the same draws."""
        own = self.case.on(self.case.totals[self._at]) if self._at else self.case
        return own.comparison.draws(count, seed)

    def records(self, *, charts: bool = False, metrics: Sequence["Result"] = ()) -> list[Record]:
        """One record a test. `metrics` are all the test's metrics in order, this one among them."""
        shown = [metric._found for metric in metrics or [self]]
        return full_records(self._found, shown, self._at, charts=charts)

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.case.shape[len(self._at) :]

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("this is the result of one test, not of a batch. For its arms, use to_dicts().")
        return self._shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, test: int) -> Self:
        """One test of a batch. It shares the batch's figures, which are computed once for all."""
        one = type(self)(self.case)
        one._found, one._at = self._found, (*self._at, range(len(self))[operator.index(test)])
        return one

    def __iter__(self) -> Iterator[Self]:
        return (self[test] for test in range(len(self)))

    def __str__(self) -> str:
        return super().__repr__()

    def __repr__(self) -> str:
        tests = np.prod(self._shape)
        return str(self) if tests <= MOST_SHOWN else f"<Result of {tests:,} tests of {len(self.arms)} arms>"

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if np.prod(self._shape) <= MOST_SHOWN else None
