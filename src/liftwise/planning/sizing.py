"""How large a test must be, or what a test of a given size can do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr

from liftwise.core.errors import InputError
from liftwise.core.formats import count, level, number, percent, probability
from liftwise.core.validation import require
from liftwise.decisions.rule import Rule
from liftwise.decisions.timing import WEEK
from liftwise.inference.arrays import Floats
from liftwise.inference.totals import MAX_UNITS
from liftwise.metrics.kind import LARGEST, SMALLEST
from liftwise.planning.power import Crossing, DeadHeat, Ending, expected_max, gate
from liftwise.planning.scenario import Scenario

DEFAULT_POWER = 0.8
SURE = np.array(0.99)  # of having enough data, where a plan promises a verdict and not a chance of one
CURVE = np.arange(1, 41) / 20  # sizes to draw, as multiples of the plan's


@dataclass(frozen=True, kw_only=True)
class Sizing:
    """A plan's figures. Those that its goal has no use for are None."""

    goal: Literal["power", "assurance", "tolerance", "profit"]
    solved_for: Literal["units", "lift", "power", "loss"]
    rule: Rule  # the one to judge the test by
    units_per_arm: int  # with unequal arms, their mean
    short_of_data: bool  # the rule's minimum of data, and not the noise, is what limits the test
    curve: tuple[tuple[int, float], ...]  # the goal's figure at other sizes
    lift: float | None = None
    lift_sd: float | None = None
    power: float | None = None  # of shipping the variant at any look; by tolerance, of an early verdict
    power_at_horizon: float | None = None  # the same, where there is a horizon
    average_units_per_arm: float | None = None  # allowing for early stops
    average_units_if_equal: float | None = None
    loss: float | None = None  # the expected loss at the end of a dead heat
    population: float | None = None
    expected_total: float | None = None  # of the metric over the population
    expected_gain: float | None = None  # over choosing an arm without a test
    regret: float | None = None  # against knowing the best arm from the start
    chance_wrong: float | None = None  # of rolling out the worse of two arms


def for_lift(
    scenario: Scenario, given: float | str | None, lift_sd: float | None, power: float | None
) -> Sizing:
    """Of the lift, the size and the power, find the one that is not given."""
    lift = scenario.checked_lift(given, lift_sd)
    units, spread = scenario.units, lift_sd or 0.0
    solved_for: Literal["units", "lift", "power"] = "units" if units is None else "power"
    if lift is None:
        assert units is not None
        solved_for, lift = "lift", _least_lift(scenario, units, power or DEFAULT_POWER)
    elif units is not None and power is not None:
        raise InputError("the lift, the size and the power are all given. Leave out the one to work out.")
    _require_detectable(scenario, lift, spread)
    model = _model(scenario, lift, spread)
    if units is None:
        power = power or DEFAULT_POWER
        if spread and power >= (most := ndtr(abs(lift) / spread)):
            raise InputError(
                f"no sample reaches an assurance of {level(power)}: with that lift_sd, the variant is only "
                f"{probability(most)} likely to be better at all. Ask for less power, or lower lift_sd.",
                field="power",
            )
        units = _in_weeks(scenario, _least_units(model.power, power, "Plan for a larger lift or less power."))
    sizing = Sizing(
        goal="assurance" if spread else "power",
        solved_for=solved_for,
        rule=_rule_for(scenario, units),
        units_per_arm=units,
        short_of_data=bool(units < model.opens[-1]),
        curve=_trace(model.power, units),
        lift=lift,
        lift_sd=lift_sd,
        power=model.power(units),
    )
    if isinstance(model, Ending):
        return sizing
    equal = Crossing(scenario, 0.0, 0.0) if scenario.tolerance is None else DeadHeat(scenario)
    return replace(
        sizing,
        power_at_horizon=sizing.power,
        average_units_per_arm=model.average_units(units),
        average_units_if_equal=equal.average_units(units),
    )


