"""Facts about the Gamma function and distribution that stay accurate at a billion units."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import loggamma

from liftwise.inference.arrays import Floats

Complexes = NDArray[np.complex128]
Numbers = TypeVar("Numbers", Floats, Complexes)

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


def stirling_error(x: Numbers) -> Numbers:
    """ln Γ(x) − [(x − ½) ln x − x + ½ ln 2π].

    Differences of ln Γ cancel to nothing for large x. Differences of this do not.
    """
    error: Numbers = (1 / 12) / (x + (1 / 30) / (x + (53 / 210) / (x + (195 / 371) / x)))
    small = x.real < 25.0
    if np.count_nonzero(small):
        x = x[small]
        error[small] = loggamma(x) - (x - 0.5) * np.log(x) + x - LOG_ROOT_TWO_PI
    return error


def log_gamma_spectrum(shape: Floats, frequency: Floats) -> Complexes:
    """ln E[exp(iω ln(G / shape))] for G ~ Gamma(shape): ln Γ(shape + iω) − ln Γ(shape) − iω ln shape."""
    ratio, turn = frequency / shape, 1j * frequency
    log_step = 0.5 * np.log1p(ratio * ratio) + 1j * np.arctan(ratio)
    moved = np.asarray(shape + turn, complex)
    return np.asarray((moved - 0.5) * log_step - turn + stirling_error(moved) - stirling_error(shape))


def reach_below(fall: Floats) -> Floats:
    """How far below its mode the log density of ln Gamma(shape) has dropped by `fall` × shape.

    This and `reach_above` solve eᵘ − 1 − u = fall closely, erring outwards.
    """
    return fall / 3.0 + np.sqrt(fall * (2.0 + fall * (4 / 9)))


def reach_above(fall: Floats) -> Floats:
    return np.log1p(np.sqrt(fall + fall) + fall)
