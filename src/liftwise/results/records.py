"""Results as plain records: all that reporting ever sees. Built by the column, so that batches are quick."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from liftwise.core.checks import Check
from liftwise.core.wording import At
from liftwise.decisions.rule import Stakes
from liftwise.decisions.waiting import Waiting
from liftwise.inference.arrays import Floats
from liftwise.inference.comparison import Comparison
from liftwise.inference.joint_comparison import JointComparison
from liftwise.results.exports import Record
from liftwise.results.findings import BOUND_FIELDS, MONEY_FIELDS, POSTERIOR_FIELDS, RISK_FIELDS, Findings
from liftwise.results.verdict import Verdict

METRIC_NAMES = {
    "binary": "conversion rate",
    "numeric": "mean",
    "revenue": "revenue per unit",
    "ratio": "ratio",
}


def figure_records(comparison: Comparison, arms: ArrayLike, **more: Floats) -> list[list[Record]]:
    """For each test in flat order, its arms' posterior figures and any `more`: no verdict, and no checks."""
    columns = {name: getattr(comparison, name) for name in POSTERIOR_FIELDS} | more
    units = np.rint(columns.pop("units", comparison.totals.units)).astype(np.int64)
    return _arm_records(
        {"arm": np.broadcast_to(np.array(arms, dtype=object), units.shape), "units": units, **columns}
    )


def full_records(primary: Findings, metrics: Sequence[Findings], at: At, *, charts: bool) -> list[Record]:
    """The record of each test under `at`. `primary` decides, and is one of `metrics`."""
    case = primary.case
    by_metric = [_metric_records(metric, primary, at, charts=charts) for metric in metrics]
    records = []
    tests = zip(primary.places(at), Verdict(primary, at).to_dicts(), *by_metric, strict=True)
    for position, (place, verdict, *of_test) in enumerate(tests):
        rule = {
            "mode": "final" if primary.decision.at_end[place] else "sequential",
            "threshold": float(case.rule.threshold),
            "tolerance": None if case.tolerance is None else _plain(case.tolerance[place])[0],
            "horizon": case.rule.horizon and round(case.rule.horizon),
        }
        record = {
            "name": None if place == at else position,
            "verdict": verdict,
            "rule": rule,
            "stakes": _stakes_record(case.stakes),
            "waiting": _waiting_record(primary.outlook.tell(place)),
            "checks": [dict(check) for check in checks_of(primary, metrics, place)],
            "metrics": of_test,
        }
        records.append(record)
    return records


def _stakes_record(stakes: Stakes | None) -> Record | None:
    if stakes is None:
        return None
    return {"traffic": float(stakes.traffic), "value": float(stakes.value or 1), "currency": stakes.currency}


def _waiting_record(waiting: Waiting | None) -> Record | None:
    if waiting is None:
        return None
    return {**vars(waiting), "options": [dict(vars(option)) for option in waiting.options]}


def checks_of(primary: Findings, metrics: Sequence[Findings], at: At) -> list[Check]:
    others = (check for metric in metrics if metric is not primary for check in metric.warnings(at))
    return [*primary.checks(at), *others]


def _priors_used(comparison: Comparison, at: At) -> list[list[Record]]:
    """By test, since a prior on lift gives way to the default in a test where log lift has no meaning."""
    given = comparison.priors()
    if not isinstance(comparison, JointComparison):
        return [given] * np.size(comparison.totals.units[at][..., 0])
    default = Comparison(comparison.totals).priors()
    return [given if applies else default for applies in np.ravel(comparison.applies[at])]


def _metric_records(metric: Findings, primary: Findings, at: At, *, charts: bool) -> list[Record]:
    case, comparison = metric.case, metric.case.comparison
    names = ("units", *POSTERIOR_FIELDS, "status", *MONEY_FIELDS, *RISK_FIELDS, *BOUND_FIELDS)
    blank = np.full(case.totals.shape, np.nan)
    columns = {
        name: (blank if name == "status" and metric is not primary else metric.field(name))[at]
        for name in names
    }
    role = "primary" if metric is primary else "secondary"
    for guarded, guardrail in zip(primary.case.context.guardrails, primary.decision.guardrails, strict=True):
        if guarded is case:
            role, columns["guardrail"] = "guardrail", guardrail.states[at]
    tests = _arm_records({"arm": metric.names[at], **columns})
    for arms, priors in zip(tests, _priors_used(comparison, at), strict=True):
        for arm, prior in zip(arms, priors, strict=True):
            arm["prior"] = dict(prior)
    if charts:
        x, y = ([*map(_plain, curve[at].reshape(-1, curve.shape[-1]))] for curve in metric.curves)
        for arm, values, heights in zip((arm for arms in tests for arm in arms), x, y, strict=True):
            arm["density"] = None if None in heights else {"x": values, "y": heights}
    about = {
        "name": case.context.name or METRIC_NAMES[case.kind],
        "kind": case.kind,
        "role": role,
        "has_control": case.context.has_control,
        "level": float(comparison.level),
        "lower_is_better": comparison.lower_is_better,
        "margin": case.context.margin,
    }
    return [{**about, "control": arms[comparison.control]["arm"], "arms": arms} for arms in tests]


def _arm_records(columns: Mapping[str, NDArray[Any]]) -> list[list[Record]]:
    values, arms = [_plain(column.ravel()) for column in columns.values()], columns["arm"].shape[-1]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
    return [rows[start : start + arms] for start in range(0, len(rows), arms)]


def _plain(values: NDArray[Any]) -> Any:
    """Python's own numbers and text, with None for NaN."""
    listed = values.tolist()
    return [value if isfinite(value) else None for value in listed] if values.dtype.kind == "f" else listed
