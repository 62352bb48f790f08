"""From scanned tests to results. Tests of one shape are judged together, as one batch."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from liftwise.api.compare import Terms, find_control, prior_by_arm
from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.messages import worded
from liftwise.core.options import option
from liftwise.core.wording import listed, quoted
from liftwise.decisions.balance import check_balance
from liftwise.decisions.case import Case, Measurement, Segments
from liftwise.decisions.drift import check_drift
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.shares import planned_shares
from liftwise.inference.arrays import Floats
from liftwise.inference.joint_comparison import comparison_of
from liftwise.inference.priors import Prior
from liftwise.metrics import KINDS
from liftwise.metrics.metric import Metric
from liftwise.results.batch import Batch
from liftwise.results.findings import Findings
from liftwise.scan.study import Study
from liftwise.scan.tally import Scan, Tally


@dataclass(frozen=True, kw_only=True)
class StudyTerms(Terms):
    """How every test of a study is judged."""

    primary: str | None = option("Primary metric", "The metric that decides, if not the first.")
    versions: Sequence[dict[str, Any]] = ()
    ended: bool = False

    def deciding(self, metrics: Sequence[Metric]) -> Metric:
        names = [metric.name for metric in metrics]
        if self.primary is not None and self.primary not in names:
            raise InputError(
                f"the primary metric is {quoted(self.primary)}, but there are {listed(names)}.",
                field="primary",
            )
        metric = metrics[names.index(self.primary or names[0])]
        if metric.margin is not None:
            raise InputError(
                f"metric {quoted(metric.name)} decides, so it cannot be a guardrail too. "
                "Name another metric first, or leave out its margin."
            )
        value = self.stakes and self.stakes.value
        if KINDS[metric.kind].is_money and value not in (None, 1, metric.value):
            raise InputError(
                f"metric {quoted(metric.name)} decides and is money already, but the stakes give a value of "
                f"{value:g}. Leave out ",
                worded("`value` or, for a margin or an exchange rate, set `metric.value` on that metric."),
                field="value",
            )
        return metric


class _Test(NamedTuple):
    """The terms as they apply to one test's arms."""

    number: int
    order: list[int]  # the control first
    checks: list[Check]
    priors: tuple[Prior, ...]  # by metric
    has_control: bool = False
    shares: Floats | None = None


def batches(scan: Scan, study: Study, terms: StudyTerms, *, timeline_shown: bool) -> list[Batch]:
    """Among many tests, one that the terms do not fit is invalid alone, unless they fit none."""
    alike, misfits = defaultdict[Hashable, list[_Test]](list), []
    for number, arms in enumerate(scan.arms):
        try:
            test = _arrange(scan, number, study, terms)
        except InputError as error:
            misfits.append(error)
            checks = [Check.failure("data", error.message), *scan.checks[number]]
            test = _Test(number, list(range(len(arms))), checks, (None,) * len(study.metrics))
        shares = None if test.shares is None else test.shares.tobytes()
        alike[scan.shape(number), test.has_control, shares, test.priors].append(test)
    if len(misfits) == len(scan.arms):
        raise misfits[0]
    found, zone = [], study.scope.time_zone if study.rows.time else None
    for tests in alike.values():
        tally = scan.take([test.number for test in tests], [test.order for test in tests])
        names = [tuple(scan.arms[test.number][arm] for arm in test.order) for test in tests]
        case = _case(tally, tests, names, study, terms)
        found.append(Batch(tally, Findings(case), terms.versions, timeline_shown, zone))
    return found


def _label(value: object, arms: Sequence[str]) -> str:
    """The arm that a value of the arm column names, such as False, 0 or "Control". Never a position."""
    text = str(value)
    alike = [arm for arm in arms if arm.casefold() in (text.strip().casefold(), f"{text}.0")]
    return alike[0] if len(alike) == 1 else text


