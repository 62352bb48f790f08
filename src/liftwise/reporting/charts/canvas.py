"""What every chart shares: colours, labels, scales and its place in a figure.

Nothing here touches pyplot or rcParams. Sizes are in points, which a page shows as pixels.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len, chop_cells

from liftwise.metrics.kind import Kind
from liftwise.reporting import columns
from liftwise.reporting.blocks import Record, visible, wrap
from liftwise.reporting.charts.svg import CHARACTER, INK, to_svg
from liftwise.reporting.records import strongest

NARROW = 330  # every chart fits a phone, and stretches from there
SIZE = 12
LINE = 16
_DPI = 144
_TITLE = 18
_TICKS = 26
_KEY_CELLS = 44


class Style(NamedTuple):
    """Shape and dashes repeat what colour says, for readers and printers that lack it."""

    colour: str
    marker: str = "o"
    dashes: Any = "-"


# Okabe and Ito's hues, at a lightness that shows on white and on near-black alike.
STYLES = (
    Style("#1f7fc9"),
    Style("#d9660b", "s", (0, (4, 1.5))),
    Style("#0a9e78", "^", (0, (5, 1.5, 1, 1.5))),
    Style("#bf629f", "D", (0, (2, 1))),
    Style("#a88a00", "v", (0, (8, 2))),
)
GREY = Style("#858c96", "o", (0, (1, 1.2)))


def styles_of(record: Record) -> defaultdict[str, Style]:
    """An arm has one style in every chart of its test."""
    return defaultdict(lambda: GREY, zip(strongest(record, len(STYLES)), STYLES, strict=False))


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A chart that is yet to be drawn."""

    title: str
    caption: str = ""
    height: float  # of the plot alone
    margins: tuple[float, float] = (8, 8)  # left and right
    key: Sequence[tuple[str, Style]] = ()
    x_label: str = ""
    draw: Callable[[Axes], None]

    def svg(self) -> str:
        """For a page, which sets the title and the caption itself."""
        return to_svg(figure([self], width=NARROW, titled=False), label=self.title, stretch=True)


class ChartFigure(Figure):
    """A figure that a notebook shows even if pyplot was never started."""

    def _repr_svg_(self) -> str:
        return to_svg(self)


def figure(charts: Sequence[Chart], *, width: float = 560, titled: bool = True) -> Figure:
    """Charts one above another, laid out by arithmetic, which costs far less than a layout engine."""
    pad = 14 if titled else 0
    titles = [_title(chart, width - 2 * pad) if titled else [] for chart in charts]
    keys = [_flow(chart.key, width - 2 * pad) for chart in charts]
    heads = [
        pad + _TITLE * len(title) + LINE * (key[-1][1] + 1.6 if key else 0.3)
        for title, key in zip(titles, keys, strict=True)
    ]
    feet = [pad + _TICKS + LINE * bool(chart.x_label) for chart in charts]
    height = sum(heads) + sum(feet) + sum(chart.height for chart in charts)
    made = ChartFigure(figsize=(width / 72, height / 72), dpi=_DPI, facecolor="white", frameon=titled)
    made.set_layout_engine("none")

    def at(x: float, down: float) -> tuple[float, float]:
        return x / width, 1 - down / height

    top = 0.0
    for chart, title, key, head, foot in zip(charts, titles, keys, heads, feet, strict=True):
        for row, (line, options) in enumerate(title):
            write(made, *at(pad, top + pad + _TITLE * (row + 0.25)), line, **options)
        for (x, row), (name, style) in zip(key, chart.key, strict=True):
            down = top + pad + _TITLE * len(title) + LINE * (row + 0.5)
            (start, y), (end, _) = at(pad + x, down), at(pad + x + 20, down)
            made.add_artist(Line2D([start, end], [y, y], c=style.colour, ls=style.dashes, lw=2))
            made.add_artist(Line2D([(start + end) / 2], [y], c=style.colour, marker=style.marker, ms=5))
            write(made, *at(pad + x + 25, down), shorten(name, _KEY_CELLS))
        top += head + chart.height
        left, right = (margin + pad for margin in chart.margins)
        axes = made.add_axes((*at(left, top), (width - left - right) / width, chart.height / height))
        axes.set_frame_on(False)
        axes.set_axisbelow(True)
        axes.tick_params(length=0, pad=6, labelsize=SIZE - 1, labelcolor=(INK, 0.72))
        chart.draw(axes)
        if chart.x_label:
            write(made, *at((left + width - right) / 2, top + _TICKS + LINE / 2), chart.x_label, ha="center")
        top += foot
    return made


