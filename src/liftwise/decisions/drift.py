"""The check for a change of split or arms that nobody declared.

While the split stands, an arm gets the same share of each day's new units. Once it has moved, the
arms were sampled from different days, and any trend in the baseline looks like an effect.
"""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from liftwise.core.checks import Check
from liftwise.decisions.balance import share_fit
from liftwise.inference.arrays import Floats, Ints

FALSE_ALARM = 1e-3  # at one look, shared among every arm and span of days that is tried
MIN_DAYS_A_SIDE = 3  # to tell a step from the daily noise of counts that were not randomised


class _Change(NamedTuple):
    """Over the days from `first` up to `stop`, `arm` got another share than on the rest."""

    first: int
    stop: int
    arm: int


def check_drift(
    days: Sequence[date],
    arrivals: Floats,
    arms: Sequence[str],
    *,
    phases: Sequence[datetime] = (),
    randomised: bool = True,
) -> Check:
    """Fail if an arm's share of `arrivals` (days, arms) moved within a declared phase.

    `phases` are the times at which the split was meant to change, in the zone of `days`. Counts
    that were not `randomised` vary more than chance would have them, so there only a lasting step
    that also stands out from the daily noise counts.
    """
    stretches = [rows for rows in _stretches(days, arrivals, phases) if len(rows) > 1]
    find = _find_change if randomised else _find_step
    for rows in stretches:
        if change := find(arrivals[rows], FALSE_ALARM / len(stretches)):
            return _failure(change, [days[i] for i in rows], arrivals[rows], arms)
    if not stretches:
        return Check("drift", "pass", "No two whole days share a split yet, so there are none to compare.")
    within = " within each phase" if phases else ""
    return Check("drift", "pass", f"The daily arrivals show no change of split{within}.")


def _stretches(days: Sequence[date], arrivals: Floats, phases: Sequence[datetime]) -> Iterator[Ints]:
    """The rows of each phase's days. A day on which a phase began after midnight belongs to none."""
    mixed = {start.date() for start in phases if start.time() != time.min}
    usable = np.array([day not in mixed for day in days], dtype=bool) & (arrivals.sum(axis=-1) > 0)
    starts = sorted(start.toordinal() for start in phases)
    phase = np.searchsorted(starts, [day.toordinal() for day in days], side="right")
    for number in np.unique(phase[usable]):
        yield np.flatnonzero(usable & (phase == number))


def _evidence(counts: Floats, first: Ints, stop: Ints) -> Floats:
    """The log likelihood ratio that an arm's share inside each span differs from outside: (spans, arms).

    This is half the G statistic of the 2×2 table. By chance it passes x with probability under e^−x.
    """
    running = np.cumsum(np.insert(counts, 0, 0, axis=0), axis=0)
    inside = running[stop] - running[first]
    return share_fit(inside) + share_fit(running[-1] - inside) - share_fit(running[-1])


def _strongest(evidence: Floats, first: Ints, stop: Ints) -> _Change:
    span, arm = np.unravel_index(np.argmax(evidence), evidence.shape)
    return _Change(int(first[span]), int(stop[span]), int(arm))


def _find_change(counts: Floats, alarm: float) -> _Change | None:
    """Try spans of 1, 2, 4, ... days from every day, so that a passing outage is found too."""
    days = len(counts)
    first, doublings = np.mgrid[1:days, : days.bit_length() + 1].reshape(2, -1)
    first, stop = np.unique([first, np.minimum(first + 2**doublings, days)], axis=1)
    evidence = _evidence(counts, first, stop)
    if evidence.max() < np.log(evidence.size / alarm):
        return None
    # The span found is only the right length within a factor of two: move each end to its best day.
    change = _strongest(evidence, first, stop)
    first, stop = np.broadcast_arrays(np.arange(1, change.stop), change.stop)
    change = _strongest(_evidence(counts, first, stop), first, stop)
    first, stop = np.broadcast_arrays(change.first, np.arange(change.first, days) + 1)
    return _strongest(_evidence(counts, first, stop), first, stop)


def _find_step(counts: Floats, alarm: float) -> _Change | None:
    """A lasting change that also passes a t-test between the daily shares before it and after."""
    days = len(counts)
    first = np.arange(MIN_DAYS_A_SIDE, days - MIN_DAYS_A_SIDE + 1)
    if not first.size:
        return None
    stop = np.full_like(first, days)
    evidence = _evidence(counts, first, stop)
    shares = counts / counts.sum(axis=-1, keepdims=True)
    shares -= shares.mean(axis=0)
    between = np.cumsum(shares, axis=0)[first - 1] ** 2 * (days / (first * (days - first)))[:, None]
    within = np.maximum((shares**2).sum(axis=0) - between, 1e-30) / (days - 2)
    by_chance = 2 * stdtr(days - 2, -np.sqrt(between / within))
    alarm /= evidence.size
    evidence[by_chance > alarm] = 0
    return _strongest(evidence, first, stop) if evidence.max() > -np.log(alarm) else None


def _failure(change: _Change, days: Sequence[date], counts: Floats, arms: Sequence[str]) -> Check:
    first, stop, arm = change
    inside = counts[first:stop].sum(axis=0)
    before = counts[:first].sum(axis=0)
    now, then = inside / inside.sum(), before / before.sum()
    if len(arms) == 2:  # the evidence is the same for both, so speak of the one that grew
        arm = int(np.argmax(now - then))
    until = "from then on" if stop == len(days) else f"through {days[stop - 1]}"
    return Check.failure(
        "drift",
        f'the split changed on {days[first]} without being declared: "{arms[arm]}" got {then[arm]:.1%} of '
        f"new units before, and {now[arm]:.1%} {until}.",
        "Pooling across such a change gives false winners. "
        "If it was meant, declare it as a version or a phase in an experiment file, or analyse only the "
        "days on one side of it. If not, look for lost logging.",
    )
