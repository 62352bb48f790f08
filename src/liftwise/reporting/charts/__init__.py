"""Charts of a result, drawn the same way for notebooks, files and pages. Importing this loads matplotlib."""

from collections.abc import Callable

from matplotlib.figure import Figure

from liftwise.core.errors import InputError
from liftwise.core.messages import worded
from liftwise.reporting.blocks import Record
from liftwise.reporting.charts import lines, rows
from liftwise.reporting.charts.canvas import Chart, figure
from liftwise.reporting.charts.svg import to_svg
from liftwise.reporting.records import measured, primary

__all__ = ["Chart", "charts_of", "plan_curve", "plot", "to_svg"]

_DRAWINGS: dict[str, Callable[[Record, Record], list[Chart]]] = {
    "lift": rows.lift,
    "posterior": rows.posterior,
    "cost": rows.cost,
    "steps": rows.steps,
    "best_over_time": lines.best_over_time,
    "lift_over_time": lines.lift_over_time,
    "segments": rows.segments,
}


def charts_of(record: Record, metric: Record, *names: str) -> list[Chart]:
    """The named charts of one metric, less those that it has no figures for."""
    return [chart for name in names for chart in _DRAWINGS[name](record, metric)]


def plot(record: Record, chart: str | None = None, *, metric: str | None = None) -> Figure:
    """One chart of one metric: by default, every chart that applies to the primary metric."""
    if chart is not None and chart not in _DRAWINGS:
        raise InputError(f'there is no chart "{chart}". Choose from {", ".join(_DRAWINGS)}.')
    metrics = {found["name"]: found for found in record["metrics"]}
    if metric is not None and metric not in metrics:
        raise InputError(f'there is no metric "{metric}". Choose from {", ".join(metrics)}.')
    chosen = (primary(record) or next(iter(measured(record)), None)) if metric is None else metrics[metric]
    charts = charts_of(record, chosen, *([chart] if chart else _DRAWINGS)) if chosen else []
    if not charts:
        needs = worded("a timeline needs two days and `time`, and segments need `by`.")
        raise InputError("there is nothing to draw. A chart needs arms with enough data; ", needs)
    return figure(charts)


def plan_curve(curve: Record) -> Figure:
    """How a plan's goal varies with the size of the test, with the plan itself marked."""
    return figure([lines.plan(curve)])
