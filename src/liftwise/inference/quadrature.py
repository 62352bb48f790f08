"""Gauss–Legendre rules on [0, 1], applied along the first axis."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from liftwise.inference.arrays import Floats, Ints

# How many standard deviations' worth of tail is integrated: about 1e-11 is left out, or 1e-17.
NEAR, FAR = 6.8, 8.5
BLOCK = 40_000  # floats worked on at once, so that the intermediate arrays stay in cache


@dataclass(frozen=True)
class GaussRule:
    nodes: Floats
    weights: Floats
    to_series: Floats  # values at the nodes to the Legendre coefficients of their interpolant
    to_rest: Floats  # values at the nodes to the integral from each node up to 1

    def integral(self, values: Floats) -> Floats:
        return apply(self.weights, values)


@cache
def gauss_rule(size: int) -> GaussRule:
    nodes, weights = legendre.leggauss(size)
    to_series = (np.arange(size) + 0.5)[:, None] * legendre.legvander(nodes, size - 1).T * weights
    to_rest = legendre.legvander(nodes, size) @ legendre.legint(to_series, lbnd=1, scl=-0.5)
    return GaussRule((nodes + 1) / 2, weights / 2, to_series, to_rest)


def apply(matrix: Floats, values: Floats) -> Floats:
    """`matrix` times the first axis of `values`."""
    return (matrix @ values.reshape(len(values), -1)).reshape(matrix.shape[:-1] + values.shape[1:])


def blocks(items: Ints, floats_each: int) -> Iterator[Ints]:
    size = max(BLOCK // floats_each, 1)
    return (items[start : start + size] for start in range(0, len(items), size))
