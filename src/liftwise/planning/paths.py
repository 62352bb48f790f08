"""The noise of a test, at any size, without simulating any units.

Arm means are close to Normal, so every test follows the same standard paths whatever its size. A fixed
set of them stands for all, which makes plans repeatable. The noise that matters most, the variant's lead
at the last look, is taken out of the paths and integrated exactly: with two arms and one look nothing is
left, and the textbook formula remains.

Lengths are multiplied by √(mean units an arm), so that they do not change with the size.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import gammaincinv, ndtri

from liftwise.decisions.evidence import MINIMUM, evidence
from liftwise.inference.arrays import Floats
from liftwise.planning.scenario import MANY_UNITS, SMALLEST, Scenario

LOOKS = 100
PROGRESS = np.arange(1, LOOKS + 1) / LOOKS


def ranks(count: int) -> Floats:
    """Probabilities spread evenly between 0 and 1."""
    return (np.arange(count) + 0.5) / count


@lru_cache(maxsize=4)
def paths(arms: int, most: int = 512) -> Floats:
    """Each arm's running mean at each look, (arms, looks, paths), in standard errors at the last."""
    count = max(min(most, 5 * most // arms), 128)  # the best of many arms varies less
    rng = np.random.default_rng(0)
    means = rng.standard_normal((arms, LOOKS, count)).cumsum(axis=1) / (PROGRESS[:, None] * math.sqrt(LOOKS))
    # Ends spread evenly over their distribution give the accuracy of several times as many paths.
    ends = rng.permuted(np.tile(ndtri(ranks(count)), (arms, 1)), axis=1)
    return np.asarray(means - means[:, -1:] + ends[:, None])


def without_lead(noise: Floats, sds: Floats, variant: int) -> tuple[Floats, float]:
    """`noise` (arms, looks, paths) less the variant's last lead over its rivals' mean, and that lead's sd.

    The rivals are weighted by precision, which makes the lead independent of what is left.
    """
    precision = np.where(np.arange(len(sds)) == variant, 0, sds**-2.0)
    shifts = np.tile(precision @ noise[:, -1] / precision.sum(), (len(sds), 1))
    shifts[variant] = noise[variant, -1]
    return noise - shifts[:, None], math.sqrt(sds[variant] ** 2 + 1 / precision.sum())


def gate(scenario: Scenario, lift: float, chances: Floats, *, at_end: bool) -> Floats:
    """The mean units an arm that give every arm the data that the rule asks for, with these chances."""
    shares, share = scenario.design.shares, scenario.design.shares.min()
    expected = scenario.baseline.totals(scenario.means(lift), MANY_UNITS * scenario.weights)
    rate = max((evidence(expected, expected.units) / expected.units)[0], SMALLEST)
    needed = MINIMUM[expected.kind].at_end if at_end else MINIMUM[expected.kind].before_end
    events = needed / share  # over all arms
    if rate > 1 - 1e-9:  # units are counted, so the wait is for the unluckiest of the smallest arms
        chances = chances ** (1 / np.isclose(shares, share).sum())
    else:  # an arm is as likely to be just under its share as just over it
        events = math.floor(events + 1e-6) + 1
    # The wait is about Gamma. Its variance comes from the events, and from the random assignment.
    shape = 1 / ((1 - rate) / events + (1 - share) * rate / needed)
    return np.asarray(gammaincinv(shape, chances) / shape * events / (rate * scenario.arms))
