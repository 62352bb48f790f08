"""Charts of a line over time or sample size: the timeline's two, and the planner's curve."""

import math
from collections.abc import Callable, Sequence
from datetime import date

import numpy as np
from matplotlib.axes import Axes

from liftwise.core import formats
from liftwise.inference.arrays import Floats
from liftwise.reporting.blocks import Record
from liftwise.reporting.charts.canvas import STYLES, Chart, scale, set_ticks, styles_of, tick_text
from liftwise.reporting.charts.svg import INK
from liftwise.reporting.records import baseline, effect, kind_of, left_out, strongest, view

_HEIGHT = 180
_MARGINS = (50, 20)


def best_over_time(record: Record, metric: Record) -> list[Chart]:
    if len(view(metric, "timeline")) < 2:
        return []
    names = [metric["control"], *strongest(record, len(STYLES))]

    def draw(axes: Axes) -> None:
        for name in names:
            _trace(axes, record, metric, name, "prob_best")
        scale(axes, "y", [0, 1], lambda tick, _: formats.percent(tick))
        _calendar(axes, metric)

    caption = "Early swings are normal: one high day is not a win."
    return [_chart(record, metric, "chance to be best", caption, names, draw)]


def lift_over_time(record: Record, metric: Record) -> list[Chart]:
    if len(view(metric, "timeline")) < 2:
        return []
    field, names, days = effect(metric), strongest(record, 3), _days(metric)
    ends = np.array([[_series(metric, name, field + end) for end in ("_low", "_high")] for name in names])
    # The first days' intervals are vast, and would flatten the rest.
    settled = ends[..., ends.shape[-1] // 4 :]
    if np.isnan(settled).all():
        return []

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=INK, alpha=0.55, lw=1)
        for name, (low, high) in zip(names, ends, strict=True):
            edge = np.array([days + days[::-1], [*low, *high[::-1]]])
            axes.fill(*edge[:, np.isfinite(edge[1])], color=styles_of(record)[name].colour, alpha=0.16, lw=0)
            _trace(axes, record, metric, name, field)
        scale(axes, "y", [0, np.nanmin(settled), np.nanmax(settled)], tick_text(kind_of(metric), field))
        _calendar(axes, metric)

    caption = f"Against {baseline(metric)}; the band is the {formats.level(metric['level'])} interval."
    return [_chart(record, metric, "lift" if field == "lift" else "difference", caption, names, draw)]


def plan(curve: Record) -> Chart:
    written = formats.number if curve["y_format"] == "number" else formats.percent
    mark = curve.get("mark")

    def draw(axes: Axes) -> None:
        x, y, colour = np.array(curve["x"], float), np.array(curve["y"], float), STYLES[0].colour
        axes.plot(x, y, "-", c=colour, lw=2)
        span = [0, 1] if curve["y_format"] == "probability" else [0, np.nanmin(y), np.nanmax(y)]
        scale(axes, "y", span, lambda tick, digits: written(tick, digits=digits))
        scale(axes, "x", [0, np.nanmax(x)], lambda tick, digits: formats.number(tick, digits=digits))
        if mark:
            axes.axvline(mark["x"], color=INK, alpha=0.55, lw=1, ls=(0, (3, 3)))
            axes.plot([mark["x"]], [mark["y"]], STYLES[1].marker, c=STYLES[1].colour, ms=8)

    key = [(mark["label"], STYLES[1]._replace(dashes=""))] if mark else []
    return Chart(
        title=curve["title"],
        caption=curve["y_label"],
        height=220,
        margins=(58, 20),
        key=key,
        x_label=curve["x_label"],
        draw=draw,
    )


def _chart(
    record: Record,
    metric: Record,
    what: str,
    caption: str,
    names: Sequence[str],
    draw: Callable[[Axes], None],
) -> Chart:
    caption = f"{caption} {left_out(metric, names)}".strip()
    key = [(name, styles_of(record)[name]) for name in names]
    title = f"{metric['name']}: {what} over time"
    return Chart(title=title, caption=caption, height=_HEIGHT, margins=_MARGINS, key=key, draw=draw)


def _series(metric: Record, name: str, field: str) -> Floats:
    days = ({arm["arm"]: arm[field] for arm in day["arms"]} for day in metric["timeline"])
    return np.array([day.get(name) for day in days], float)


def _trace(axes: Axes, record: Record, metric: Record, name: str, field: str) -> None:
    values, (colour, marker, dashes) = _series(metric, name, field), styles_of(record)[name]
    axes.plot(_days(metric), values, c=colour, ls=dashes, lw=2, marker=marker, ms=6, markevery=[-1])


def _days(metric: Record) -> list[int]:
    return [date.fromisoformat(day["day"]).toordinal() for day in metric["timeline"]]


def _calendar(axes: Axes, metric: Record) -> None:
    first, *_, last = _days(metric)
    step = math.ceil((last - first + 1) / 5)
    ticks = range(first, last + 1, step if step < 5 else 7 * math.ceil(step / 7))
    shape = "{0.day} {0:%b}" if last - first < 500 else "{0:%b %Y}"
    set_ticks(axes, "x", ticks, [shape.format(date.fromordinal(tick)) for tick in ticks])
    room = max(0.03 * (last - first), 0.3)
    axes.set_xlim(first - room, last + room)
