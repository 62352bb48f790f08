"""Composite Gauss rules whose panels follow an integrand's features. Arrays are (nodes, panels, ...)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from liftwise.inference.arrays import Floats, Index
from liftwise.inference.quadrature import apply, gauss_rule

NODES = 12
RULE = gauss_rule(NODES)
NEGLIGIBLE = 1e-9  # the share of an integral that a panel at either end may be dropped for
MAX_UNRESOLVED = 2e-5  # a panel's last Legendre coefficients; the error of an integral is near their square
MAX_SPLITS = 30


@dataclass(frozen=True)
class Cells:
    """Stretches of the axis, of shape (cells, columns), and the widest panel that may overlap each."""

    start: Floats
    stop: Floats
    spacing: Floats

    def __getitem__(self, columns: Index) -> "Cells":
        return Cells(self.start[:, columns], self.stop[:, columns], self.spacing[:, columns])

    def each(self, low: Floats, high: Floats) -> Floats:
        """The fewest edges that suit each column, (edges, columns). Short columns repeat their last."""
        edges = [low]
        while (edges[-1] < high).any():
            here = edges[-1]
            limits = np.where(self.stop > here, np.maximum(here + self.spacing, self.start), np.inf)
            edges.append(np.minimum(np.maximum(limits.min(axis=0), np.nextafter(here, np.inf)), high))
        return np.array(edges)

    def shared(self, low: float, high: float, finer: float = 1) -> Floats:
        """The fewest edges that suit all columns at once."""
        inside = (self.spacing < np.inf) & (self.stop > low) & (self.start < high)
        cells = Cells(self.start[inside, None], self.stop[inside, None], self.spacing[inside, None] / finer)
        return cells.each(np.array([low]), np.array([high]))[:, 0]


def spread(width: Floats, reach: Floats, step: float) -> Floats:
    """Distances out to ±`reach`, even within `width` of zero and geometric beyond, a column for each."""
    end = np.arcsinh(reach / width)
    count = int(end.max() / step) + 1
    return np.sinh(np.arange(-count, count + 1)[:, None] * (end / count)) * width


def nodes(edges: Floats) -> tuple[Floats, Floats]:
    """The nodes between edges that lie along the first axis, and the panels' widths."""
    width = edges[1:] - edges[:-1]
    return edges[:-1] + np.multiply.outer(RULE.nodes, width), abs(width)


def integral(mass: Floats) -> Floats:
    """Of densities times their panels' widths."""
    return np.asarray(RULE.integral(mass).sum(axis=0))


def subdivide(edges: Floats, counts: Floats) -> Floats:
    """Cut each panel into its count of equal parts."""
    panel = np.arange(len(counts)).repeat(counts.astype(int))
    part = (np.arange(len(panel)) - (np.cumsum(counts) - counts)[panel]) / counts[panel]
    inner = edges[panel] + (part * np.diff(edges, axis=0)[panel].T).T
    return np.concatenate([inner, edges[-1:]])


def around(edges: Floats, peaks: Floats, scale: float) -> Floats:
    """Edges (edges, columns) refined for Student-t peaks of this scale at (peaks, columns, cases).

    Gives (edges, columns, cases), or (edges, columns, 1) where one finer rule can cheaply serve every
    case: whatever does not depend on the case is then evaluated once.
    """
    widths = np.diff(edges, axis=0)
    # A peak's tail is smooth over any stretch as long as its distance from the peak.
    distance = np.maximum(peaks.min() - edges[1:], edges[:-1] - peaks.max())
    counts = np.ceil(widths / np.maximum(distance, 4 * scale)).max(axis=1)
    steps = int(np.arcsinh(widths.max() / (3.6 * scale))) + 1
    if counts.sum() <= 5 * (len(counts) + 2 * steps * len(peaks)):
        return subdivide(edges, counts)[..., None]
    marks = np.add.outer(2.4 * scale * np.sinh(np.arange(-steps, steps + 1)), peaks)
    marks = marks.reshape(-1, *peaks.shape[1:]).clip(edges[0, :, None], edges[-1, :, None])
    given = np.broadcast_to(edges[..., None], (len(edges), *marks.shape[1:]))
    return np.sort(np.concatenate([given, marks]), axis=0)


def resolve(edges: Floats, log_terms: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Split panels until they resolve a density, and drop the ends that hold none of it.

    `log_terms` takes points to rows that sum to the log density. Gives the edges, and those rows at the
    nodes as (nodes, panels, rows).
    """
    found = dict[tuple[float, float], Floats]()
    for _ in range(MAX_SPLITS):
        points, width = nodes(edges)
        panels = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))
        new = [at for at, panel in enumerate(panels) if panel not in found]
        fresh = log_terms(points[:, new].ravel()).T.reshape(NODES, len(new), -1)
        found.update((panels[at], fresh[:, column]) for column, at in enumerate(new))
        terms = np.stack([found[panel] for panel in panels], axis=1)
        log_density = terms.sum(axis=2)
        checked = abs(apply(RULE.to_checked, np.exp(log_density - log_density.max()) * width))
        checked /= checked[0].sum()
        first, last = np.flatnonzero(checked[0] > NEGLIGIBLE)[[0, -1]]
        kept = edges[first : last + 2]
        rough = checked[1:, first : last + 1].max(axis=0) > MAX_UNRESOLVED
        edges = np.unique(subdivide(kept, 1.0 + rough))
        if len(edges) == len(kept):
            break
    return kept, terms[:, first : last + 1]


@cache
def _to_powers() -> Floats:
    """Values at the nodes to the coefficients of 1, u, u², … for u from −1 to 1."""
    return np.asarray(np.linalg.inv(np.vander(legendre.leggauss(NODES)[0], increasing=True)), float)


def interpolate(edges: Floats, values: Floats, points: Floats) -> Floats:
    """The polynomials through `values` at the nodes, held level beyond the edges."""
    panel = (np.searchsorted(edges, points) - 1).clip(0, len(edges) - 2)
    u = ((points - edges[panel]) / np.diff(edges)[panel]).clip(0, 1) * 2 - 1
    total = np.zeros(points.shape)
    for coefficients in (_to_powers() @ values)[::-1]:
        total *= u
        total += coefficients[panel]
    return total
