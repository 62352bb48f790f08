"""Results as plain records: all that reporting ever sees. Built by the column, so that batches are quick."""

from collections.abc import Mapping
from math import isfinite
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from liftwise.core.wording import At
from liftwise.decisions.rule import Rule
from liftwise.inference.arrays import Floats
from liftwise.inference.comparison import Comparison
from liftwise.results import schema
from liftwise.results.fields import FIELDS, POSTERIOR_FIELDS
from liftwise.results.findings import Findings, MetricFindings
from liftwise.results.verdict import Verdict


def figure_records(comparison: Comparison, arms: ArrayLike, **more: Floats) -> list[list[schema.ArmFigures]]:
    """For each test in flat order, its arms' posterior figures and any `more`: no verdict, and no checks."""
    columns = {name: getattr(comparison, name) for name in POSTERIOR_FIELDS} | more
    units = np.rint(columns.pop("units", comparison.totals.units)).astype(np.int64)
    names = np.broadcast_to(np.array(arms, dtype=object), units.shape)
    return _arm_records({"arm": names, "units": units, **columns})


def rule_record(rule: Rule, *, at_end: bool, tolerance: float | None) -> schema.RuleUsed:
    """Every option, but the tolerance in the metric's units however it was given."""
    resolved = {"tolerance": tolerance, "horizon": rule.horizon and round(rule.horizon)}
    return {"mode": "final" if at_end else "sequential", **_given(rule), **resolved}


def full_records(
    found: Findings, at: At, *, charts: bool, only: MetricFindings | None = None
) -> list[schema.Test]:
    """The record of each test under `at`, with all its metrics or `only` one."""
    case, stakes = found.case, found.case.metric.stakes
    by_metric = [_metric_records(metric, at, charts=charts) for metric in ([only] if only else found.metrics)]
    priced = _given(stakes) | {"value": float(stakes.value or 1)} if stakes else None
    records: list[schema.Test] = []
    tests = zip(found.places(at), Verdict(found, at).to_dicts(), *by_metric, strict=True)
    for position, (place, verdict, *metrics) in enumerate(tests):
        tolerance = None if case.tolerance is None else _plain(case.tolerance[place])[0]
        waiting: Any = found.outlook.tell(place)
        record: schema.Test = {
            "name": None if place == at else position,
            "verdict": verdict,
            "rule": rule_record(case.rule, at_end=found.decision.at_end[place], tolerance=tolerance),
            "stakes": priced and priced | {"traffic": _plain(case.metric.traffic[place])[0]},
            "waiting": waiting and vars(waiting) | {"options": [{**vars(each)} for each in waiting.options]},
            "checks": [cast(schema.Check, dict(check)) for check in found.checks(place)],
            "metrics": metrics,
        }
        records.append(record)
    return records


def _metric_records(found: MetricFindings, at: At, *, charts: bool) -> list[schema.Metric]:
    case, metric, comparison = found.test.case, found.metric, found.comparison
    columns = {name: field.of(found)[at] for name, field in FIELDS.items()}
    if guards := metric in case.guardrails:
        columns["guardrail"] = found.decision.guardrails[case.guardrails.index(metric)].states[at]
    tests, places = _arm_records(columns), found.test.places(at)
    for arms, place in zip(tests, places, strict=True):
        for arm, prior in zip(arms, comparison.priors(place), strict=True):
            arm["prior"] = prior
    if charts:
        x, y = ([*map(_plain, curve[at].reshape(-1, curve.shape[-1]))] for curve in comparison.density())
        for arm, values, heights in zip((arm for arms in tests for arm in arms), x, y, strict=True):
            arm["density"] = None if None in heights else {"x": values, "y": heights}
    margins = _plain(metric.in_own_units(np.nan if metric.margin is None else metric.margin)[at].ravel())
    return [
        {
            "name": metric.name or metric.kind.default_name,
            "kind": metric.kind.name,
            "role": "primary" if found.decides else "guardrail" if guards else "secondary",
            "has_control": case.has_control,
            "level": float(comparison.level),
            "lower_is_better": comparison.lower_is_better,
            "margin": margin,
            "relative_margin": metric.margin if isinstance(metric.margin, str) else None,
            "control": arms[comparison.control]["arm"],
            "arms": arms,
        }
        for arms, margin in zip(tests, margins, strict=True)
    ]


def _given(options: object) -> dict[str, Any]:
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in vars(options).items()
    }


def _arm_records(columns: Mapping[str, NDArray[Any]]) -> list[list[schema.Arm]]:
    values, arms = [_plain(column.ravel()) for column in columns.values()], columns["arm"].shape[-1]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
    return [rows[start : start + arms] for start in range(0, len(rows), arms)]


def _plain(values: NDArray[Any]) -> Any:
    """Python's own numbers and text, with None for NaN."""
    listed = values.tolist()
    return [value if isfinite(value) else None for value in listed] if values.dtype.kind == "f" else listed
