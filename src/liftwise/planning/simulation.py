"""How a rule fares over many simulated experiments, judged by the code that judges real ones."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.core.options import option
from liftwise.core.validation import require_whole
from liftwise.decisions.case import Case
from liftwise.decisions.stage import Stage
from liftwise.decisions.verdict import Decision
from liftwise.inference.arrays import Bools, Floats, Ints, divide
from liftwise.inference.comparison import Comparison
from liftwise.inference.priors import LiftPrior, Prior
from liftwise.inference.totals import Totals
from liftwise.planning.scenario import Scenario

MAX_RUNS = 1_000_000
MAX_LOOKS = 1_000
MAX_WORK = 200_000_000  # runs × looks × arms
BLOCK = 400_000  # this much of that work is in memory at once
JOINT_COST = 100  # a prior on lift makes a look about this many times slower
LOOKS_AT_ONCE = 5  # runs that have stopped are dropped this often
NEAR = 0.75  # of the lead that would decide between Normal posteriors: room for those that are skewed

Calls = tuple[Ints, Bools, Bools]  # each test's choice and `winner`, as in `Stops`, and whether it ends here


@dataclass(frozen=True, kw_only=True)
class Runs:
    """How many experiments to simulate, and how often to look at each."""

    count: int = option("Runs", "How many tests to simulate.", grammar.quantity, 10_000)
    looks: int | None = option(
        "Looks",
        "How often each is looked at: once a day where days are given, else 100 times.",
        grammar.quantity,
    )
    seed: int = option("Seed", "The same seed gives the same tests.", grammar.whole, 0)

    def __post_init__(self) -> None:
        require_whole("the number of runs", self.count, 1, MAX_RUNS)
        require_whole("seed", self.seed, 0, 2**63 - 1)
        if self.looks is not None:
            require_whole("looks", self.looks, 1, MAX_LOOKS)


@dataclass(frozen=True, kw_only=True)
class Performance:
    """What one way of deciding achieved. Figures that need a lift, stakes or daily units are NaN without."""

    false_winners: float  # the share of tests between equal arms in which one was called better
    average_units_if_equal: float
    average_days_if_equal: float
    power: float  # the share of tests with the lift that shipped the variant
    early_power: float  # ... and did so before the last look
    wrong: float  # the share that chose an arm worse than the best by more than the tolerance
    undecided: float
    average_units: float
    average_days: float
    realised_loss: float  # what the arm in use gives up on average; the control stays where none is chosen
    realised_cost: float  # the same in money a year


class Stops(NamedTuple):
    """How each run ended."""

    choice: Ints  # -1 where no look chose an arm
    look: Ints
    winner: Bools  # the choice was called better than another arm, and not merely acceptable


@dataclass(frozen=True, eq=False)
class Simulator:
    """Runs a scenario to `units` an arm, under its own rule and under naive peeking."""

    scenario: Scenario
    units: int
    runs: Runs
    _: KW_ONLY
    lift: float | None = None
    lift_sd: float | None = None
    prior: Prior = None

    def __post_init__(self) -> None:
        if (work := self.runs.count * self.looks * self.scenario.arms) > (limit := MAX_WORK // self._cost):
            why = " with a prior on lift" if self._cost > 1 else ""
            raise InputError(
                f"runs × looks × arms is {work:,}, and the limit{why} is {limit:,}. "
                "Ask for fewer runs or looks."
            )

    @property
    def _cost(self) -> int:
        return JOINT_COST if isinstance(self.prior, LiftPrior) else 1

    @property
    def looks(self) -> int:
        days = self.scenario.given_days
        return min(
            self.runs.looks or (100 if days is None else math.ceil(days - self.scenario.window)),
            MAX_LOOKS,
            self.units,
        )

    def run(self, progress: Callable[[float], None]) -> tuple[Performance, Performance]:
        """The rule's performance and naive peeking's, on the very same experiments."""
        rng, count = np.random.default_rng(self.runs.seed), self.runs.count
        lifts = np.zeros(count)
        if self.lift is not None:
            low, high = self.scenario.population.lift_range
            drawn = rng.normal(self.lift, self.lift_sd or 0, count).clip(low + 1e-9, high - 1e-9)
            lifts = np.concatenate([lifts, drawn])
        size = max(BLOCK // (self.looks * self.scenario.arms * self._cost), 1)
        arrived = np.rint(np.linspace(0, self.units * self.scenario.arms, self.looks + 1)[1:])
        first_look = self.looks - 1 if self.scenario.rule.final else 0
        own, naive = [], []
        for start in range(0, len(lifts), size):
            means = self.scenario.means(lifts[start : start + size])
            units = draw_units(self.scenario.design.shares, arrived, len(means), rng)
            totals = self.scenario.population.draw(means, units, rng)
            own.append(self._stops(totals, self._by_the_rule, first_look))
            naive.append(self._stops(totals, self._naively))
            progress(min((start + size) / len(lifts), 1))
        return self._score(own, lifts), self._score(naive, lifts)

    def _by_the_rule(self, totals: Totals, looks: Ints) -> Calls:
        rule, case = self.scenario.rule, self.scenario.case(totals, self.prior)
        share = np.broadcast_to((looks[:, None] + 1) / self.looks, case.shape)
        last = share == 1
        stage = Stage.of_plan(rule, {"": share}, share) if rule.planned else Stage(last & rule.final, last)
        if days := self.scenario.days_to_enter(self.units):  # a day counts from its first moment
            stage = replace(
                stage, too_soon=(share * days + self.scenario.window <= rule.min_days - 1 + 1e-9) & ~last
            )
        return _calls(case, stage)

    def _naively(self, totals: Totals, looks: Ints) -> Calls:
        case = self.scenario.case(totals, self.prior)
        choice, winner = np.full(case.shape, -1), np.full(case.shape, False)
        if (near := near_a_verdict(case)).any():
            nearby = replace(
                case, metrics=(case.metric.on(totals[near]),), rule=replace(case.rule, final=True)
            )
            at_end = np.full(near.sum(), True)
            choice[near], winner[near], _ = _calls(nearby, Stage(at_end, at_end))
        return choice, winner, choice >= 0

    def _stops(self, totals: Totals, judge: Callable[[Totals, Ints], Calls], first_look: int = 0) -> Stops:
        """Each run's first verdict."""
        running = np.arange(totals.shape[1])
        stops = Stops(np.full(running.shape, -1), np.full(running.shape, self.looks - 1), running < 0)
        for start in range(first_look, self.looks, LOOKS_AT_ONCE):
            looks = np.arange(start, min(start + LOOKS_AT_ONCE, self.looks))
            choice, winner, ends = judge(totals[looks[:, None], running], looks)
            (stopped,) = np.nonzero(ends.any(axis=0))
            first, runs = ends[:, stopped].argmax(axis=0), running[stopped]
            stops.choice[runs], stops.winner[runs] = choice[first, stopped], winner[first, stopped]
            stops.look[runs] = looks[first]
            running = np.delete(running, stopped)
            if not running.size:
                break
        return stops

    def _score(self, blocks: list[Stops], lifts: Floats) -> Performance:
        """The first `runs.count` runs had equal arms. Any others had the lift."""
        scenario, sign, lift = self.scenario, self.scenario.baseline.sign, self.lift
        choice, look, winner = map(np.concatenate, zip(*blocks, strict=True))
        units = (look + 1) / self.looks * self.units
        days_a_unit = scenario.days_to_enter(1) or math.nan
        gain = sign * abs(scenario.baseline.mean) * lifts
        shipped = choice == scenario.variant
        loss = np.maximum(np.where(shipped, -gain, gain), 0)
        improves = 1 if lift is not None and sign * lift > 0 else math.nan

        def if_equal(values: Floats | Bools) -> float:
            return float(values[: self.runs.count].mean())

        def with_lift(values: Floats | Bools) -> float:
            return math.nan if lift is None else float(values[self.runs.count :].mean())

        return Performance(
            false_winners=if_equal(winner),
            average_units_if_equal=if_equal(units),
            average_days_if_equal=if_equal(units) * days_a_unit + scenario.window,
            power=with_lift(shipped) * improves,
            early_power=with_lift(shipped & (look < self.looks - 1)) * improves,
            wrong=with_lift((choice >= 0) & (loss > (scenario.tolerance or 0))),
            undecided=with_lift(choice < 0),
            average_units=with_lift(units),
            average_days=with_lift(units) * days_a_unit + scenario.window,
            realised_loss=with_lift(loss),
            realised_cost=with_lift(loss) * scenario.yearly_value,
        )


