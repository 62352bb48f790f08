"""Totals per arm: all that inference needs to know about the data.

Arms lie on the last axis. Any leading axes are tests, days, segments or simulated runs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from liftwise.core.errors import InputError
from liftwise.core.validation import MAX_MAGNITUDE
from liftwise.inference.arrays import Bools, Floats, Index, as_floats, divide, over_arms
from liftwise.inference.posteriors import Posterior
from liftwise.inference.priors import ArmPrior, ArmPriors, NormalPrior

# Posteriors are imported where they are built, so that defining a metric and assigning units need no SciPy.
if TYPE_CHECKING:
    from liftwise.inference.likelihoods import Likelihood

MAX_ARMS = 1_000
MAX_UNITS = 1e13
MIN_UNITS_FOR_SPREAD = 3  # with fewer, the Student-t posterior has no mean

# A field, where it is sound, and what to say of an arm where it is not.
Requirement = tuple[str, Bools, str]


class Span(NamedTuple):
    """The values that a guessed figure could have. More is less sure."""

    least: float
    used: float  # for the verdict
    most: float
    totals_at: Callable[[Floats], "Totals"]


class Guess(NamedTuple):
    """A figure that the totals came without, and that was assumed."""

    name: str
    assumed: str  # a sentence
    cure: str
    span: Span | None = None


class Totals(ABC):
    """What every kind of totals can do. Unless a kind says more, its estimate is taken to be Normal."""

    kind: ClassVar[str]
    is_rate: ClassVar[bool] = False  # each unit is 0 or 1
    default_prior: ClassVar[ArmPrior | None] = None  # None is flat
    units: Floats
    denominator: "Means | None" = None  # what the metric is per, where that is not the unit
    numerator: "Means | None" = None  # and then, the total for each unit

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

    @property
    def successes(self) -> Floats | None:
        """The count of units that a Beta prior is about, for a metric that is 0 in all the others."""
        return None

    @property
    def guess(self) -> Guess | None:
        return None

    @property
    def pooled(self) -> Floats:
        """The metric over all arms together, (..., 1)."""
        observed = self.observed
        units = np.where(np.isnan(observed), 0, self.units)
        return divide(np.nansum(units * observed, axis=-1, keepdims=True), over_arms(units))

    def evidence(self, units: Floats) -> Floats:
        """What arms of `units` have to set against a rule's minimum of data."""
        return units

    def posterior(self, priors: ArmPriors) -> Posterior:
        """`priors` holds one prior an arm, or one for them all, with None for the default."""
        from liftwise.inference.student import of_mean

        self._require_family(NormalPrior, priors)
        units = np.where(self.units >= MIN_UNITS_FOR_SPREAD, self.units, np.nan)
        return of_mean(self.observed, self.unit_variance / units, self.freedom(units), priors)

    def likelihood(self) -> "Likelihood":
        """What the data alone say of each arm's log mean."""
        from liftwise.inference.likelihoods import of_mean

        return of_mean(self.posterior((None,)))

    def count_weight(self) -> Floats | None:
        """For pairs on the first axis, w such that a mean θ varies by θ/w as a count does; if it does."""
        return None

    def diluted(self, share: float) -> "Totals":
        """The totals of someone who had seen `share` more units, with no difference between the arms."""
        pooled = self.pooled
        kind = type(self) if isinstance(self, Means) else Means
        means = pooled + (self.observed - pooled) / (1 + share)
        return kind(means, np.sqrt(self.unit_variance), (1 + share) * self.units)

    def with_variance(self, unit_variance: Floats) -> "Totals":
        """The same means and units, less surely known."""
        return Means(self.observed, np.sqrt(unit_variance), self.units)

    def freedom(self, units: Floats) -> Floats:
        """The degrees of freedom of an estimate from `units`."""
        return np.full(units.shape, np.inf)

    def _require_family(self, family: type[ArmPrior], priors: ArmPriors) -> None:
        for prior in priors:
            if prior is not None and not isinstance(prior, family):
                wanted = f"a {self.kind} metric takes a {family.__name__} or a LiftPrior"
                raise InputError(f"{wanted}, not {prior!r}.", field="prior")

    @abstractmethod
    def _requirements(self) -> Iterator[Requirement]: ...

    def validate(self, arms: Sequence[str]) -> None:
        """Raise an `InputError` naming the first arm whose totals are impossible."""
        for field, sound, complaint in self._requirements():
            if np.count_nonzero(sound) < sound.size:
                *test, arm = at = np.unravel_index(np.argmin(sound), sound.shape)
                numbers = {
                    name: f"{values[at]:,.15g}"
                    for name, values in vars(self).items()
                    if isinstance(values, np.ndarray)
                }
                place = f" of test {', '.join(map(str, test))}" if test else ""
                raise InputError(f'arm "{arms[int(arm)]}"{place} {complaint.format(**numbers)}', field=field)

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


def counts(name: str, values: Floats) -> Requirement:
    nearest_count = np.rint(np.minimum(abs(values), MAX_UNITS))
    # The slack admits a count rebuilt as rate × units.
    sound = abs(nearest_count - values) <= 1e-12 * nearest_count
    return name, sound, f"has {{{name}}} {name}. Give a whole number from 0 to ten trillion."


@dataclass(frozen=True, eq=False, init=False)
class Means(Totals):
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

    def freedom(self, units: Floats) -> Floats:
        return units - 1

    def _requirements(self) -> Iterator[Requirement]:
        yield counts("units", self.units)
        yield (
            "mean",
            (abs(self.mean) <= MAX_MAGNITUDE) | (np.isnan(self.mean) & (self.units == 0)),
            f"has a mean of {{mean}} over {{units}} units. Give a number within ±{MAX_MAGNITUDE:g}.",
        )
        yield (
            "sd",
            ((self.sd >= 0) & (self.sd <= MAX_MAGNITUDE)) | (np.isnan(self.sd) & (self.units <= 1)),
            f"has an sd of {{sd}} over {{units}} units. Give a number from 0 to {MAX_MAGNITUDE:g}.",
        )
