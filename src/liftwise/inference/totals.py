"""Totals per arm: all that inference needs to know about the data.

Arms lie on the last axis. Any leading axes are tests, days, segments or simulated runs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from liftwise.core.errors import InputError
from liftwise.inference.arrays import Bools, Floats, Index, as_floats, divide

MAX_ARMS = 1_000
MAX_UNITS = 1e13
MAX_MAGNITUDE = 1e100  # squares and products of values must stay finite
MIN_UNITS_FOR_SPREAD = 3  # with fewer, the Student-t posterior has no mean
ASSUMED_CV = 2.0

# Where the totals are sound, and what to say of an arm where they are not.
Requirement = tuple[Bools, str]


class Totals(ABC):
    """What every kind of totals can do."""

    kind: ClassVar[str]
    units: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.units.shape

    @property
    @abstractmethod
    def observed(self) -> Floats:
        """The metric as measured, with no prior. NaN for an arm without data."""

    @property
    @abstractmethod
    def unit_variance(self) -> Floats:
        """The variance that one unit contributes: `observed` varies by this over `units`."""

    @abstractmethod
    def _requirements(self) -> Iterator[Requirement]: ...

    def validate(self, arms: Sequence[str]) -> None:
        """Raise an `InputError` naming the first arm whose totals are impossible."""
        for sound, complaint in self._requirements():
            if np.count_nonzero(sound) < sound.size:
                *test, arm = at = np.unravel_index(np.argmin(sound), sound.shape)
                numbers = {
                    name: f"{values[at]:,.15g}"
                    for name, values in vars(self).items()
                    if isinstance(values, np.ndarray)
                }
                place = f" of test {', '.join(map(str, test))}" if test else ""
                raise InputError(f'arm "{arms[int(arm)]}"{place} {complaint.format(**numbers)}')

    def __getitem__(self, index: Index) -> Self:
        """The totals of some tests or arms, indexed like an array."""
        return self.map(lambda array: array[index])

    def reshape(self, *shape: int) -> Self:
        return self.map(lambda array: array.reshape(shape))

    def map(self, change: Callable[[Floats], Floats]) -> Self:
        """The totals with each of their arrays rearranged in the same way."""
        return self._combine([self], lambda arrays: change(arrays[0]))

    @property
    def layout(self) -> Hashable:
        """What totals must share to be stacked: their kind, their shape and their optional parts."""
        return self.kind, self.shape, *(part is None for part in vars(self).values())

    @classmethod
    def stack(cls, tests: Sequence[Self]) -> Self:
        """Tests of one kind and shape as a batch, along a new first axis."""
        return tests[0]._combine(tests, np.array)

    def _combine(self, parts: Sequence[Any], join: Callable[[list[Floats]], Floats]) -> Self:
        combined = object.__new__(type(self))
        for name, value in vars(self).items():
            values = [getattr(part, name) for part in parts]
            if isinstance(value, Totals):
                vars(combined)[name] = value._combine(values, join)
            else:
                vars(combined)[name] = None if value is None else join(values)
        return combined

    def _store(self, **given: ArrayLike | None) -> None:
        arrays = {name: as_floats(name, values) for name, values in given.items() if values is not None}
        if len({array.shape for array in arrays.values()}) > 1:
            arrays = _broadcast(arrays)
        vars(self).update(dict.fromkeys(given), **arrays)


def _broadcast(arrays: dict[str, Floats]) -> dict[str, Floats]:
    """One number may stand for every arm, and one row for every test. A short list may not."""
    try:
        if len({array.shape[-1] for array in arrays.values() if array.ndim}) == 1:
            return dict(zip(arrays, np.broadcast_arrays(*arrays.values()), strict=True))
    except ValueError:
        pass
    sizes = ", ".join(f"{name} has {' × '.join(map(str, a.shape)) or 1}" for name, a in arrays.items())
    raise InputError(f"the totals need one value for each arm, but {sizes}.")


def _count(name: str, values: Floats) -> Requirement:
    nearest_count = np.rint(np.minimum(abs(values), MAX_UNITS))
    # The slack admits a count rebuilt as rate × units.
    sound = abs(nearest_count - values) <= 1e-12 * nearest_count
    return sound, f"has {{{name}}} {name}. Give a whole number from 0 to ten trillion."


@dataclass(frozen=True, eq=False, init=False)
class BinaryTotals(Totals):
    """How many of each arm's units converted."""

    kind = "binary"
    conversions: Floats
    units: Floats

    def __init__(self, conversions: ArrayLike, units: ArrayLike) -> None:
        self._store(conversions=conversions, units=units)

    @property
    def observed(self) -> Floats:
        return divide(self.conversions, self.units)

    @property
    def unit_variance(self) -> Floats:
        rate = self.observed
        return rate * (1 - rate)

    def _requirements(self) -> Iterator[Requirement]:
        yield _count("units", self.units)
        yield _count("conversions", self.conversions)
        yield (
            self.conversions <= self.units,
            "has {conversions} conversions but only {units} units. "
            "Were events counted instead of users? For events per user, use a numeric metric.",
        )


