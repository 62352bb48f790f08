"""The joint model of a prior on lift, summed plainly on one fine grid of log means."""

import numpy as np
from scipy import integrate, interpolate, stats


class JointReference:
    """`likelihoods` are log likelihoods of the mean. `x` must resolve them, and `c` the prior."""

    def __init__(self, likelihoods, prior, x, c):
        self.x, self.theta = x, np.exp(x)
        log = np.array([likelihood(self.theta) for likelihood in likelihoods])
        own, variant = (
            stats.t.pdf((x - c[:, None] - shift) / (prior.scale / np.sqrt(2)), prior.df)
            for shift in (0, prior.centre)
        )
        kernel = np.array([own, *[variant] * (len(log) - 1)])
        density = np.exp(log - log.max(axis=1, keepdims=True))[:, None] * kernel
        cdf = integrate.cumulative_simpson(density, x=x, initial=0)
        evidence = cdf[..., -1:]
        self.density, self.cdf = density / evidence, cdf / evidence
        weight = (evidence / evidence.max(axis=1, keepdims=True)).prod(axis=0)[:, 0]
        self.weight, self.c = weight / integrate.simpson(weight, x=c), c

    def total(self, values):
        return self.over_centre(integrate.simpson(values, x=self.x))

    def over_centre(self, values):
        return integrate.simpson(values * self.weight, x=self.c)

    def mean(self):
        return self.total(self.density * self.theta)

    def sd(self):
        return np.sqrt(self.total(self.density * (self.theta - self.mean()[:, None, None]) ** 2))

    def race(self, direction=1):
        worse = self.cdf if direction > 0 else 1 - self.cdf
        wins = np.array([f * np.delete(worse, i, axis=0).prod(axis=0) for i, f in enumerate(self.density)])
        return self.total(wins), direction * (self.total(wins * self.theta).sum() - self.mean())

    def below(self, arm, theta):
        """P(arm < theta | c)."""
        x = np.log(np.clip(theta, self.theta[0], self.theta[-1]))
        return interpolate.CubicSpline(self.x, self.cdf[arm], axis=1)(x)

    def mean_below(self, arm, theta):
        return self.over_centre(self.below(arm, theta))

    def diff_below(self, arm, diff):
        return self.total(self.density[0] * self.below(arm, self.theta + diff))

    def lift_below(self, arm, lift):
        return self.total(self.density[0] * self.below(arm, self.theta * (1 + lift)))

    def lift_mean(self, arm):
        means = integrate.simpson([self.density[arm] * self.theta, self.density[0] / self.theta], x=self.x)
        return self.over_centre(means.prod(axis=0)) - 1


def grid(middle, width, low, high, points):
    """Points from `low` to `high`, closest together within `width` of `middle`."""
    ends = np.arcsinh((np.array([low, high]) - middle) / width)
    return middle + width * np.sinh(np.linspace(*ends, points))