def draw_units(shares: Floats, totals: Floats, runs: int, rng: np.random.Generator) -> Floats:
    """Each arm's units so far, (looks, runs, arms), when the looks' `totals` are assigned at random."""
    arrivals = np.diff(totals, prepend=0).astype(np.int64)[:, None]
    return rng.multinomial(arrivals, shares, size=(len(totals), runs)).cumsum(axis=0, dtype=float)


def _calls(case: Case, stage: Stage) -> Calls:
    decision = Decision(case, stage, case.failed)
    chosen = decision.choice >= 0
    won = decision.standings.winner.any(axis=-1) | (case.tolerance is None)
    return decision.choice, chosen & won, chosen | decision.futile


def near_a_verdict(case: Case) -> Bools:
    """Tests that the rule for the end might decide. Sparing it the rest saves most of a simulation's time.

    Without a tolerance, the leader must be clear of all its rivals or clear of the control. A prior may
    skew the arms or tie them together, so with one nothing is spared, unless it only shrinks a single lift.
    """
    prior = case.comparison.prior
    only_shrinks = isinstance(prior, LiftPrior) and not prior.centre and case.width == 2
    if case.tolerance is not None or not (prior is None or only_shrinks):
        return np.full(case.shape, True)
    flat = Comparison(case.totals)
    mean, sd = flat.mean, flat.sd
    settled = case.metric.has_enough(False)
    if case.metric.kind.population.skewed:  # close to Normal in logs, unless it is very wide
        mean, sd = np.log(mean), sd / mean
        settled &= sd < 0.25
    score = case.metric.sign * mean
    leader = score.argmax(axis=-1, keepdims=True)
    lead = np.take_along_axis(score, leader, axis=-1) - score
    z = divide(lead, np.hypot(np.take_along_axis(sd, leader, axis=-1), sd))
    over_control = z[..., 0].copy()
    np.put_along_axis(z, leader, np.inf, axis=-1)
    alpha, rivals = case.rule.alpha, case.width - 1
    far = (z.min(axis=-1) < -NEAR * ndtri(alpha)) & (over_control < -NEAR * ndtri(alpha / rivals))
    return np.asarray(~(far & settled.all(axis=-1)))
