"""Quantiles from counts in logarithmic buckets, which merge across days and segments on any engine."""

from dataclasses import dataclass

import numpy as np

from liftwise.inference.arrays import Floats
from liftwise.inference.moments import Moments, share

WIDTH = 0.00099  # of a bucket, in the logarithm: no value is further than 0.1% from another in it


def bucket(value: str) -> str:
    """SQL for a number that rises with the value, and is 0 for 0."""
    size = f"FLOOR(LN(ABS(NULLIF({value}, 0))) / {WIDTH:e}) + 1000000"
    return f"CASE WHEN {value} > 0 THEN {size} WHEN {value} < 0 THEN -({size}) WHEN {value} = 0 THEN 0 END"


@dataclass(frozen=True, eq=False)
class Histogram:
    counts: Floats  # (..., phases, arms, buckets), in rising order
    least: Floats  # the values seen in each bucket
    most: Floats
    whole: Moments  # (1, tests, 1, arms): the same metric's moments over all days and segments

    def quantiles(self, weights: Floats, levels: Floats) -> tuple[Floats, Floats]:
        """The least value with each share of `weights` at or below it, and the share tied there.

        The levels, and so the results, lie along a new first axis.
        """
        running = weights.cumsum(axis=-1)
        whole, levels = running[..., -1:], levels.clip(1e-12, 1)[..., None] * (1 - 1e-14)
        at = np.array([(running < level * whole).sum(axis=-1, keepdims=True) for level in levels])
        at = np.minimum(at, len(self.least) - 1)
        mass, reached = (share(np.take_along_axis(each[None], at, -1), whole) for each in (weights, running))
        above, least, most = share(reached - levels, mass).clip(0, 1), self.least[at], self.most[at]
        return (most - above * (most - least))[..., 0], np.where(least == most, mass, 0)[..., 0]
