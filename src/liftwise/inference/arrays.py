"""Array types, and the one door through which users' numbers become arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from liftwise.core.errors import InputError

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]
Index = Any  # whatever NumPy accepts between square brackets


def as_floats(name: str, values: ArrayLike) -> Floats:
    """A private copy of `values`, so that figures computed later ignore edits to the original."""
    try:
        array = np.array(values)
        if array.dtype.kind in "biuf":
            return array.astype(np.float64, copy=False)
        if any(isinstance(each, str | bytes) for each in array.flat):
            raise TypeError  # NumPy would read "1.200" without asking what its point means
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{name} must be numbers, one for each arm and as many in every test; got {values!r:.80}."
        ) from None


def divide(top: Floats | float, bottom: Floats) -> Floats:
    """`top / bottom`, and NaN where `bottom` is zero."""
    return top / np.where(bottom == 0, np.nan, bottom)


def over_arms(values: Floats) -> Floats:
    """The sum over each test's arms, as (..., 1)."""
    return np.asarray(values.sum(axis=-1, keepdims=True))
