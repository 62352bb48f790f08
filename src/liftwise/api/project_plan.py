"""What a plan takes as given, measured on recent data: the baseline, its variance and the traffic."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from liftwise.api.batches import StudyTerms
from liftwise.api.compare import find_control
from liftwise.api.experiment import Experiment
from liftwise.api.plan import Plan, plan
from liftwise.core import formats
from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.core.wording import counted, quoted
from liftwise.decisions.rule import Rule, Stakes
from liftwise.experiments import file
from liftwise.inference.arrays import Floats
from liftwise.inference.totals import Totals
from liftwise.metrics import KINDS
from liftwise.planning.scenario import Baseline, Design
from liftwise.scan import survey
from liftwise.scan.fetch import fetch
from liftwise.scan.tally import Scan
from liftwise.sources import Progress

RECENT = timedelta(days=28)
LEAST_UNITS = 100
WEEK = 7


@dataclass(frozen=True, kw_only=True)
class Recent:
    baseline: Baseline
    arrivals: Floats | None  # the units with the metric that were first seen on each day
    note: str

    def units_after(self, days: float) -> float:
        """Units return, so new ones grow scarcer. Past the data, they come as in its last week."""
        assert self.arrivals is not None
        known = len(self.arrivals)
        so_far = np.interp(days, np.arange(known + 1), np.r_[0, self.arrivals.cumsum()])
        return float(so_far + max(days - known, 0) * self._late)

    def days_for(self, units: float) -> float:
        assert self.arrivals is not None
        total = np.r_[0, self.arrivals.cumsum()]
        return float(np.interp(units, total, np.arange(len(total))) + max(units - total[-1], 0) / self._late)

    @property
    def _late(self) -> float:
        assert self.arrivals is not None
        return float(self.arrivals[-WEEK:].mean() or self.arrivals.mean())


@dataclass(frozen=True, kw_only=True, repr=False)
class MeasuredPlan(Plan):
    measured: str  # where its baseline came from

    @property
    def notes(self) -> list[str]:
        return [self.measured, *super().notes]


def plan_for(
    experiment: Experiment,
    *,
    baseline: Baseline | None = None,
    design: Design | None = None,
    rule: Rule | None = None,
    stakes: Stakes | None = None,
    progress: Progress | None = None,
    **goal: Any,
) -> Plan:
    """`plan`, with whatever is not given taken from the experiment's file and its recent data."""
    recent, design = measure(experiment, progress), design or Design()
    if splits := design.split is None and design.arms is None and experiment.terms()["split"]:
        design = replace(design, split=[share for share in splits[-1].values() if share])
    rule = rule or open_ended(experiment.rule)

    def planned(daily_units: float | None) -> Plan:
        given = replace(design, daily_units=daily_units)
        return plan(
            baseline or recent.baseline, design=given, rule=rule, stakes=stakes or experiment.stakes, **goal
        )

    if design.daily_units or recent.arrivals is None:
        found = planned(design.daily_units)
    else:
        days = design.days or rule.days or len(recent.arrivals)
        found = planned(recent.units_after(days) / days)
        for _ in range(
            0 if design.days or rule.days else 2
        ):  # the pace depends on the length, and it on the pace
            days = math.ceil(recent.days_for(found.total_units))
            found = planned(recent.units_after(days) / days)
    return MeasuredPlan(**vars(found), measured=recent.note)


def open_ended(rule: Rule) -> Rule:
    """Without the planned length, which is what a plan is to find."""
    return replace(rule, days=None, horizon=None)


def measure(experiment: Experiment, progress: Progress | None) -> Recent:
    """On the experiment's own control if it has begun, and otherwise on everyone in any test."""
    study = experiment.study()
    metric = replace(StudyTerms().deciding(study.metrics), prior=None)
    scope = replace(study.scope, start=None, arms=(), phases=(), previous=None)
    study = replace(study, metrics=[metric], by=(), scope=scope)
    everyone = experiment.definition.all_rows
    last = survey.last_seen(study.rows, scope, progress)
    whose = "this experiment's control"
    if not last and everyone:
        study, whose = (
            replace(study, rows=file.connected(replace(everyone, test=None))),
            "the units of all tests",
        )
        last = survey.last_seen(study.rows, scope, progress)
        # A unit is in many tests, and so in many arms. Here they all count as one.
        rows = replace(study.rows, source={"control": study.rows.source}, arm="arm")
        study = replace(
            study, rows=rows, scope=replace(scope, arms=("control", "none"), end=None, enrol_until=None)
        )
    if not last:
        raise InputError(
            "there are no exposures to take a baseline from. Plan without the file, from ",
            Option("baseline"),
            ".",
        )
    if newest := last[None]:
        newest = min(newest, study.scope.until or newest)
        start = scope.midnight_before(newest - RECENT + timedelta(days=1))
        study = replace(study, scope=replace(study.scope, start=start))
    scan = Scan(fetch(study, datetime.now(UTC), progress))
    named = experiment.terms()["control"]
    control = find_control(scan.arms[0], named if named in scan.arms[0] else None) or 0
    tally = scan.take([0], [[control]])
    own = tally.metrics[metric.name]
    totals, plain = own.totals, own.steps[0].before if own.steps else own.totals
    if not totals.units.item() >= LEAST_UNITS:
        raise InputError(
            f"only {counted(totals.units.item(), 'unit')} can be measured on {quoted(metric.name)} in the "
            f"recent data, and a baseline needs {LEAST_UNITS}. Plan without the file, from ",
            Option("baseline"),
            ".",
        )
    arrivals, period = scan.arrivals(0), ""
    if arrivals is not None:
        coverage = 1.0 if plain.successes is not None else min(plain.units.item() / tally.units.sum(), 1)
        days, arrivals = _by_calendar(scan.days[0], coverage * arrivals.sum(axis=-1))
        period = f", first seen from {days[0]} to {days[-1]}"
    note = (
        f"The baseline of {quoted(metric.name)}, {KINDS[metric.kind].value(totals.observed.item())}, "
        f"is that of {whose}: {counted(plain.units.item(), 'unit')}{period}."
    )
    if (
        kept := totals.unit_variance.item() / plain.unit_variance.item() if plain.unit_variance.item() else 1
    ) < 0.995:
        note += f" Covariates and caps leave {formats.percent(kept, digits=2)} of its variance."
    return Recent(baseline=_baseline(totals, metric.lower_is_better), arrivals=arrivals, note=note)


def _by_calendar(days: tuple[date, ...], arrivals: Floats) -> tuple[list[date], Floats]:
    """Every day from the first arrival to the last, without a last day that may be only part of one."""
    places = np.array([(day - days[0]).days for day in days])
    daily = np.bincount(places, arrivals).astype(float)
    first, *_, last = np.flatnonzero(daily).repeat(2).tolist()
    daily = daily[first : last + (last - first < 2)]
    return [days[0] + timedelta(days=first), days[0] + timedelta(days=last)], daily


def _baseline(totals: Totals, lower_is_better: bool) -> Baseline:
    mean, variance = totals.observed.item(), totals.unit_variance.item()
    given: dict[str, Any] = {} if totals.is_rate else {"sd": math.sqrt(variance)}
    if not totals.is_rate and totals.successes is not None and mean > 0:
        buy_rate = totals.successes.item() / totals.units.item()
        given = {"buy_rate": buy_rate, "cv": math.sqrt(max(buy_rate * (1 + variance / mean**2) - 1, 0))}
    return Baseline(mean, lower_is_better=lower_is_better, **given)
