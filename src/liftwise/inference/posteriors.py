"""All that a comparison needs to know about a posterior. A new model supplies this and nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np

from liftwise.inference.arrays import Bools, Floats, Index


class Posterior(ABC):
    """The posteriors of many arms, as a dataclass of parameter arrays of one shape.

    Densities are over a *position*: the metric on a scale where they are smooth. Arguments
    broadcast against the parameters from the right.
    """

    positive: ClassVar[bool] = True

    @property
    @abstractmethod
    def known(self) -> Bools:
        """Which arms have a posterior. Nothing else may be asked of the others."""

    @property
    @abstractmethod
    def mean(self) -> Floats: ...

    @property
    @abstractmethod
    def sd(self) -> Floats: ...

    @property
    @abstractmethod
    def smoothness(self) -> Floats:
        """How easily polynomials follow the density, like a Gamma's shape: 1 is hard and 100 easy."""

    @property
    @abstractmethod
    def inverse_excess(self) -> Floats:
        """E[θ]·E[1/θ] − 1, or NaN where that does not exist."""

    @staticmethod
    @abstractmethod
    def value(position: Floats) -> Floats: ...

    @staticmethod
    @abstractmethod
    def position(value: Floats) -> Floats:
        """The inverse of `value`. A value beyond the metric's range is beyond every landmark."""

    @staticmethod
    @abstractmethod
    def stretch(value: Floats) -> Floats:
        """The derivative of `position`."""

    @abstractmethod
    def landmark(self, score: Floats) -> Floats:
        """Roughly the position whose tail is that of a standard Normal beyond `score`."""

    @abstractmethod
    def density(self, start: Floats, step: Floats) -> Floats:
        """The density at `start + step`, which come apart because their sum would round."""

    @abstractmethod
    def quantile(self, probability: Floats) -> Floats: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Floats: ...

    def gap(self, start: Floats, step: Floats, reference: Floats) -> Floats:
        """The value at `start + step`, less `reference`."""
        return self.value(start + step) - reference

    def less(self, origin: Floats) -> Self:
        """The posterior of θ − origin. A positive family keeps its origin at zero."""
        return self

    def map(self, change: Callable[[Floats], Floats]) -> Self:
        return type(self)(*map(change, vars(self).values()))

    def __getitem__(self, index: Index) -> Self:
        return self.map(lambda parameter: parameter[index])