def _title(chart: Chart, width: float) -> list[tuple[str, dict[str, Any]]]:
    """The lines above a chart that has no page around it, each with how it is set."""
    title = two_lines(chart.title, int(width / CHARACTER / (SIZE + 3)))
    caption = wrap(chart.caption, int(width / CHARACTER / (SIZE - 1))) if chart.caption else []
    return [
        *((line, {"size": SIZE + 2, "weight": "bold"}) for line in title),
        *((line, {"size": SIZE - 1, "alpha": 0.72}) for line in caption),
    ]


def _flow(key: Sequence[tuple[str, Style]], width: float) -> list[tuple[float, int]]:
    """Where each entry of a key starts, and on which line."""
    places, x, row = [], 0.0, 0
    for name, _ in key:
        size = 36 + cell_len(shorten(name, _KEY_CELLS)) * CHARACTER * SIZE
        if x and x + size > width:
            x, row = 0, row + 1
        places.append((x, row))
        x += size
    return places


def write(on: Axes | Figure, x: float, y: float, text: str, **options: Any) -> None:
    """One line of text as it is: never mathematics, never TeX."""
    options.setdefault("size", SIZE)
    on.text(x, y, visible(text), color=INK, va="center_baseline", parse_math=False, usetex=False, **options)


def shorten(text: str, cells: int) -> str:
    """Cut from the middle, since names that share a start often differ at the end."""
    text = visible(text)
    if cell_len(text) <= cells:
        return text
    tail = cells // 3
    return f"{chop_cells(text[:cells], cells - tail - 1)[0]}…{chop_cells(text[:-cells:-1], tail)[0][::-1]}"


def two_lines(text: str, cells: int) -> list[str]:
    text = visible(text).strip()
    first = wrap(text[: 2 * cells], cells)[0]
    rest = text[len(first) :].strip()
    return [first, shorten(rest, cells)] if rest else [first]


def scale(axes: Axes, side: str, values: Sequence[float], text: Callable[[float, int], str]) -> None:
    """Span `values` with a few round ticks. `text` gets a tick and the digits that tell ticks apart."""
    low, high = min(values), max(values)
    room = 0.04 * (high - low) or 0.1 * abs(high) or 0.01
    low, high = low - room, high + room
    for bins in (5, 4, 3, 2, 1):
        marks = np.asarray(MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
        step = marks[1] - marks[0]
        digits = 3 + int(np.log10(max(abs(low), abs(high), step) / step))
        ticks = [0.0 if abs(tick) < step / 1e6 else float(tick) for tick in marks if low <= tick <= high]
        labels = [text(tick, digits) for tick in ticks]
        longest = max(map(cell_len, labels), default=0) * CHARACTER * SIZE
        if side == "y" or longest * (high - low) / step < axes.bbox.width * 72 / _DPI:
            break
    set_ticks(axes, side, ticks, labels)
    axes.set(**{f"{side}lim": (low, high)})
    (axes.xaxis if side == "x" else axes.yaxis).grid(True, color=INK, alpha=0.12, lw=1, ls="-")


def tick_text(kind: Kind, field: str) -> Callable[[float, int], str]:
    return lambda tick, digits: columns.write(kind, field, tick, digits=digits)


def set_ticks(axes: Axes, side: str, ticks: Sequence[float], labels: Sequence[str]) -> None:
    axis = axes.xaxis if side == "x" else axes.yaxis
    axis.set_ticks(ticks, labels, parse_math=False, usetex=False)
    axis.grid(False)
