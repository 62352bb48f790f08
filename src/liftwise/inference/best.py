"""Each arm's probability to be best, and its expected loss, by quadrature.

    prob_best[i] = ∫ f_i(x) ∏_{j≠i} F_j(x) dx        expected_loss[i] = E[max θ] − E[θ_i]

Only densities are evaluated: one matrix product turns them into every CDF. Most tests need one Gauss rule
over the window where the best value lies. Those that fail its checks get a finer rule, and then panels.
Arrays here are (nodes, panels, arms, tests).
"""

from typing import NamedTuple

import numpy as np

from liftwise.inference.arrays import Floats, Ints
from liftwise.inference.posteriors import Posterior
from liftwise.inference.quadrature import FAR, NEAR, GaussRule, apply, blocks, gauss_rule

_WINDOW_SCORES = np.array([-NEAR, NEAR, -FAR, FAR])[:, None, None]
_NEAR, _FAR = slice(0, 2), slice(2, 4)
_PANEL_SCORES = np.linspace(-FAR, FAR, 35)[:, None, None]
PANEL_NODES = 16
MAX_UNACCOUNTED = 2e-9  # how far from 1 the probabilities may sum


class _Attempt(NamedTuple):
    nodes: int
    crowding: float
    window: slice
    max_stretch: float  # the widest window worth trying, in ranges of the narrowest arm
    max_unresolved: float  # how large an integrand's last two Legendre coefficients may be


ATTEMPTS = (
    _Attempt(32, 0.3, _NEAR, 1.25, 1e-3),
    _Attempt(56, 0.3, _NEAR, 1.8, 3e-5),
    _Attempt(144, 0, _FAR, 12.0, 2e-5),
)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # a window that overflows fails its checks
def race(posterior: Posterior, direction: int) -> tuple[Floats, Floats]:
    """`prob_best` and `expected_loss` for parameters of shape (arms, tests). Direction −1 favours less."""
    mean = posterior.mean
    arms, count = mean.shape
    reach = _merit(posterior, _WINDOW_SCORES, direction)
    window = np.maximum.reduce(reach, 1)
    stretch = (window[1] - window[0]) / np.minimum.reduce(reach[1] - reach[0])
    # The window starts at the worst case of its leader, and so holds all of that arm.
    leader = reach[0].argmax(0)
    leader_mean = mean[leader, np.arange(count)]
    prob_best, leader_loss, settled = np.empty(mean.shape), np.empty(count), np.zeros(count, bool)

    def settle(tests: Ints | slice, edges: Floats, rule: GaussRule, max_unresolved: float) -> None:
        edges = edges if direction > 0 else -edges
        some = posterior if isinstance(tests, slice) else posterior[:, tests]
        answers = _integrate(some, edges, rule, leader[tests], leader_mean[tests])
        prob_best[:, tests], leader_loss[tests], unaccounted, unresolved = answers
        # One check catches a density with sharp features, the other a steep product of smooth ones.
        settled[tests] = (unaccounted < MAX_UNACCOUNTED) & (unresolved < max_unresolved)

    for nodes, crowding, ends, max_stretch, max_unresolved in ATTEMPTS:
        worth_trying = stretch < max_stretch
        if not np.count_nonzero(worth_trying):
            continue
        for tests in blocks(worth_trying > settled, nodes * arms):
            at = tests if len(tests) < count else slice(None)  # a slice copies nothing
            settle(at, window[ends, at], gauss_rule(nodes, crowding), max_unresolved)
        if np.count_nonzero(settled) == count:
            break
    else:
        for tests in blocks(~settled, PANEL_NODES * len(_PANEL_SCORES) * arms):
            settle(tests, _panel_edges(posterior[:, tests], direction), gauss_rule(PANEL_NODES), np.inf)
    shortfall = leader_mean - mean + leader_loss
    return prob_best, np.maximum(shortfall if direction > 0 else -shortfall, 0.0)


def _merit(posterior: Posterior, scores: Floats, direction: int) -> Floats:
    """Landmarks on an axis where more is always better."""
    return posterior.landmark(scores) if direction > 0 else -posterior.landmark(-scores)


def _integrate(
    posterior: Posterior, edges: Floats, rule: GaussRule, leader: Ints, leader_mean: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """`prob_best`, E[best − leader], and two signs of error. `edges` run from worse to better."""
    start = edges[:-1, None]
    width = edges[1:, None] - start
    step = rule.nodes[:, None, None, None] * width
    mass = posterior.density(start, step)
    mass *= abs(width)

    better = rule.beyond(mass)
    worse = np.maximum(np.subtract(1.0, better, out=better), 1e-30, out=better)
    wins = np.divide(np.multiply.reduce(worse, 2, keepdims=True), worse, out=worse)
    wins *= mass
    checked = abs(np.add.reduce(apply(rule.to_checked, wins), 1))
    total = np.add.reduce(checked[0])
    unresolved = np.maximum.reduce(checked[1:], (0, 1))

    # Taking the leader's density from the best value's, node by node, keeps a tiny loss accurate.
    surplus = np.add.reduce(wins, 2) - mass[:, :, leader, np.arange(len(leader))]
    surplus *= posterior.gap(start, step, leader_mean)[:, :, 0]
    return checked[0] / total, np.add.reduce(rule.integral(surplus)), abs(total - 1.0), unresolved


def _panel_edges(posterior: Posterior, direction: int) -> Floats:
    """Edges at every arm's landmarks, so that each panel is smooth for all of them."""
    marks = _merit(posterior, _PANEL_SCORES, direction)
    gaps = np.diff(marks, axis=0)
    # Snapping to a binary grid of about their own spacing makes like arms share edges,
    # so that the cost grows with the number of arms and not with its square.
    grid = np.ldexp(1.0, np.frexp(np.minimum(gaps[1:], gaps[:-1]))[1] - 2)
    inner = np.where(gaps[1:] * gaps[:-1] > 0, np.rint(marks[1:-1] / grid) * grid, marks[1:-1])
    low, high = marks[0].max(axis=0), marks[-1].max(axis=0)
    edges = np.sort(np.vstack([low, *inner, high]).clip(low, high), axis=0)
    edges[1:] = np.where(edges[1:] == edges[:-1], high, edges[1:])
    edges.sort(axis=0)
    return edges[: (edges < high).sum(axis=0).max() + 1]
