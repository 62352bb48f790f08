"""Gauss–Legendre rules on [0, 1], applied along the first axis."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from liftwise.inference.arrays import Bools, Floats, Ints

# How many standard deviations' worth of tail is integrated: about 1e-10 is left out, or 1e-17.
NEAR, FAR = 6.4, 8.5
BLOCK = 40_000  # floats worked on at once, so that the intermediate arrays stay in cache
# OpenBLAS wakes its threads for a larger matrix product, which on a busy machine is ten times slower.
MAX_PRODUCT = 250_000


@dataclass(frozen=True)
class GaussRule:
    nodes: Floats
    weights: Floats
    to_checked: Floats  # values at the nodes to their integral, and their last two Legendre coefficients
    to_rest: Floats  # values at the nodes to the integral from each node up to 1

    def integral(self, values: Floats) -> Floats:
        return apply(self.weights, values)

    def beyond(self, mass: Floats) -> Floats:
        """From (nodes, panels, ...): the integral from each node to the end of the last panel."""
        rest = apply(self.to_rest, mass)
        if mass.shape[1] > 1:
            rest[:, :-1] += np.cumsum(self.integral(mass)[:0:-1], axis=0)[::-1]
        return rest


@cache
def gauss_rule(size: int, crowding: float = 0.0) -> GaussRule:
    """`crowding` bends the axis by a cubic, drawing nodes from the ends, where a bell curve needs few."""
    nodes, weights = legendre.leggauss(size)
    to_series = (np.arange(size) + 0.5)[:, None] * legendre.legvander(nodes, size - 1).T * weights
    to_rest = legendre.legvander(nodes, size) @ legendre.legint(to_series, lbnd=1, scl=-0.5)
    bent = (1 - crowding) * nodes + crowding * nodes**3
    slope = 1 - crowding + 3 * crowding * nodes**2
    to_checked = to_series[[0, -2, -1]] * slope
    return GaussRule((bent + 1) / 2, to_checked[0], to_checked, to_rest * slope)


def apply(matrix: Floats, values: Floats) -> Floats:
    """`matrix` times the first axis of `values`."""
    columns, most = values.reshape(len(values), -1), max(MAX_PRODUCT // matrix.size, 1)
    if columns.shape[1] <= most:
        product: Floats = matrix.dot(columns)
    else:
        product = np.empty(matrix.shape[:-1] + columns.shape[1:])
        for start in range(0, columns.shape[1], most):
            np.matmul(matrix, columns[:, start : start + most], out=product[..., start : start + most])
    return product.reshape(matrix.shape[:-1] + values.shape[1:])


def blocks(chosen: Bools, floats_each: int) -> list[Ints]:
    """The indices of the chosen items, in groups of a size that suits the cache."""
    items, size = chosen.nonzero()[0], max(BLOCK // floats_each, 1)
    return [items[start : start + size] for start in range(0, len(items), size)]