def for_tolerance(scenario: Scenario, power: float | None) -> Sizing:
    """Even between equal arms, some arm's loss should be shown to be within the tolerance.

    At the end that is certain from n = (E[max of the arms' errors at one unit] / tolerance)² on, which for
    two equal arms is σ²/(π·tolerance²). Before the end it takes luck, so there it has a power.
    """
    units, tolerance = scenario.units, scenario.tolerance
    assert tolerance is not None
    if power is not None and (scenario.rule.final or units is not None):
        raise InputError("power plays no part in this plan by tolerance. Leave it out, or give a lift.")
    unit_loss, cure = float(expected_max(scenario.standard_errors)), "Allow a larger tolerance."
    race = None if scenario.rule.final else DeadHeat(scenario)
    enough = float(gate(scenario, 0.0, SURE, at_end=race is None))

    def loss(units: float) -> float:
        return unit_loss / math.sqrt(units)

    if units is None:
        if race:
            units = _in_weeks(scenario, _least_units(race.power, power or DEFAULT_POWER, cure))
        else:
            units = _least_units(lambda units: min(tolerance / loss(units), units / enough), 1, cure)
    return Sizing(
        goal="tolerance",
        solved_for="units" if scenario.units is None else "power" if race else "loss",
        rule=_rule_for(scenario, units),
        units_per_arm=units,
        short_of_data=units - 1 < enough,
        curve=_trace(race.power if race else loss, units),
        power=race.power(units) if race else None,
        average_units_per_arm=race.average_units(units) if race else None,
        loss=loss(units),
    )


