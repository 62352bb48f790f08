"""What was believed before the test."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from liftwise.core.errors import InputError
from liftwise.inference.arrays import Floats

MIN_LIFT_SCALE, MAX_LIFT_SCALE = 1e-5, 3.0
MAX_CENTRE = 1.0


def _require_between(name: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not low <= value <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}; got {value!r}.", field="prior")


@dataclass(frozen=True)
class BetaPrior:
    """A belief about a conversion rate, worth `a` conversions in `a + b` units."""

    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        _require_between("a Beta prior's a", self.a, 1e-9, 1e12)
        _require_between("a Beta prior's b", self.b, 1e-9, 1e12)

    def to_dict(self) -> dict[str, Any]:
        return {"family": "beta", "a": float(self.a), "b": float(self.b)}


@dataclass(frozen=True)
class NormalPrior:
    """A belief about the mean of a numeric or ratio metric, in the metric's units."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        _require_between("a Normal prior's mean", self.mean, -1e100, 1e100)
        _require_between("a Normal prior's sd", self.sd, 1e-100, 1e100)

    def to_dict(self) -> dict[str, Any]:
        return {"family": "normal", "mean": float(self.mean), "sd": float(self.sd)}


@dataclass(frozen=True)
class LiftPrior:
    """A belief about how far arms differ: log lift over the control is near `centre`, give or take `scale`.

    The control has the log mean c + u and each variant c + `centre` + u, flat in c. Each u is `scale`/√2
    times Student's t with `df` degrees of freedom, so a log lift has the variance of `scale` times that t.
    """

    scale: float
    df: float = 4.0
    centre: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        _require_between(
            "a lift prior's centre (-0.02 is a loss of 2%)", self.centre, -MAX_CENTRE, MAX_CENTRE
        )
        _require_between("a lift prior's scale (0.05 is 5%)", self.scale, MIN_LIFT_SCALE, MAX_LIFT_SCALE)
        _require_between("a lift prior's df", self.df, 3, 30)

    @property
    def arm_scale(self) -> float:
        """The scale of one arm's u."""
        return float(self.scale / np.sqrt(2))

    def shifts(self, arms: int, control: int | None) -> Floats:
        """What each arm's log mean has beside c + u. Without the control, variants are all alike."""
        return np.where(np.arange(arms) == control, 0.0, 0.0 if control is None else self.centre)

    def to_dict(self) -> dict[str, Any]:
        centre = {"centre": float(self.centre)} if self.centre else {}
        return {"family": "lift", "scale": float(self.scale), "df": float(self.df), **centre}


ArmPrior = BetaPrior | NormalPrior
ArmPriors = tuple[ArmPrior | None, ...]
# One prior for all arms, or one an arm with None for the default.
Prior = ArmPrior | LiftPrior | ArmPriors | None
