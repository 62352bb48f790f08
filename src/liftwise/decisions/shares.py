"""The shares of traffic that were planned for the arms, from the ways that users give them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from liftwise.core.errors import InputError
from liftwise.core.validation import require
from liftwise.core.wording import listed, quoted
from liftwise.inference.arrays import Floats

Shares = Mapping[str, float] | Sequence[float]
Split = Shares | Sequence[Mapping[str, float]] | Literal["any"] | None


def planned_shares(split: Split, arms: Sequence[str]) -> Floats | None:
    """Shares that sum to 1: (arms,), or (phases, arms) from one mapping a phase. None for "any"."""
    if split is None:
        return np.array([1 / len(arms)] * len(arms))
    if isinstance(split, str) and split == "any":
        return None
    if hasattr(split, "items"):  # a mapping, or a pandas Series
        split = dict(split.items())
        if missing := [arm for arm in arms if arm not in map(str, split)]:
            _refuse_unknown(split, arms)
            raise InputError(
                f"the split has no share for {listed(missing)}. Give one for every arm.", field="split"
            )
        return _shares(split, arms)
    if isinstance(split, str) or not isinstance(split, Sequence | np.ndarray):
        raise InputError(
            f'split is {split!r:.60}. Give each arm\'s planned share, or "any" to skip the check.',
            field="split",
        )
    parts: list[Any] = list(split)
    if parts and all(isinstance(phase, Mapping) for phase in parts):
        return np.array([_shares(phase, arms) for phase in parts])
    if len(parts) != len(arms):
        raise InputError(
            f"the split has {len(parts)} shares for {len(arms)} arms. Give one for every arm.", field="split"
        )
    return _shares(dict(zip(arms, parts, strict=True)), arms)


def arms_without_share(split: Split) -> set[str]:
    """Those named with a share of 0 throughout, which need not be in the data."""
    phases: Any = split if isinstance(split, list | tuple) else [split]
    shares = [
        (str(arm), share) for phase in phases if hasattr(phase, "items") for arm, share in phase.items()
    ]
    return {arm for arm, _ in shares} - {arm for arm, share in shares if share != 0}


def _refuse_unknown(split: Mapping[str, float], arms: Sequence[str]) -> None:
    if unknown := [str(name) for name, share in split.items() if share != 0 and str(name) not in arms]:
        raise InputError(
            f"the split names {listed(unknown)}, but the arms are {listed(arms)}.", field="split"
        )


def _shares(split: Mapping[str, float], arms: Sequence[str]) -> Floats:
    _refuse_unknown(split, arms)
    by_name = {str(arm): share for arm, share in split.items()}
    for arm, share in by_name.items():
        if share != 0:
            what = f"the split's share for {quoted(arm)}"
            require("split", share, 0, 1e18, "Give a number, 0 or more.", what)
    weights = np.array([by_name.get(arm, 0) for arm in arms], dtype=float)
    if not weights.any():
        raise InputError(
            "the split's shares are all 0. Give each arm's planned share, such as 90 and 10.", field="split"
        )
    return np.asarray(weights / weights.sum())
