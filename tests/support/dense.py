"""A brute-force reference on SciPy's own distributions: quick enough to check hundreds of random tests."""

import numpy as np
from scipy import stats

LEVELS = stats.norm.cdf(np.arange(-8, 0, 0.25))
NODES, WEIGHTS = np.polynomial.legendre.leggauss(10)


def grid(breaks):
    breaks = np.unique(breaks)
    half = np.diff(breaks)[:, None] / 2
    return (breaks[:-1, None] + half * (NODES + 1)).ravel(), (half * WEIGHTS).ravel()


def breaks_of(arm):
    if isinstance(arm, Product):
        return arm.breaks
    return np.concatenate([arm.ppf(LEVELS), [arm.median()], arm.isf(LEVELS[::-1])])


class Product:
    """A buying rate times a spend, as a mixture over the more certain of the two."""

    def __init__(self, rate, spend):
        narrow, self.wide = sorted([rate, spend], key=lambda f: f.ppf(0.84) / f.ppf(0.16))
        breaks = breaks_of(narrow)[::4]
        if rate.args[1] < 8:  # the rate's density is not smooth at 1, so it cannot be the one mixed
            narrow, self.wide, breaks = rate, spend, breaks_of(rate)
        self.scales, weights = grid(breaks)
        self.weights = weights * narrow.pdf(self.scales)
        self.weights /= self.weights.sum()
        self.breaks = np.append(breaks_of(rate) * spend.median(), breaks_of(spend) * rate.median())
        self.breaks = np.sort(np.append(self.breaks[::2], (breaks_of(rate) * breaks_of(spend))[::2]))

    def pdf(self, x):
        return self.wide.pdf(np.divide.outer(x, self.scales)) @ (self.weights / self.scales)

    def cdf(self, x):
        return self.wide.cdf(np.divide.outer(x, self.scales)) @ self.weights

    def sf(self, x):
        return self.wide.sf(np.divide.outer(x, self.scales)) @ self.weights


def arms_of(totals, a=1, b=1):
    """Each arm's posterior, straight from the formulas in the manual."""
    n = totals.units
    if totals.kind == "binary":
        return [stats.beta(a + x, b + m - x) for x, m in zip(totals.conversions, n, strict=True)]
    if totals.kind == "numeric":
        return [stats.t(m - 1, x, s / m**0.5) for x, s, m in zip(totals.mean, totals.sd, n, strict=True)]
    if totals.kind == "ratio":
        y, x = totals.numerator, totals.denominator
        ratio, covariance = y.mean / x.mean, totals.correlation * y.sd * x.sd
        variance = (y.sd**2 - 2 * ratio * covariance + ratio**2 * x.sd**2) / x.mean**2 / n
        return [stats.norm(r, v**0.5) for r, v in zip(ratio, variance, strict=True)]
    spend = (totals.revenue + totals.revenue.sum() / totals.buyers.sum()) / (totals.buyers + 1)
    shape = np.maximum((totals.buyers + 1) / totals.cv**2, 2)
    return [
        Product(stats.beta(a + x, b + m - x), stats.invgamma(s + 1, scale=mean * s))
        for x, m, mean, s in zip(totals.buyers, n, spend, shape, strict=True)
    ]


def best(arms, lower_is_better=False):
    """Each arm's probability to be best and expected loss."""
    breaks = np.sort(np.concatenate([breaks_of(arm) for arm in arms]))
    x, weights = grid(np.append(breaks[:: max(len(arms) // 20, 1)], breaks[-1]))
    worse, better = np.array([[arm.cdf(x), arm.sf(x)] for arm in arms]).swapaxes(0, 1)
    if lower_is_better:
        worse, better = better, worse
    log_worse = np.where(better < 0.5, np.log1p(-better.clip(0, 0.5)), np.log(worse.clip(1e-300)))
    others = np.array([np.delete(log_worse, i, axis=0).sum(axis=0) for i in range(len(arms))])
    density = np.array([arm.pdf(x) for arm in arms])
    return (density * np.exp(others)) @ weights, (worse * -np.expm1(others)) @ weights


def contrast_cdf(control, arm, value, relative):
    """P(arm − control < value), or the same of (arm − control)/|control|."""
    own, theirs = breaks_of(control), breaks_of(arm)
    crossings = [theirs / (1 + value), theirs / (1 - value), [0]] if relative else [theirs - value]
    x, weights = grid(np.concatenate([own, *crossings]).clip(own[0], own[-1]))
    return control.pdf(x) * arm.cdf(x + value * (abs(x) if relative else 1)) @ weights
