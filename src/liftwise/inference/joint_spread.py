"""How each arm's mean, difference and lift are spread under a `Joint` posterior, and draws from it."""

import numpy as np
from scipy.special import ndtr

from liftwise.inference import panels
from liftwise.inference.arrays import Floats, Ints
from liftwise.inference.curves import solve
from liftwise.inference.joint import Joint

LAST_STEP = 1e-6  # of a secant, in standard deviations
DRAW_CELLS = 32  # in each panel
_BEND = np.array([-14, -5, 0, 5])  # where ln(eˣ + d) turns from ln d to x, about x = ln d


class Marginal:
    """One arm's log mean: p(x) ∝ L_i(x)·∫ t(x − c)·∏_{j≠i} Z_j(c) dc.

    The rule for c that serves other figures is too coarse for a prior narrower than the data.
    """

    def __init__(self, joint: Joint, arm: int) -> None:
        others = joint.log_evidence.sum(axis=2) - joint.log_evidence[..., arm]
        others -= others.max()
        shift = joint.shift[arm]

        def log_density(x: Floats) -> Floats:
            edges = panels.around(joint.centre_edges[:, None], x[None, None] - shift, joint.scale)[:, 0]
            centres, width = panels.nodes(edges)
            height = np.exp(panels.interpolate(joint.centre_edges, others, centres)) * width
            pull = panels.integral(height * joint.kernel(centres + shift - x))
            return np.log(joint.height(x, [arm]) * pull + 1e-300)

        own = joint.edges[:, arm]
        edges = np.unique(np.concatenate([own, (joint.first_centre_edges + shift).clip(own[0], own[-1])]))
        edges = np.unique(panels.subdivide(edges, np.full(len(edges) - 1, 2.0)))
        self.edges, log = panels.resolve(edges, log_density)
        self.points, width = panels.nodes(self.edges)
        height = np.exp(log[..., 0] - log.max())
        self._density = height / panels.integral(height * width)
        self._cdf = 1 - panels.RULE.beyond(self._density * width)

    def density(self, x: Floats) -> Floats:
        return panels.interpolate(self.edges, self._density, x).clip(0)

    @np.errstate(all="ignore")  # `solve` rejects such steps
    def quantile(self, scores: Floats) -> Floats:
        low, high = self.rough(scores - 0.5), self.rough(scores + 0.5)
        return solve(
            lambda x, _: panels.interpolate(self.edges, self._cdf, x),
            scores,
            (low + high) / 2,
            high - low,
            1e-8,
        )

    def rough(self, scores: Floats) -> Floats:
        return np.interp(ndtr(scores), self._cdf.T.ravel(), self.points.T.ravel())


@np.errstate(all="ignore")  # a mean less than the difference has no logarithm, and is clipped away
def below(joint: Joint, control: int, arm: int, limit: float, relative: bool) -> float:
    """P(ln(arm/control) < limit) if `relative`, else P(arm − control < limit)."""
    if limit < 0:
        return 1 - below(joint, arm, control, -limit, relative)
    shift, log_diff = (limit, -np.inf) if relative else (0, np.log(limit / joint.unit))

    def inverse(y: Floats) -> Floats:
        return y - shift + np.log1p(-np.minimum(np.exp(log_diff - y), 1))

    # The integral is over the control's x, with the arm at ln(eˣ + d): no steeper than x, and so as smooth.
    own, crossing = joint.edges[:, control], inverse(joint.edges[:, arm])
    low, high = max(own[0], crossing[0]), max(own[-1], crossing[-1])
    edges = np.unique(np.concatenate([own, crossing, log_diff + _BEND]).clip(low, high))
    our_peak, their_peak = joint.centres + joint.shift[[control, arm], None]
    peaks = np.array([our_peak, inverse(their_peak)])[:, None]
    x, width = panels.nodes(panels.around(edges[:, None], peaks, joint.scale)[:, 0])
    y = np.logaddexp(x, log_diff)
    ours = joint.kernel(x - our_peak) * (joint.height(x, [control]) * width)
    theirs = joint.kernel(y + shift - their_peak) * (joint.height(y + shift, [arm]) * np.exp(x - y) * width)
    under = joint.evidence[arm] - panels.RULE.beyond(theirs)
    chance = panels.integral(ours * under) / joint.evidence[control] / joint.evidence[arm]
    return float(np.clip(chance @ joint.weights, 0, 1))


