"""Charts with a labelled row for each arm or segment: posteriors, lifts, costs and the forest plot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import blended_transform_factory, offset_copy
from rich.cells import cell_len

from liftwise.core import formats
from liftwise.core.wording import listed
from liftwise.reporting.blocks import Record, visible
from liftwise.reporting.charts.canvas import (
    LINE,
    SIZE,
    STYLES,
    Chart,
    Style,
    scale,
    set_ticks,
    styles_of,
    tick_text,
    two_lines,
    write,
)
from liftwise.reporting.charts.svg import CHARACTER, INK
from liftwise.reporting.columns import estimate, loss
from liftwise.reporting.records import (
    baseline,
    challengers,
    effect,
    kind_of,
    label,
    left_out,
    ruled_out,
    segment_groups,
    strongest,
    units_in,
    view,
)

_MOST_ARMS = 20
_MOST_SEGMENTS = 50
_SHORT_NAME = 15  # longer names go above their rows, where there is room
_NAME_LINE = 45


@dataclass(frozen=True)
class Row:
    name: str
    value: str
    style: Style
    arm: Record


def posterior(record: Record, metric: Record) -> list[Chart]:
    kind, (arms, note) = kind_of(metric), _shown(record, metric)
    curves = [arm for arm in arms if arm.get("density") and arm["mean"] is not None]
    if not curves:
        return []
    pitch = 48 if len(arms) <= 4 else 30

    def draw(axes: Axes, places: Sequence[float]) -> None:
        span = []
        for row, place in zip(rows, places, strict=True):
            base = place + pitch / 2 - 7
            x, y = (np.array((row.arm.get("density") or {}).get(part) or [], float) for part in "xy")
            seen = y > 0.004 * np.nanmax(y, initial=0)
            if seen.sum() > 2:
                x, y = x[seen], base - (pitch - 10) * y[seen] / y[seen].max()
                axes.fill([x[0], *x, x[-1]], [base, *y, base], color=row.style.colour, alpha=0.3, lw=0)
                span += [x[0], x[-1]]
            span += _whisker(axes, row, base, "mean")
        scale(axes, "x", span, tick_text(kind, "mean"))

    rows = [_estimate_row(record, metric, arm["arm"], arm, "mean") for arm in arms]
    title = f"Where each arm’s true {kind.mean_label.lower()} lies"
    caption = f"Higher parts of a curve are likelier; the bar is the {_level(metric)} interval.{note}"
    return [_chart(title, caption, rows, draw, pitch, zero=False)]


def lift(record: Record, metric: Record) -> list[Chart]:
    field, (arms, note) = effect(metric), _shown(record, metric)
    rows = [_estimate_row(record, metric, arm["arm"], arm, field) for arm in challengers(metric, arms)]
    title = f"{'Lift over' if field == 'lift' else 'Difference from'} {baseline(metric)}"
    caption = f"Bars are {_level(metric)} intervals. {_better(metric)}{note}"
    return _forest(metric, title, caption, rows, field, pitch=max(26, 96 / max(len(rows), 1)))


def segments(record: Record, metric: Record) -> list[Chart]:
    charts, names = [], strongest(record, 3)
    for by, group in segment_groups(metric).items():
        sizes = [*map(units_in, group)]
        kept = [group[at] for at in sorted(np.argsort(sizes, kind="stable")[::-1][:_MOST_SEGMENTS])]
        pooled = any(arm.get("pooled_lift") is not None for segment in kept for arm in segment["arms"])
        field = "pooled_lift" if pooled else effect(metric)
        rows = [
            _estimate_row(record, metric, "" if at else label(segment["segment"]), arm, field)
            for segment in kept
            for at, arm in enumerate(arm for arm in segment["arms"] if arm["arm"] in names)
        ]
        caption = f"Bars are {_level(metric)} intervals. {_better(metric)}"
        if pooled:
            caption += " Each lift is pulled towards the others; a ring, if in range, is the segment’s own."
        if any(row.arm["stands_out"] for row in rows):
            caption += " One marked * stands out from the rest, so its bar is its own lift, not pulled."
        if len(kept) < len(group):
            caption += f" The largest {len(kept)} of {len(group):,} segments are shown."
        caption = f"{caption} {left_out(metric, names)}".strip()
        title = f"{metric['name']}: {'difference' if field == 'diff' else 'lift'} by {by}"
        key = [(name, styles_of(record)[name]._replace(dashes="-")) for name in names]
        charts += [
            replace(chart, key=key)
            for chart in _forest(metric, title, caption, rows, field, pitch=24 if len(names) == 1 else 17)
        ]
    return charts


def steps(record: Record, metric: Record) -> list[Chart]:
    names, styles = [metric["control"], *strongest(record, len(STYLES))], styles_of(record)
    rows = [
        Row("" if at else step["name"], formats.percent(arm["rate"]), styles[arm["arm"]], arm)
        for step in view(metric, "steps")
        for at, arm in enumerate(arm for arm in step["arms"] if arm["arm"] in names)
    ]
    if not any(row.arm["rate"] for row in rows):
        return []
    caption = f"The share of all of each arm’s units that got that far. {left_out(metric, names)}".strip()
    draw = _bars(rows, "rate", 13, lambda tick, digits: formats.percent(tick, digits=digits))
    chart = _chart(f"{metric['name']}: step by step", caption, rows, draw, 17)
    return [replace(chart, key=[(name, styles[name]._replace(dashes="-")) for name in names])]


def cost(record: Record, metric: Record) -> list[Chart]:
    kind, (arms, note), stakes = kind_of(metric), _shown(record, metric), record.get("stakes")
    # Such an arm is no choice, however little it gives up on this metric.
    if harmful := [arm["arm"] for arm in arms if arm["arm"] in ruled_out(record)]:
        arms = [arm for arm in arms if arm["arm"] not in harmful]
        forgone = "Every bar includes what is forgone by that."
        note = f" Ruled out by a guardrail, and not drawn: {listed(harmful)}. {forgone}{note}"
    currency = stakes["currency"] if stakes else ""
    in_money = stakes and any(arm["expected_cost"] is not None for arm in arms)
    field = "expected_cost" if in_money else "expected_loss"
    if len(arms) < 2 or not any(arm[field] for arm in arms):
        return []

    def row(arm: Record) -> Row:
        holds = arm["arm"] == metric["control"] and metric["has_control"]
        value = formats.money(arm[field], currency) if in_money else loss(kind, field, arm)
        return Row("Hold back" if holds else f"Ship {arm['arm']}", value, styles_of(record)[arm["arm"]], arm)

    rows = [row(arm) for arm in arms]
    text = (lambda tick, _: formats.price(tick, currency)) if in_money else tick_text(kind, field)
    draw = _bars(rows, field, 16, text)
    caption = f"What each choice is expected to give up against the best arm. Shorter is safer.{note}"
    title = "What each choice risks" + (" a year, as measured" if in_money else "")
    return [_chart(title, caption, rows, draw, 28)]


def _bars(
    rows: Sequence[Row], field: str, height: float, text: Callable[[float, int], str]
) -> Callable[[Axes, Sequence[float]], None]:
    def draw(axes: Axes, places: Sequence[float]) -> None:
        sizes = [row.arm[field] or 0 for row in rows]
        axes.barh(places, sizes, height=height, color=[row.style.colour for row in rows], lw=0)
        scale(axes, "x", [0, *sizes], text)

    return draw


def _forest(
    metric: Record, title: str, caption: str, rows: Sequence[Row], field: str, *, pitch: float
) -> list[Chart]:
    def draw(axes: Axes, places: Sequence[float]) -> None:
        span = [0.0]
        for row, place in zip(rows, places, strict=True):
            span += _whisker(axes, row, place, field)
        if field == "pooled_lift":
            # A tiny segment's own lift can be wild, and must not squeeze the rest.
            reach = (max(span) - min(span)) / 2
            x, y = np.array([[row.arm["lift"] for row in rows], places], float)
            near = (x >= min(span) - reach) & (x <= max(span) + reach)
            axes.plot(x[near], y[near], "o", ms=6, mfc="none", mec=(INK, 0.55), mew=1)
            span += x[near].tolist()
        scale(axes, "x", span, tick_text(kind_of(metric), field))

    known = any(row.arm.get(field) is not None for row in rows)
    return [_chart(title, caption, rows, draw, pitch)] if known else []


def _chart(
    title: str,
    caption: str,
    rows: Sequence[Row],
    draw: Callable[[Axes, Sequence[float]], None],
    pitch: float,
    *,
    zero: bool = True,
) -> Chart:
    """Names at the left or above, values at the right, and `draw` between. y is in points, downwards."""
    longest = max(cell_len(visible(row.name)) for row in rows)
    beside = longest <= _SHORT_NAME
    names = [two_lines(row.name, _NAME_LINE) if row.name else [] for row in rows]
    # A row without a name belongs to the one above, and groups stand apart.
    gap = 0 if beside and all(names) else 8
    ends = np.cumsum([pitch + gap * bool(lines) + (0 if beside else LINE * len(lines)) for lines in names])
    left = 16 + longest * CHARACTER * SIZE if beside else 8
    right = 16 + max(cell_len(row.value) for row in rows) * CHARACTER * SIZE

    def labelled(axes: Axes) -> None:
        places = (ends - pitch / 2).tolist()
        if zero:  # it breaks at names, or would strike them through
            spans = [(0, ends[-1], np.nan)] if beside else [(end - pitch, end, np.nan) for end in ends]
            axes.plot(np.zeros(3 * len(spans)), np.ravel(spans), "-", c=INK, alpha=0.55, lw=1)
        draw(axes, places)
        set_ticks(axes, "y", [], [])
        axes.set_ylim(ends[-1], 0)
        figure = axes.get_figure(root=True)
        across = blended_transform_factory(axes.transAxes, axes.transData)
        start, end = (offset_copy(across, figure, x=x, units="points") for x in (-left, right))
        for row, lines, place in zip(rows, names, places, strict=True):
            for at, line in enumerate(reversed(lines)):
                above = 0 if beside else pitch / 2 + LINE * (at + 0.35)
                write(axes, 0, place - above, line, transform=start)
            write(axes, 1, place, row.value, transform=end, ha="right", weight="bold")

    return Chart(title=title, caption=caption, height=ends[-1], margins=(left, right), draw=labelled)


def _whisker(axes: Axes, row: Row, y: float, field: str) -> list[float]:
    """Draw an estimate with its interval, if it can be told, and return its ends."""
    low, middle, high = (row.arm.get(field + end) for end in ("_low", "", "_high"))
    if low is None or middle is None or high is None:
        return []
    colour, marker, _ = row.style
    axes.plot([low, middle, high], [y] * 3, "-", c=colour, lw=2.5, marker=marker, ms=7, markevery=[1])
    return [low, high]


def _estimate_row(record: Record, metric: Record, name: str, arm: Record, field: str) -> Row:
    if apart := arm.get("stands_out", False):  # pooling would hide just what is to be seen
        arm = {**arm, **{field + end: arm["lift" + end] for end in ("", "_low", "_high")}}
    value = estimate(kind_of(metric), field, arm)[0] + "*" * apart
    return Row(name, value, styles_of(record)[arm["arm"]], arm)


def _shown(record: Record, metric: Record) -> tuple[list[Record], str]:
    """The arms that fit, and a sentence if some do not."""
    names = {metric["control"], *strongest(record, _MOST_ARMS)}
    arms = [arm for arm in metric["arms"] if arm["arm"] in names]
    return arms, f" {left_out(metric, [*names])}".rstrip()


def _level(metric: Record) -> str:
    return formats.level(metric["level"])


def _better(metric: Record) -> str:
    return f"{'Left' if metric['lower_is_better'] else 'Right'} of zero is better."
