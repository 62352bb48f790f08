"""A slow, plain reference in mpmath: textbook densities, integrated directly, to 30 digits."""

from bisect import bisect
from functools import cache
from itertools import accumulate, pairwise

import mpmath as mp

mp.mp.dps = 30


def integral(function, breaks):
    """A 12-point Gauss rule between each two breaks."""
    nodes, weights = _gauss()
    return mp.fsum(
        (high - low) / 2 * weight * function((low + high) / 2 + (high - low) / 2 * node)
        for low, high in pairwise(sorted(set(breaks)))
        for node, weight in zip(nodes, weights, strict=True)
    )


@cache
def _gauss():
    return [list(column) for column in mp.gauss_quadrature(12)]


class Arm:
    """A distribution given by its density, and by breaks between which that is smooth."""

    def __init__(self, pdf, breaks):
        self.breaks = sorted(set(breaks))
        self.pdf = cache(lambda x: pdf(x) if self.breaks[0] < x < self.breaks[-1] else 0)
        self._below = [0, *accumulate(integral(self.pdf, piece) for piece in pairwise(self.breaks))]
        self.cdf = cache(self._cdf)

    def _cdf(self, x):
        piece = max(bisect(self.breaks, x) - 1, 0)
        return self._below[piece] + integral(self.pdf, [self.breaks[piece], max(x, self.breaks[0])])

    def mean(self):
        return integral(lambda x: x * self.pdf(x), self.breaks)

    def width(self):
        """That of the central 68%."""
        return self.quantile(0.84) - self.quantile(0.16)

    def quantile(self, probability):
        piece = bisect(self._below, probability)
        bracket = self.breaks[piece - 1], self.breaks[piece]
        return mp.findroot(lambda x: self.cdf(x) - probability, bracket, solver="illinois", tol=1e-24)


def _around(centre, sd, far=()):
    return [
        centre + side * sd * step for side in (-1, 1) for step in (0, 1, 2, 3.5, 5, 7, 10, 15, 25, 40, *far)
    ]


def beta(a, b):
    a, b = mp.mpf(a), mp.mpf(b)
    constant = mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)
    breaks = _around(a / (a + b), mp.sqrt(a * b / (a + b + 1)) / (a + b))
    breaks = [min(max(x, mp.mpf(0)), mp.mpf(1)) for x in breaks]
    if a % 1:  # a fractional power needs ever finer pieces towards zero
        breaks += [a / (a + b) / 4**step for step in range(1, 36)]
    return Arm(lambda x: mp.exp(constant + (a - 1) * mp.log(x) + (b - 1) * mp.log(1 - x)), breaks)


def student(mean, scale, df):
    mean, scale, df = mp.mpf(mean), mp.mpf(scale), mp.mpf(df)
    peak = mp.exp(mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2)) / mp.sqrt(df * mp.pi) / scale
    far = [40 * 3**step for step in range(1, 24)] if df < 12 else ()
    return Arm(
        lambda x: peak * (1 + ((x - mean) / scale) ** 2 / df) ** (-(df + 1) / 2), _around(mean, scale, far)
    )


def normal(mean, sd):
    return Arm(lambda x: mp.npdf(x, mean, sd), _around(mp.mpf(mean), mp.mpf(sd)))


def revenue(a, b, spend, s):
    """Beta(a, b) × InverseGamma(s + 1, spend·s), whose density is a confluent hypergeometric function."""
    a, b, shape, scale = mp.mpf(a), mp.mpf(b), mp.mpf(s) + 1, mp.mpf(spend) * s
    constant = mp.beta(a + shape, b) / mp.beta(a, b) / mp.gamma(shape)

    def pdf(x):
        return constant * (scale / x) ** shape / x * mp.hyp1f1(a + shape, a + b + shape, -scale / x)

    logs = _around(
        mp.log(a / (a + b) * spend), mp.sqrt(1 / a + 1 / mp.mpf(s)), (8.5, 12, 13.5, 17, 19, 21, 23)
    )
    return Arm(cache(pdf), [mp.exp(x) for x in logs])


def best(arms, counts=None):
    """Each arm's probability to be best and expected loss. `counts` says how many there are of each."""
    counts = counts or [1] * len(arms)
    breaks = [x for arm in arms for x in arm.breaks]
    if max(counts) > 5:  # the best of many is sharper than any one of them
        breaks += [(x + y) / 2 for x, y in pairwise(sorted(breaks))]

    def rivals_below(x, i):
        return mp.fprod(arm.cdf(x) ** (counts[j] - (i == j)) for j, arm in enumerate(arms))

    chances = [integral(lambda x, i=i: arms[i].pdf(x) * rivals_below(x, i), breaks) for i in range(len(arms))]
    top = mp.fsum(
        count * integral(lambda x, i=i: x * arms[i].pdf(x) * rivals_below(x, i), breaks)
        for i, count in enumerate(counts)
    )
    return chances, [top - arm.mean() for arm in arms]


def contrast_cdf(control, arm, value, relative):
    """P(arm − control < value), or the same of (arm − control)/|control|."""
    value = mp.mpf(value)
    crossings = [x / (1 + side * value) if relative else x - value for x in arm.breaks for side in (-1, 1)]
    breaks = control.breaks + [x for x in [*crossings, 0] if control.breaks[0] < x < control.breaks[-1]]
    return integral(lambda x: control.pdf(x) * arm.cdf(x + value * (abs(x) if relative else 1)), breaks)
