"""One test's posterior under a prior on lift, which ties its arms together.

Arm i has the log mean x_i = c + u_i, and a variant the prior's centre as well: its `shift`. Given c the arms
are independent, so every figure is an integral over x inside one over c. Leaving the shift unwritten:

    Z_i(c) = ∫ L_i(x)·t(x − c) dx        p(c) ∝ ∏ Z_i(c)        f_i(x | c) = L_i(x)·t(x − c) / Z_i(c)

Log means are measured from the largest anchor, so that means near 1e9 lose no digits.
Arrays here are (nodes, panels, arms, values of c).
"""

from collections.abc import Callable, Iterator

import numpy as np

from liftwise.core.lazy import lazy
from liftwise.inference import panels
from liftwise.inference.arrays import Floats, Index, Ints
from liftwise.inference.likelihoods import Likelihood
from liftwise.inference.panels import NODES, RULE, Cells
from liftwise.inference.priors import LiftPrior
from liftwise.inference.quadrature import blocks

LEFT_OUT = 1e-8  # the share of a tail that is not integrated
PANEL_SCORES = 3.4  # a panel spans this many standard errors of a likelihood


def t_kernel(distance: Floats, scale: float, df: float) -> Floats:
    """Student's t without its constant. Most of the time goes here, so `distance` is overwritten."""
    base = np.square(distance, out=distance)
    base += df * scale**2
    if df != 4:
        base /= df * scale**2
        return np.power(base, -(df + 1) / 2, out=base)
    root = np.sqrt(base)
    base *= base
    base *= root
    return np.divide(scale**5, base, out=base)