def _arrange(scan: Scan, number: int, study: Study, terms: StudyTerms) -> _Test:
    names, scope = scan.arms[number], study.scope
    control = find_control(names, None if terms.control is None else _label(terms.control, names))
    guarded = [each.name for each in study.metrics if each.margin is not None]
    if control is None and guarded:
        raise InputError(
            f"the guardrail {quoted(guarded[0])} measures harm against the control, but none of "
            f"{listed(names)} is named like one. ",
            worded("Name it with `control`."),
            field="control",
        )
    order = sorted(range(len(names)), key=lambda arm: arm != control)
    arms = [names[arm] for arm in order]
    shares = planned_shares(terms.split, arms)
    if shares is not None and shares.ndim > 1 and len(shares) != len(scope.phases) + 1:
        raise InputError(f"there are {len(shares)} splits for {len(scope.phases) + 1} phases.", field="split")
    checks = _weighed(scan.checks[number], weighty={terms.deciding(study.metrics).name, *guarded})
    if (arrivals := scan.arrivals(number)) is not None:
        phases = [scope.instant(start).astimezone(ZoneInfo(scope.time_zone)) for start in scope.phases]
        drift = check_drift(scan.days[number], arrivals, names, phases=phases, randomised=shares is not None)
        checks.append(drift)
    if study.by and shares is not None:
        checks.append(check_balance(scan.segments(number), names))
    priors = tuple(prior_by_arm(metric.prior, arms) for metric in study.metrics)
    return _Test(number, order, checks, priors, control is not None, shares)


def _weighed(checks: Sequence[Check], *, weighty: set[str]) -> list[Check]:
    """A fault in any other metric only warns. What several metrics share is told once."""
    checks = [each if each.metric in (None, *weighty) else replace(each, status="warn") for each in checks]
    failed = {each.message for each in checks if each.status == "fail"}
    told = {each.message: each for each in checks if each.status == "fail" or each.message not in failed}
    return [*told.values()]


def _case(
    tally: Tally,
    tests: Sequence[_Test],
    names: list[tuple[str, ...]],
    study: Study,
    terms: StudyTerms,
) -> Case:
    metrics = study.metrics
    first, deciding = tests[0], terms.deciding(metrics)
    by_phase = first.shares is not None and first.shares.ndim > 1
    return Case(
        tuple(
            _measurement(metric, tally, prior, terms, decides=metric is deciding)
            for metric, prior in zip(metrics, first.priors, strict=True)
        ),
        names,
        terms.rule or Rule(),
        first.shares,
        deciding=metrics.index(deciding),
        has_control=first.has_control,
        checks=[test.checks for test in tests],
        units=tally.units if by_phase else tally.units.sum(axis=-2),
        days=len(tally.days[0]) if study.rows.time else None,
        ended=terms.ended,
    )


def _measurement(
    metric: Metric, tally: Tally, prior: Prior, terms: StudyTerms, *, decides: bool
) -> Measurement:
    own = tally.metrics[metric.name]
    unadjusted = own.steps[0].before if own.steps else None
    comparison = comparison_of(
        own.totals, prior=prior, level=terms.level, lower_is_better=metric.lower_is_better
    )
    try:
        _ = comparison.posterior  # a prior of the wrong family is refused now, not on first use
        return Measurement(
            comparison,
            _stakes(metric, terms.stakes, decides=decides),
            name=metric.name,
            margin=metric.margin,
            unadjusted=unadjusted,
            before={step.name: step.before for step in own.steps},
            without_extremes=own.without_extremes,
            timeline=own.timeline and own.timeline.totals,
            timeline_units=own.timeline and own.timeline.units,
            enrolled=own.enrolled,
            segments=[Segments(by, tally.segments[by], each.totals) for by, each in own.segments.items()],
            summed=metric.sides[0].is_summed and not (unadjusted or own.totals).is_rate,
        )
    except InputError as error:
        recast = f" is analysed as {own.totals.kind} here, and" if own.totals.kind != metric.kind else ":"
        raise InputError(f"metric {quoted(metric.name)}{recast} ", error.message, field=error.field) from None


def _stakes(metric: Metric, stakes: Stakes | None, *, decides: bool) -> Stakes | None:
    """The stakes' own value is that of the metric that decides. Others are priced only if they can be."""
    if stakes is None or (decides and (stakes.value or metric.value is None)):
        return stakes
    return replace(stakes, value=metric.value) if metric.value or KINDS[metric.kind].is_money else None
