"""Which arm a unit gets: a pure function of the experiment's name, the version and the unit's id.

    key      = name + "\\n" + version + "\\n" + id, in UTF-8
    position = the first 6 bytes of SHA-256(key), big-endian, over 2^48
    arm      = the first whose cumulative share exceeds the position

Live experiments depend on this. It must never change.
"""

import math
from bisect import bisect
from collections.abc import Iterable, Mapping, Set
from datetime import date, datetime
from hashlib import sha256
from itertools import accumulate, repeat
from time import time
from typing import Any, overload
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from liftwise.core.errors import InputError
from liftwise.experiments.definition import Definition

Id = str | int | UUID
Time = datetime | date
POSITION_BYTES = 6  # few enough for a JavaScript number or an SQL bigint to hold exactly


# One phase of one version, ready to assign: the hash of the key up to the id, which is quicker to copy
# than to start again; the edges between arms; and the arms.
_Period = tuple[Any, list[bytes], tuple[str, ...]]


def _edges(split: Mapping[str, float]) -> list[bytes]:
    """Bytes sort as the numbers that they spell, so a digest is compared with these as it is."""
    *running, total = accumulate(split.values())
    edges = [math.ceil(part / total * 256**POSITION_BYTES) for part in running]
    return [edge.to_bytes(POSITION_BYTES) for edge in edges if edge < 256**POSITION_BYTES]


def _arm(unit: str, period: _Period) -> str:
    prefix, edges, arms = period
    key = prefix.copy()
    try:
        key.update(unit.encode())
    except UnicodeEncodeError:
        raise InputError(f"the id {unit!r:.60} is not valid Unicode. Decode it properly first.") from None
    return arms[bisect(edges, key.digest())]


class Assigner:
    """The part of an experiment that hands out arms. It reads no data."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._periods: list[_Period] = []
        self._starts: list[float] = []  # of each period, in seconds since the epoch
        self._openings: list[int] = []  # each version's first period
        for number in range(1, len(definition.versions) + 1):
            version = definition.version(number)
            prefix = sha256(f"{definition.name}\n{number}\n".encode())
            self._openings.append(len(self._periods))
            self._periods += [(prefix, _edges(split), version.arms) for split in version.splits]
            self._starts += [self._seconds(version.start) if number > 1 else -math.inf]
            self._starts += [self._seconds(phase.start) for phase in version.phases]
        # With no change planned, there is no need to look at the clock again.
        self._settled = self._periods[-1] if self._periods and self._starts[-1] <= time() else None

    def __getstate__(self) -> dict[str, Any]:
        """A hash cannot be pickled, and worker processes need to assign too."""
        return vars(self) | {"_periods": None, "_settled": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Assigner.__init__(self, self.definition)

    @overload
    def assign(  # type: ignore[overload-overlap]
        self, unit: Id, first_seen: Time | None = None, *, version: int | None = None
    ) -> str: ...

    @overload
    def assign(
        self,
        unit: Iterable[Id],
        first_seen: Time | Iterable[Time] | None = None,
        *,
        version: int | None = None,
    ) -> NDArray[np.str_]: ...

    def assign(self, unit: Any, first_seen: Any = None, *, version: int | None = None) -> Any:
        """The arm of the user, session or page view with this id, or an array of arms for many ids.

        Where the version has phases, pass the time at which the unit was `first_seen` in it; a unit
        without one is taken to be new. `version` replays another version than the one in force.
        """
        if type(unit) is int:
            unit = str(unit)
        elif type(unit) is not str or not unit.strip():
            if _is_many(unit):
                return self._assign_all(_as_list(unit), first_seen, version)
            unit = _id_text(unit)
        period = self._settled
        if period is None or first_seen is not None or version is not None:
            period = self._period(first_seen, version)
        return _arm(unit, period)

    def _assign_all(self, units: list[Any], first_seen: Any, version: int | None) -> NDArray[np.str_]:
        periods: Iterable[_Period]
        if _is_many(first_seen):
            times = _as_list(first_seen)
            if len(times) != len(units):
                raise InputError(f"there are {len(units):,} ids but {len(times):,} times. Give one an id.")
            if any(moment is None for moment in times):
                raise InputError("a first_seen time is missing. For a new unit, give the present time.")
            periods = map(self._period, times, repeat(version))
        else:
            periods = repeat(self._period(first_seen, version))
        return np.array(list(map(_arm, map(_id_text, units), periods)), dtype=np.str_)

    def _period(self, first_seen: Any, version: int | None) -> _Period:
        """Whoever was first seen before the version opened counts as there at its opening."""
        starts, openings = self._starts, self._openings
        if type(first_seen) is datetime and first_seen.tzinfo:
            seen = first_seen.timestamp()
        else:
            seen = time() if first_seen is None else self._seconds(first_seen)
        if self._settled and version is None:
            return self._periods[bisect(starts, seen, openings[-1] + 1) - 1]
        if not starts:
            raise InputError(
                f'"{self.definition.name}" declares no arms to assign. '
                "Add [[versions]] with a split, such as split = { control = 50, b = 50 }."
            )
        if version is None:
            first, stop = openings[bisect(openings, bisect(starts, time()) - 1) - 1], len(starts)
        else:
            number = self.definition.number(version)
            first, stop = [*openings, len(starts)][number - 1 : number + 1]
        return self._periods[bisect(starts, seen, first + 1, stop) - 1]

    def _seconds(self, moment: Any) -> float:
        if isinstance(moment, np.datetime64):
            moment = moment.astype("datetime64[us]").item()
        if not isinstance(moment, date) or moment != moment:  # pandas' NaT is a datetime
            raise InputError(f"first_seen is {moment!r:.60}. Give a datetime.")
        return self.definition.study.scope.instant(moment).timestamp()


def _id_text(unit: object) -> str:
    if type(unit) is int or isinstance(unit, np.integer):
        return str(unit)
    if isinstance(unit, str) and unit.strip():
        return unit
    if isinstance(unit, UUID):
        return str(unit)
    raise InputError(
        f"{unit!r:.60} is not an id. Give text that is not empty, a whole number or a UUID; "
        "a float is refused because it may have lost digits."
    )


def _is_many(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | Mapping | Set)


def _as_list(values: Any) -> list[Any]:
    """Python's own values, since NumPy would drop a column's time zone and turn ids with gaps into floats."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        values = values.astype("datetime64[us]")
    for method in ("to_pylist", "to_list", "tolist"):  # Arrow; pandas and Polars; NumPy
        if hasattr(values, method):
            return list(getattr(values, method)())
    if hasattr(values, "columns"):
        raise InputError("give one column of the frame, not the whole of it.")
    return list(values)