@dataclass(frozen=True, eq=False, init=False)
class NumericTotals(Totals):
    """Each arm's mean, and the sample standard deviation of its units."""

    kind = "numeric"
    mean: Floats
    sd: Floats
    units: Floats

    def __init__(self, mean: ArrayLike, sd: ArrayLike, units: ArrayLike) -> None:
        self._store(mean=mean, sd=sd, units=units)

    @property
    def observed(self) -> Floats:
        return np.where(self.units > 0, self.mean, np.nan)

    @property
    def unit_variance(self) -> Floats:
        return np.where(self.units > 1, self.sd**2, np.nan)

    def _requirements(self) -> Iterator[Requirement]:
        yield _count("units", self.units)
        yield (
            (abs(self.mean) <= MAX_MAGNITUDE) | (np.isnan(self.mean) & (self.units == 0)),
            f"has a mean of {{mean}} over {{units}} units. Give a number within ±{MAX_MAGNITUDE:g}.",
        )
        yield (
            ((self.sd >= 0) & (self.sd <= MAX_MAGNITUDE)) | (np.isnan(self.sd) & (self.units <= 1)),
            f"has an sd of {{sd}} over {{units}} units. Give a number from 0 to {MAX_MAGNITUDE:g}.",
        )


@dataclass(frozen=True, eq=False, init=False)
class RevenueTotals(Totals):
    """Each arm's revenue, and how many of its units bought.

    `cv` is the sd of spend among buyers over its mean. Without it, 2 is assumed.
    """

    kind = "revenue"
    revenue: Floats
    buyers: Floats
    units: Floats
    cv: Floats | None

    def __init__(
        self, revenue: ArrayLike, buyers: ArrayLike, units: ArrayLike, cv: ArrayLike | None = None
    ) -> None:
        self._store(revenue=revenue, buyers=buyers, units=units, cv=cv)

    @property
    def spend_cv(self) -> Floats:
        """`cv` as given, or as assumed."""
        return np.full(self.shape, ASSUMED_CV) if self.cv is None else self.cv

    @property
    def observed(self) -> Floats:
        return divide(self.revenue, self.units)

    @property
    def unit_variance(self) -> Floats:
        """p·m²·(cv² + 1 − p), for buying rate p and spend per buyer m."""
        rate = divide(self.buyers, self.units)
        spend = self.revenue / np.maximum(self.buyers, 1)
        return rate * spend**2 * (self.spend_cv**2 + 1 - rate)

    def _requirements(self) -> Iterator[Requirement]:
        yield _count("units", self.units)
        yield _count("buyers", self.buyers)
        yield (
            self.buyers <= self.units,
            "has {buyers} buyers but only {units} units. Were orders counted instead of buyers?",
        )
        yield (
            (self.revenue >= 0) & (self.revenue <= MAX_MAGNITUDE),
            f"has a revenue of {{revenue}}. Give a number from 0 to {MAX_MAGNITUDE:g}; "
            "where refunds outweigh sales, use a numeric metric.",
        )
        yield (self.buyers > 0) | (self.revenue == 0), "has a revenue of {revenue} but no buyers."
        if self.cv is not None:
            yield (
                (self.cv >= 0) & (self.cv <= 1e6),
                "has a cv of {cv}. Give the sd of spend among buyers over its mean, from 0 to a million.",
            )


@dataclass(frozen=True, eq=False, init=False)
class RatioTotals(Totals):
    """A ratio of two means over the same units, such as revenue per order with users randomised.

    `correlation` is that of a unit's numerator and denominator. Without it, 0 is assumed.
    """

    kind = "ratio"
    numerator: NumericTotals
    denominator: NumericTotals
    correlation: Floats | None

    def __init__(
        self, numerator: NumericTotals, denominator: NumericTotals, correlation: ArrayLike | None = None
    ) -> None:
        if not (isinstance(numerator, NumericTotals) and isinstance(denominator, NumericTotals)):
            raise InputError("a ratio's numerator and denominator must each be NumericTotals.")
        if numerator.shape != denominator.shape:
            raise InputError(
                f"a ratio's numerator has shape {numerator.shape} but its denominator {denominator.shape}."
            )
        self._store(units=numerator.units, denominator_units=denominator.units, correlation=correlation)
        if self.shape != numerator.shape:
            raise InputError("a ratio needs one correlation for each arm, or one for all.")
        vars(self).update(numerator=numerator, denominator=denominator)

    @property
    def observed(self) -> Floats:
        return divide(self.numerator.observed, self.denominator.observed)

    @property
    def unit_variance(self) -> Floats:
        """(v_y − 2Rc + R²v_x) / x̄², written as a sum of squares so that it cannot go negative."""
        correlation = 0.0 if self.correlation is None else self.correlation
        top, bottom = self.numerator.sd, self.observed * self.denominator.sd
        residual = (top - correlation * bottom) ** 2 + (1 - correlation**2) * bottom**2
        return divide(residual, self.denominator.observed**2)

    def validate(self, arms: Sequence[str]) -> None:
        for side in ("numerator", "denominator"):
            try:
                getattr(self, side).validate(arms)
            except InputError as error:
                raise InputError(f"in the {side}, {error}") from None
        super().validate(arms)

    def _requirements(self) -> Iterator[Requirement]:
        yield (
            self.units == self.denominator.units,
            "has {units} units in its numerator but {denominator_units} in its denominator. "
            "Both are means over the same randomised units.",
        )
        if self.correlation is not None:
            yield abs(self.correlation) <= 1, "has a correlation of {correlation}. Give one from −1 to 1."
        with np.errstate(all="ignore"):
            size = np.fmax(abs(self.observed), np.sqrt(self.unit_variance))
        yield (
            ~(size > MAX_MAGNITUDE),
            f"has a ratio, or a spread of it, beyond {MAX_MAGNITUDE:g}. Rescale it.",
        )
