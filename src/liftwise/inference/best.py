"""Each arm's probability to be best, and its expected loss, by quadrature.

    prob_best[i] = ∫ f_i(x) ∏_{j≠i} F_j(x) dx        expected_loss[i] = E[max θ] − E[θ_i]

Only densities are evaluated: one matrix product turns them into every CDF. Most tests need one Gauss rule
over the window where the best value lies. Those that fail its checks get a finer rule, and then panels.
Arrays here are (nodes, panels, arms, tests).
"""

from dataclasses import dataclass

import numpy as np

from liftwise.inference.arrays import Bools, Floats, Ints
from liftwise.inference.posteriors import Posterior
from liftwise.inference.quadrature import FAR, NEAR, apply, blocks, gauss_rule

# Each rule's size, and the widest window worth trying it on, in ranges of the narrowest arm.
WINDOW_RULES = ((48, 1.7), (128, 12.0))
PANEL_RULE = 16
MAX_UNACCOUNTED = 2e-10  # how far from 1 the probabilities may sum
MAX_UNRESOLVED = 1e-5  # the last Legendre coefficients of the integrands; the error is near their square
_RANGE = np.array([-NEAR, NEAR])[:, None, None]
_MARKS = np.linspace(-FAR, FAR, 35)[:, None, None]


@dataclass
class _Race:
    """The tests of a batch, and their answers as they come in."""

    posterior: Posterior
    direction: int
    leader: Ints  # the arm whose worst case is best, so that the window holds all of it
    leader_mean: Floats
    prob_best: Floats
    leader_loss: Floats

    def integrate(self, tests: Ints | slice, edges: Floats, size: int) -> Bools:
        """Integrate between `edges`, which run from worse to better. Says where the checks passed."""
        rule, posterior = gauss_rule(size), self.posterior[:, tests]
        start = edges[:-1, None]
        width = edges[1:, None] - start
        step = rule.nodes[:, None, None, None] * width
        mass = posterior.density(start, step)
        mass *= abs(width)

        worse = apply(rule.to_rest, mass)
        if len(start) > 1:
            worse[:, :-1] += np.cumsum(rule.integral(mass)[:0:-1], axis=0)[::-1]
        np.subtract(1, worse, out=worse)
        np.maximum(worse, 1e-30, out=worse)
        wins = np.divide(worse.prod(axis=2, keepdims=True), worse, out=worse)
        wins *= mass
        prob_best = rule.integral(wins).sum(axis=0)

        # Taking the leader's density from the maximum's node by node keeps a tiny loss accurate.
        surplus = wins.sum(axis=2) - mass[:, :, self.leader[tests], np.arange(mass.shape[-1])]
        surplus *= posterior.gap(start, step, self.leader_mean[tests])[:, :, 0]
        self.leader_loss[tests] = rule.integral(surplus).sum(axis=0)

        total = prob_best.sum(axis=0)
        self.prob_best[:, tests] = prob_best / total
        unresolved = abs(apply(rule.to_series[-2:], wins)).max(axis=(0, 1, 2))
        return (abs(total - 1) < MAX_UNACCOUNTED) & (unresolved < MAX_UNRESOLVED)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # a window that overflows fails its checks
def race(posterior: Posterior, direction: int) -> tuple[Floats, Floats]:
    """`prob_best` and `expected_loss` for parameters of shape (arms, tests). Direction −1 favours less."""
    mean = posterior.mean
    arms, count = mean.shape
    reach = direction * posterior.landmark(direction * _RANGE)
    window = reach.max(axis=1)
    leader = reach[0].argmax(axis=0)
    state = _Race(
        posterior, direction, leader, mean[leader, np.arange(count)], np.empty(mean.shape), np.empty(count)
    )

    stretch = (window[1] - window[0]) / (reach[1] - reach[0]).min(axis=0)
    window *= direction
    pending = np.ones(count, bool)
    for size, max_stretch in WINDOW_RULES:
        for tests in blocks(np.flatnonzero(pending & (stretch < max_stretch)), size * arms):
            pending[tests] = ~state.integrate(tests, window[:, tests], size)
    for tests in blocks(np.flatnonzero(pending), PANEL_RULE * len(_MARKS) * arms):
        state.integrate(tests, _panel_edges(posterior[:, tests], direction), PANEL_RULE)

    loss = direction * (state.leader_loss + (state.leader_mean - mean))
    return state.prob_best.clip(0, 1), np.maximum(loss, 0)


def _panel_edges(posterior: Posterior, direction: int) -> Floats:
    """Edges at every arm's landmarks, so that each panel is smooth for all of them."""
    marks = direction * posterior.landmark(direction * _MARKS)
    gaps = np.diff(marks, axis=0)
    # Snapping to a binary grid of about their own spacing makes like arms share edges,
    # so that the cost grows with the number of arms and not with its square.
    grid = np.ldexp(1.0, np.frexp(np.minimum(gaps[1:], gaps[:-1]))[1] - 2)
    inner = np.where(gaps[1:] * gaps[:-1] > 0, np.rint(marks[1:-1] / grid) * grid, marks[1:-1])
    low, high = marks[0].max(axis=0), marks[-1].max(axis=0)
    edges = np.sort(np.vstack([low, *inner, high]).clip(low, high), axis=0)
    edges[1:] = np.where(edges[1:] == edges[:-1], high, edges[1:])
    edges.sort(axis=0)
    return direction * edges[: (edges < high).sum(axis=0).max() + 1]
