"""What a plan takes as given, measured on recent data: the baseline, its variance and the traffic."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from liftwise.api.analyze import run
from liftwise.api.batches import StudyTerms
from liftwise.api.compare import find_control
from liftwise.api.experiment import Experiment
from liftwise.api.plan import Plan, plan
from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.messages import worded
from liftwise.core.wording import counted, quoted
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.timing import WEEK
from liftwise.experiments import file
from liftwise.inference.arrays import Floats, divide
from liftwise.metrics import KINDS
from liftwise.metrics.metric import Metric
from liftwise.planning.scenario import Baseline, Design
from liftwise.planning.sizing import DEFAULT_POWER
from liftwise.scan import survey
from liftwise.scan.fetch import fetch
from liftwise.scan.tally import Scan
from liftwise.sources import Progress

RECENT = timedelta(days=28)
LEAST_UNITS = 100
SLACK = 0.02  # of power, which a plan does not know more closely
FOR_EVER = 1e16  # days
_WITHOUT_THE_FILE = worded("Plan without the file, from `baseline`.")


@dataclass(frozen=True)
class Arrivals:
    daily: Floats  # the units with the metric that were first seen on each day

    def pace(self, days: float) -> float:
        """Units a day over a test of that length. Units return, so new ones grow scarcer."""
        return float(np.interp(days, *self._course)) / days

    def days_for(self, units: float) -> int:
        days, so_far = self._course
        return math.ceil(np.interp(units, so_far, days))

    @property
    def _course(self) -> tuple[Floats, Floats]:
        """Days, and the units by then. Past the data, they come as in its last week."""
        late = self.daily[-WEEK:].mean() or self.daily.mean()
        days, units = np.r_[0, np.ones(len(self.daily)), FOR_EVER], np.r_[0, self.daily, late * FOR_EVER]
        return days.cumsum(), units.cumsum()


class Recent(NamedTuple):
    baseline: Baseline
    arrivals: Arrivals | None
    notes: list[str]
    window_days: float
    counted: Baseline | None  # as its own kind, where covariates or caps made a plain mean of it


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
    (measured, arrivals, notes, window, plain), design = measure(experiment, progress), design or Design()
    window, plain = window if design.window_days is None else design.window_days, None if baseline else plain
    design = replace(design, window_days=window)
    if splits := design.split is None and design.arms is None and experiment.terms()["split"]:
        design = replace(design, split=[share for share in splits[-1].values() if share])
    arrivals = None if design.daily_units else arrivals
    rule, stakes = rule or open_ended(experiment.rule), stakes or experiment.stakes

    def planned(design: Design, **goal: Any) -> Plan:
        def entering(days: float, baseline: Baseline) -> Plan:
            paced = replace(design, daily_units=arrivals.pace(days)) if arrivals else design
            return plan(baseline, design=paced, rule=rule, stakes=stakes, **goal)

        given = design.days or rule.days
        days = given - window if given and given > window else RECENT.days
        found = entering(days, baseline or measured)
        for _ in range(2):  # the pace depends on the length, the variance on the lift, and those on both
            days = arrivals.days_for(found.total_units) if arrivals and not given else days
            found = entering(days, baseline or _with_lift(measured, plain, found))
        return found

    found, own = planned(design, **goal), experiment.rule
    if found.solved_for == "units" and found.lift and (own.horizon or (own.days and found.days)):
        filed = replace(design, days=own.days, units=own.horizon)
        is_shut = own.days and own.days <= window
        power = 0 if is_shut else planned(filed, lift=goal["lift"], lift_sd=found.lift_sd).power or 0
        if power < (goal.get("power") or DEFAULT_POWER) - SLACK:
            length = counted(own.days, "day") if own.days else f"{formats.count(own.horizon)} units an arm"
            why = f"that lift would be {formats.probability(power)} likely to be shipped"
            why = "no unit's window would have closed" if is_shut else why
            notes.append(f"The file plans only {length}, which is too short: {why}.")
    scenario = replace(found.scenario, counted_as=KINDS[plain.kind] if plain else None)
    return replace(found, scenario=scenario, remarks=notes)


def _with_lift(adjusted: Baseline, plain: Baseline | None, found: Plan) -> Baseline:
    """A plain mean has one sd for all arms, but that of a rate or of revenue moves with the lift."""
    if not (plain and found.lift and adjusted.sd):
        return adjusted
    scenario, population = found.scenario, plain.population
    pair, lift = [0, scenario.variant], np.clip(found.lift, *np.multiply(0.999, population.lift_range))
    variances = population.unit_sd(scenario.means(lift)[pair]) ** 2
    growth = np.average(variances, weights=1 / scenario.weights[pair]) / variances[0]
    return replace(adjusted, sd=adjusted.sd * math.sqrt(growth))


def open_ended(rule: Rule) -> Rule:
    """Without the planned length, which is what a plan is to find."""
    return rule.with_options(horizon=None)


def measure(experiment: Experiment, progress: Progress | None) -> Recent:
    """On the experiment's own control if it has begun, and otherwise on everyone in any test."""
    study = experiment.study()
    metric = replace(StudyTerms().deciding(study.metrics), prior=None)
    scope = replace(study.scope, start=None, arms=(), phases=(), previous=None)
    study = replace(study, metrics=[metric], by=(), scope=scope)
    everyone = experiment.definition.all_rows
    last = survey.last_seen(study.rows, scope, progress)
    whose, has_begun = "this experiment's control", bool(last)
    if not last and everyone:
        rows, whose = file.connected(replace(everyone, test=None)), "the units of all tests"
        last = survey.last_seen(rows, scope, progress)
        # A unit is in many tests, and so in many arms. Here they all count as one.
        as_one = replace(scope, arms=("control", "none"), end=None, enrol_until=None)
        study = replace(study, rows=replace(rows, source={"control": rows.source}, arm="arm"), scope=as_one)
    if not last:
        raise InputError("there are no exposures to take a baseline from. ", _WITHOUT_THE_FILE)
    if newest := last[None]:
        newest = min(newest, study.scope.until or newest)
        start = scope.midnight_before(newest - RECENT + timedelta(days=1))
        study = replace(study, scope=replace(study.scope, start=start))
    scan = Scan(fetched := fetch(study, datetime.now(UTC), progress))
    named = experiment.terms()["control"]
    control = find_control(scan.arms[0], named if named in scan.arms[0] else None) or 0
    tally = scan.take([0], [[control]])
    own = tally.metrics[metric.name]
    totals, plain = own.totals, own.steps[0].before if own.steps else own.totals
    kind, mean = KINDS[totals.kind], totals.observed.item()
    if not (totals.units.item() >= LEAST_UNITS and totals.unit_variance.item() > 0):
        needs = kind.needs if math.isnan(mean) and totals.units.item() else "values that vary"
        raise InputError(
            f"{quoted(metric.name)} has {counted(totals.units.item(), 'unit')} in the recent data, and a "
            f"baseline needs {LEAST_UNITS}, with {needs}. ",
            _WITHOUT_THE_FILE,
        )
    arrivals, period = None, ""
    if (daily := scan.arrivals(0)) is not None:
        coverage = 1.0 if plain.successes is not None else min(plain.units.item() / own.enrolled.sum(), 1)
        days, daily = _by_calendar(scan.days[0], coverage * daily.sum(axis=-1))
        arrivals, period = Arrivals(daily), f", first seen from {days[0]} to {days[-1]}"
    note = (
        f"The baseline of {quoted(metric.name)}, {KINDS[plain.kind].value(mean)}, "
        f"is that of {whose}: {counted(plain.units.item(), 'unit')}{period}."
    )
    if (kept := divide(totals.unit_variance, plain.unit_variance).item()) < 0.995:
        note += f" Covariates and caps leave {formats.percent(kept, digits=2)} of its variance."
    checks = _own_checks(experiment, metric, progress) if has_begun else scan.checks[0]
    doubts = [
        f"Do not rely on this plan, since its data failed the {check.name} check: {check.cause}"
        for check in checks
        if check.status == "fail"
    ]
    baseline = Baseline(
        mean, lower_is_better=metric.lower_is_better, **kind.population.figures(totals, metric)
    )
    as_counted = None
    if plain.kind != totals.kind:
        figures = KINDS[plain.kind].population.figures(plain, metric)
        as_counted = Baseline(plain.observed.item(), lower_is_better=metric.lower_is_better, **figures)
    window = fetched.cells.recipe.wait(metric.name) or timedelta(0)
    return Recent(baseline, arrivals, [*doubts[:1], note], window / timedelta(days=1), as_counted)


def _own_checks(experiment: Experiment, metric: Metric, progress: Progress | None) -> list[Check]:
    """Its split and its phases can be checked only on its own dates, and so in a scan of their own."""
    study = replace(experiment.study(), metrics=[metric], by=())
    terms = experiment.terms() | {"stakes": None, "rule": None}
    (analysis,) = run(study, progress=progress, **terms).values()
    return analysis.checks


def _by_calendar(days: tuple[date, ...], arrivals: Floats) -> tuple[list[date], Floats]:
    """Every day from the first arrival to the last, without a last day that may be only part of one."""
    places = np.array([(day - days[0]).days for day in days])
    daily = np.bincount(places, arrivals).astype(float)
    first, *_, last = np.flatnonzero(daily).repeat(2).tolist()
    daily = daily[first : last + (last - first < 2)]
    return [days[0] + timedelta(days=first), days[0] + timedelta(days=last)], daily