def for_profit(scenario: Scenario, population: float, prior_sd: float) -> Sizing:
    """Feit and Berman's Test & Roll: test on some of the population, and give the rest the best-looking arm.

    Arms' true means have sd τ. After n units an arm's posterior mean has moved by Normal(0, s²), with
    s = τ²/√(τ² + σ²/n), and each unit left gains the expected largest of those moves. For k equal arms
    the optimum is n = √(Nq/2k + (3q/4)²) − 3q/4, with q = σ²/τ².
    """
    baseline, arms, errors = scenario.baseline, scenario.arms, scenario.standard_errors
    require("population", population, 0, MAX_UNITS, "Give the units that test and rollout will reach in all.")
    widest = math.sqrt(baseline.mean * (1 - baseline.mean)) if scenario.kind.is_rate else LARGEST
    cure = f"Give how far an arm's true value may be from the baseline: above 0 and below {number(widest)}."
    require("prior_sd", prior_sd, SMALLEST, widest, cure)
    enough = math.ceil(gate(scenario, 0.0, SURE, at_end=True))
    if population <= arms * enough:
        raise InputError(
            f"a population of {count(population)} is too small: naming the best arm takes at least "
            f"{count(arms * enough)} units. Count everyone the choice will reach, or choose without a test.",
            field="population",
        )
    scale = baseline.denominator or 1.0  # revenue per order applies to orders, not to visitors

    def gain(units: Floats) -> Floats:
        moves = prior_sd**2 / np.sqrt(prior_sd**2 + errors**2 / units[..., None])
        return np.asarray(scale * (population - arms * units) * expected_max(moves))

    units = _peak(gain, enough, population // arms)
    sizes = np.array([size for size in _sizes(units) if arms * size < population])
    best = float(gain(np.array(float(units))))
    # The true and the observed difference of two arms differ in sign with chance arctan(noise/signal)/π.
    noise_to_signal = math.hypot(*errors) / math.sqrt(2 * units) / prior_sd
    return Sizing(
        goal="profit",
        solved_for="units",
        rule=replace(scenario.rule, final=True),
        units_per_arm=units,
        short_of_data=units == enough,
        curve=tuple(zip(sizes.tolist(), gain(sizes).tolist(), strict=True)),
        population=float(population),
        expected_total=scale * population * baseline.mean + baseline.sign * best,
        expected_gain=best,
        regret=scale * population * float(expected_max(np.full(arms, prior_sd))) - best,
        chance_wrong=math.atan(noise_to_signal) / math.pi if arms == 2 else None,
    )


def _model(scenario: Scenario, lift: float, lift_sd: float) -> Ending | Crossing:
    return (Ending if scenario.rule.final else Crossing)(scenario, lift, lift_sd)


def _rule_for(scenario: Scenario, units: int) -> Rule:
    rule, days = scenario.rule, scenario.design.days
    if rule.final or rule.days:
        return rule
    # Whoever has only a few days means the verdict to come on the last of them.
    return replace(rule, horizon=units, min_days=min(rule.min_days, math.ceil(days or rule.min_days)))


def _in_weeks(scenario: Scenario, units: int) -> int:
    """The units an arm that whole weeks bring, where the traffic is known and the test is checked daily."""
    days = scenario.days_to_enter(units)
    if days is None or scenario.daily_units is None or scenario.rule.final:
        return units
    days = WEEK * math.ceil(max(days * (1 - 1e-12), scenario.rule.min_days - scenario.window) / WEEK)
    return int(np.clip(days * scenario.daily_units // scenario.arms, units, MAX_UNITS - 1))


def _require_detectable(scenario: Scenario, lift: float, lift_sd: float) -> None:
    baseline, shown = scenario.baseline, percent(lift, signed=True)
    if abs(lift) < 1e-12:
        raise InputError(
            f"lift is {lift:g}, which no sample can detect. Give the least that would matter.", field="lift"
        )
    if baseline.sign * lift < 0:
        better = "lower" if baseline.lower_is_better else "higher"
        cure = "" if baseline.lower_is_better else ", or say that lower is better"
        raise InputError(
            f"a lift of {shown} is a harm where {better} is better. Give {-lift:g}{cure}.", field="lift"
        )
    if scenario.tolerance is None or scenario.rule.final:
        return
    # In both cases the control may well be accepted before the variant is.
    if lift_sd:
        raise InputError("a sequential plan takes lift_sd or a tolerance, not both. Leave one out.")
    if abs(lift * baseline.mean) < scenario.tolerance:
        raise InputError(
            f"a lift of {shown} is within the tolerance, so the rule may rightly keep the control. "
            "Lower the tolerance, or plan by the tolerance alone."
        )


def _least_units(figure: Callable[[float], float], target: float, cure: str) -> int:
    """The fewest whole units an arm at which a rising `figure` reaches `target`."""
    low, high = 0, int(MAX_UNITS) - 1
    if figure(high) < target:
        raise InputError(f"no test of up to {count(MAX_UNITS)} units an arm reaches that target. {cure}")
    while high - low > 1:
        middle = max(math.isqrt(low * high), low + 1)
        low, high = (low, middle) if figure(middle) >= target else (middle, high)
    return high


def _least_lift(scenario: Scenario, units: int, power: float) -> float:
    """The smallest improvement that `units` an arm detect with `power`."""
    baseline = scenario.baseline
    most = 0.999 * abs(baseline.population.lift_range[baseline.sign > 0])

    def detected(size: float) -> bool:
        return _model(scenario, baseline.sign * size, 0.0).power(units) >= power

    # Climb from one standard error: near a rate of 0 or 1 a larger lift can be harder to detect.
    low, high = 0.0, min(scenario.standard_errors.max() / math.sqrt(units) / abs(baseline.mean), most)
    while not detected(high):
        if high == most:
            raise InputError(
                f"{count(units)} units an arm cannot detect any lift with {level(power)} power. "
                "Plan for more days or units."
            )
        low, high = high, min(2 * high, most)
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (low, middle) if detected(middle) else (middle, high)
    return float(baseline.sign * high)


def _peak(figure: Callable[[Floats], Floats], low: float, high: float) -> int:
    """The whole number at which `figure`, which rises and then falls, is highest."""
    while True:
        sizes = np.unique(np.rint(np.geomspace(low, high, 17)))
        best = int(figure(sizes).argmax())
        if high - low < 4:
            return int(sizes[best])
        low, high = sizes[max(best - 1, 0)], sizes[min(best + 1, len(sizes) - 1)]


def _sizes(units: int) -> list[int]:
    return sorted({math.ceil(units * multiple) for multiple in CURVE})


def _trace(figure: Callable[[float], float], units: int) -> tuple[tuple[int, float], ...]:
    return tuple((size, figure(size)) for size in _sizes(units))
