"""The true lifts behind many tests of one metric, where ideas may be of a few sorts.

Often most ideas do next to nothing and a few really gain. A prior of one peak then shrinks the winners too
far, and is too sure of it. So log lifts are taken from a mixture of three Normals, whose shares, centres and
scales are unknown but near those of the learned prior, and all are drawn together by Gibbs sampling.
"""

import numpy as np

from liftwise.inference.arrays import Floats
from liftwise.inference.priors import LiftPrior

SORTS = 3
CENTRE_SPREAD = 2  # the sd of a sort's centre, in the prior's scales. Its log scale has an sd of 1
WARM_UP, KEPT = 30, 25  # sweeps of each chain


def draw_together(log_lifts: Floats, errors: Floats, near: LiftPrior, *, count: int, seed: int = 0) -> Floats:
    """About `count` draws of the true log lifts, (draws, lifts). A draw's lifts share one mixture."""
    rng, noise, shape = np.random.default_rng(seed), errors**2, (SORTS, max(count // KEPT, 1), 1)
    sorts, usual = np.arange(SORTS)[:, None, None], np.log(near.scale)
    shares, centres = np.ones(shape), rng.normal(near.centre, near.scale, shape)
    log_scales = rng.normal(usual, 0.5, shape)

    def log_density(centres: Floats, log_scales: Floats) -> Floats:
        variances = np.exp(2 * log_scales) + noise
        return np.asarray(-0.5 * ((log_lifts - centres) ** 2 / variances + np.log(variances)))

    def of_sort(values: Floats) -> Floats:
        return np.asarray((member * values).sum(axis=-1, keepdims=True))

    drawn = []
    for sweep in range(WARM_UP + KEPT):
        log = np.log(shares) + log_density(centres, log_scales)
        chances = np.exp(log - log.max(axis=0)).cumsum(axis=0)
        member = (chances < rng.random(chances.shape[1:]) * chances[-1]).sum(axis=0) == sorts
        shares = rng.gamma(1 + of_sort(np.ones(1)))  # Dirichlet, but for a factor
        weights, doubt = 1 / (np.exp(2 * log_scales) + noise), (CENTRE_SPREAD * near.scale) ** -2
        precision = of_sort(weights) + doubt
        middle = (of_sort(weights * log_lifts) + doubt * near.centre) / precision
        centres = rng.normal(middle, precision**-0.5)
        # A Metropolis step, as the scales have no conjugate form.
        tried = log_scales + rng.normal(0, 0.7, shape)
        new, old = (
            of_sort(log_density(centres, each)) - 0.5 * (each - usual) ** 2 for each in (tried, log_scales)
        )
        log_scales = np.where(-rng.exponential(size=shape) < new - old, tried, log_scales)
        if sweep >= WARM_UP:
            centre, signal = (member * centres).sum(axis=0), (member * np.exp(2 * log_scales)).sum(axis=0)
            kept = signal / (signal + noise)
            drawn.append(rng.normal(centre + kept * (log_lifts - centre), np.sqrt(kept * noise)))
    return np.concatenate(drawn)