@np.errstate(all="ignore")  # `solve` rejects such steps
def intervals(joint: Joint, control: int, arms: Ints, score: float) -> Floats:
    """Rows of diff_low, diff_high, lift_low, lift and lift_high, with a column for each of `arms`."""
    # Guesses come from the log lift's moments, taken over a few units so that no heavy tail swamps them.
    middle = joint.expect(lambda u: u.clip(-8, 8))
    variance = (joint.expect(lambda u: u.clip(-8, 8) ** 2) - middle**2).clip(0) @ joint.weights
    apart = middle[arms] - middle[control]
    centre = apart @ joint.weights
    variance = variance[arms] + variance[control] + (apart - centre[:, None]) ** 2 @ joint.weights
    centre += joint.offset[arms] - joint.offset[control]
    scores = score * np.array([-1, 1, -1, 0, 1])[:, None] + np.zeros(len(arms))
    spread = np.sqrt(variance) + np.zeros(scores.shape)
    guess = centre + scores * spread
    spread[:2] = np.minimum(spread[:2] * joint.mean.max(), np.hypot(joint.sd[arms], joint.sd[control]))
    guess[:2] = joint.mean[arms] - joint.mean[control] + scores[:2] * spread[:2]

    def cdf(limits: Floats, which: Ints) -> Floats:
        asked = zip(limits, *np.divmod(which, len(arms)), strict=True)
        return np.array([below(joint, control, arms[at], limit, row >= 2) for limit, row, at in asked])

    ends = solve(cdf, scores.ravel(), guess.ravel(), spread.ravel(), LAST_STEP).reshape(scores.shape)
    ends[2:] = np.expm1(ends[2:])
    return ends


def draw(joint: Joint, rng: np.random.Generator, count: int) -> Floats:
    """Draws of (count, arms): c first, then each arm given c, from finely tabulated quantile functions."""
    centres = _cells(joint.centre_edges)
    log = panels.interpolate(
        joint.centre_edges, joint.log_evidence.sum(axis=2), (centres[1:] + centres[:-1]) / 2
    )
    place = np.interp(rng.random(count), _cumulative(np.exp(log - log.max()), centres), range(len(centres)))
    row = place.astype(int).clip(max=len(centres) - 2)
    rows = np.arange(len(centres))

    means = np.empty((count, len(joint.offset)))
    for arm in range(len(joint.offset)):
        peaks = centres + joint.shift[arm]
        x = _cells(panels.around(joint.edges[:, [arm]], peaks[None, None], joint.scale)[:, 0])
        middle = (x[1:] + x[:-1]) / 2
        cdf = _cumulative(joint.height(middle, [arm]) * joint.kernel(middle - peaks), x)
        # Laid end to end, the tables of all the centres are one increasing function.
        table = (cdf + 2 * rows).T.ravel(), np.broadcast_to(x, cdf.shape).T.ravel()
        before, after = np.interp(rng.random(count) + 2 * np.array([row, row + 1]), *table)
        u = before + (place - row) * (after - before) - joint.offset[arm]
        means[:, arm] = joint.likelihood.anchor[arm] * np.exp(u)
    return means


def _cells(edges: Floats) -> Floats:
    return panels.subdivide(edges, np.full(len(edges) - 1, float(DRAW_CELLS)))


def _cumulative(height: Floats, edges: Floats) -> Floats:
    mass = np.cumsum(height * np.diff(edges, axis=0), axis=0)
    return np.concatenate([np.zeros_like(mass[:1]), mass / mass[-1]])