class Joint:
    """The arms of one test, all of them known."""

    def __init__(self, likelihood: Likelihood, prior: LiftPrior, control: int | None) -> None:
        self.shift = prior.shifts(len(likelihood.anchor), control)
        self.likelihood, self.scale, self.df = likelihood, prior.arm_scale, prior.df
        self.unit = float(likelihood.anchor.max())
        self.offset = self._position(likelihood.anchor)
        self.edges = self._arm_edges(self._cells())
        self.centre_edges, self.log_evidence = panels.resolve(self.first_centre_edges, self._log_evidence)
        points, width = panels.nodes(self.centre_edges)
        log_density = self.log_evidence.sum(axis=2)
        weights = (np.exp(log_density - log_density.max()) * width * RULE.weights[:, None]).ravel()
        kept = weights > panels.NEGLIGIBLE * weights.sum()
        self.centres, self.weights = points.ravel()[kept], weights[kept] / weights[kept].sum()
        self.evidence = np.exp(self.log_evidence.reshape(len(kept), -1)[kept].T)

    def _position(self, mean: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            ratio = mean / self.unit
            return np.where(ratio > 0.5, np.log1p((mean - self.unit) / self.unit), np.log(ratio))

    def kernel(self, distance: Floats) -> Floats:
        return t_kernel(distance, self.scale, self.df)

    def height(self, x: Floats, arms: Index) -> Floats:
        """L_i(x), for x that broadcasts against (arms, 1). It is zero beyond the arm's edges."""
        low, high = self.edges[[0, -1]][:, arms, None]
        log = self.likelihood[arms, None].log(x.clip(low, high) - self.offset[arms, None])
        return np.where((low <= x) & (x <= high), np.exp(log), 0)

    def _cells(self) -> Cells:
        """Where each likelihood matters, and how fast it changes there."""
        arms = self.likelihood
        core = np.ptp(self.offset) + np.ptp(self.shift) + 3 * np.hypot(arms.width, self.scale)
        reach = core * LEFT_OUT ** (-1 / self.df)
        x = self.offset + panels.spread(arms.width, reach, step=0.12)
        x = x.clip(self._position(arms.lowest), np.minimum(self._position(arms.highest), 50))
        u = x - self.offset
        drop = arms.log(u)
        drop = drop.max(axis=0) - drop
        # A narrow prior can outweigh a likelihood far into its tail.
        pull = (self.df + 1) / 2 * np.log1p((5 * arms.width / self.scale) ** 2 / self.df)
        depth = pull - np.log(LEFT_OUT) + np.log(np.hypot(1, u / arms.width)) + u.clip(0, 10)
        matters = drop < depth
        score = np.copysign(
            np.sqrt(2 * np.minimum(drop, 1.5 * depth)), u - u[drop.argmin(axis=0), range(len(u.T))]
        )
        step = np.diff(x, axis=0)
        spacing = np.minimum(
            PANEL_SCORES * step / (abs(np.diff(score, axis=0)) + 1e-9), np.hypot(arms.reach, u[1:])
        )
        return Cells(x[:-1], x[1:], np.where((matters[1:] | matters[:-1]) & (step > 0), spacing, np.inf))

    def _arm_edges(self, cells: Cells) -> Floats:
        matters = cells.spacing < np.inf
        low, high = np.where(matters, cells.start, np.inf), np.where(matters, cells.stop, -np.inf)
        return cells.each(low.min(axis=0), high.max(axis=0))

    @lazy
    def first_centre_edges(self) -> Floats:
        """Panels for c that grow with the distance from the nearest arm."""
        width = 2 * np.hypot(self.likelihood.width, self.scale)
        # Each arm with conversions gives p(c) one more Student-t tail.
        power = (self.df + 1) * np.count_nonzero(self.likelihood.events >= 1) - 1
        peaks = self.offset - self.shift
        middle, half = (peaks.max() + peaks.min()) / 2, np.ptp(peaks) / 2
        half = (half + 1.5 * width.max()) * LEFT_OUT ** (-1 / power)
        edges = self.edges - self.shift
        low, high = min(middle - half, edges.min()), max(middle + half, edges.max())
        u = panels.spread(width, np.full(width.shape, high - low), step=0.25)
        cells = Cells(peaks + u[:-1], peaks + u[1:], 1.2 * np.hypot(width, u[1:] + u[:-1]))
        return cells.shared(low, high)

    def _masses(self, edges: Floats, arms: Index, centres: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
        """For each block of centres: its indices, the nodes x, and L(x)·t(x − c) times the panel's width."""
        peaks = centres + self.shift[arms, None]
        shared = edges.shape[1] == 1  # one set of edges, which must then follow every arm's peak
        edges = panels.around(
            edges, centres + np.unique(self.shift)[:, None, None] if shared else peaks[None], self.scale
        )
        size = 2 * NODES * len(edges) * len(self.offset[arms])
        for number, block in enumerate(blocks(np.ones(len(centres), bool), size)):
            if number == 0 or edges.shape[-1] > 1:
                x, width = panels.nodes(edges[..., block] if edges.shape[-1] > 1 else edges)
                height = self.height(x, arms) * width
            yield block, x, height * self.kernel(x - peaks[:, block])

    def _log_evidence(self, centres: Floats) -> Floats:
        parts = [panels.integral(mass) for _, _, mass in self._masses(self.edges, np.s_[:], centres)]
        return np.log(np.concatenate(parts, axis=1) + 1e-300)

    def expect(self, figure: Callable[[Floats], Floats]) -> Floats:
        """E[figure(x_i − offset_i) | c], of shape (arms, centres)."""
        parts = [
            panels.integral(mass * figure(x - self.offset[:, None]))
            for _, x, mass in self._masses(self.edges, np.s_[:], self.centres)
        ]
        return np.asarray(np.concatenate(parts, axis=1) / self.evidence)

    @lazy
    def _excess_given_centre(self) -> Floats:
        return self.expect(np.expm1)

    @lazy
    def _excess(self) -> Floats:
        """Each mean over its anchor, less 1."""
        return np.asarray(self._excess_given_centre @ self.weights)

    @property
    def mean(self) -> Floats:
        return self.likelihood.anchor * (1 + self._excess)

    @lazy
    def sd(self) -> Floats:
        variance = self.expect(lambda u: (np.expm1(u) - self._excess[:, None]) ** 2) @ self.weights
        return np.asarray(self.likelihood.anchor * np.sqrt(variance))

    def lift_mean(self, control: int) -> Floats:
        """E[θ_i/θ_control] − 1, where the control's likelihood keeps it clear of zero."""
        if self.likelihood.events[control] < 2:
            return np.full(self.offset.shape, np.nan)
        inverse = self.expect(lambda u: np.expm1(np.minimum(-u, 100)))[control]
        excess = (self._excess_given_centre * (1 + inverse) + inverse) @ self.weights
        return np.asarray(np.expm1(self.offset - self.offset[control] + np.log1p(excess)))

    def race(self, direction: int) -> tuple[Floats, Floats]:
        """`prob_best` and `expected_loss`, as in `best.race` for each c."""
        worst, best = (direction * self.edges[[0, -1]])[::direction]
        leader = worst.argmax()
        (rivals,) = np.nonzero(best > worst[leader])
        low, high = sorted(direction * np.array([worst[leader], best.max()]))
        # The best of many arms is more sharply placed than any one of them.
        edges = self._cells()[rivals].shared(low, high, finer=max(len(rivals) / 5, 1) ** 0.25)

        prob_best, leader_loss = np.zeros(self.offset.shape), 0.0
        for block, x, mass in self._masses(edges[:, None], rivals, self.centres):
            x, mass = x[::direction, ::direction], mass[::direction, ::direction]
            mass /= self.evidence[rivals][:, block]
            worse = np.maximum(1 - RULE.beyond(mass), 1e-30)
            wins = np.divide(worse.prod(axis=2, keepdims=True), worse, out=worse)
            wins *= mass
            prob_best[rivals] += panels.integral(wins) @ self.weights[block]
            surplus = wins.sum(axis=2) - mass[:, :, rivals.searchsorted(leader)]
            surplus *= np.expm1(x[:, :, 0] - self.offset[leader]) - self._excess[leader]
            leader_loss += panels.integral(surplus) @ self.weights[block]
        anchor = self.likelihood.anchor
        behind = anchor[leader] - anchor + (anchor[leader] * self._excess[leader] - anchor * self._excess)
        loss = direction * (anchor[leader] * leader_loss + behind)
        return (prob_best / prob_best.sum()).clip(0, 1), np.maximum(loss, 0)
