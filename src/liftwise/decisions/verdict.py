"""The verdict as arrays: what to do about each test, and where each arm stands."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from liftwise.core.lazy import lazy
from liftwise.core.wording import At, quoted
from liftwise.decisions.boundary import EARLIEST, raised
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.ending import Contest, is_arm
from liftwise.decisions.fading import Fading, fading
from liftwise.decisions.guardrails import Guardrail, inspect, shown_worse
from liftwise.decisions.sequential import Bounds
from liftwise.decisions.stage import Stage
from liftwise.inference.arrays import Bools, Floats, Ints
from liftwise.inference.joint_comparison import recompare
from liftwise.inference.priors import Prior
from liftwise.inference.totals import Totals

Words = NDArray[np.str_]

# Chosen by arithmetic on their positions, which is several times quicker than on text.
ACTIONS = np.array(["continue", "inconclusive", "ship", "keep_control", "invalid"])
STATUSES = np.array(["undecided", "loser", "acceptable", "winner"])


@dataclass(frozen=True, eq=False)
class Standings:
    """What a rule makes of the arms."""

    leader: Ints  # the arm that would be chosen; -1 where the data are too thin to name one
    winner: Bools
    acceptable: Bools  # winners included


@dataclass(frozen=True, eq=False)
class Decision:
    """The rule applied to a batch. Everything is computed on first use."""

    case: Case
    stage: Stage
    failed: Bools

    @property
    def at_end(self) -> Bools:
        return self.stage.at_end

    @lazy
    def choice(self) -> Ints:
        """The arm to go with; -1 where there is none."""
        return np.where((self.ready & is_arm(self.leader, self.ready)).any(axis=-1), self.leader, -1)

    @lazy
    def leader(self) -> Ints:
        return np.where(self.failed, -1, self.standings.leader)

    @lazy
    def day(self) -> Ints:
        """The day of the test that is judged, from 1. Only rows with times have one."""
        assert self.stage.day is not None
        return self.case.metric.day_number(self.stage.day)

    @lazy
    def challenger(self) -> Ints:
        """The leader or, if that is the control, the arm that comes nearest."""
        control = self.case.comparison.control
        if not (self.leader == control).any():
            return self.leader
        score = np.where(self.enough & ~self.harmful, self.case.metric.sign * self._bounds.observed, -np.inf)
        score[..., control] = -np.inf
        return np.where(self.leader == control, score.argmax(axis=-1), self.leader)

    @lazy
    def ready(self) -> Bools:
        """Acceptable arms, less those that wait for the least days, a guardrail or revenue, or have faded."""
        stage, ready = self.stage, self.standings.acceptable
        if self.guardrails:
            ready = ready & (stage.over[..., None] | ~self.unclear)
        for _, doubted in self.doubted_revenue if len(self.case.metrics) > 1 else ():
            ready = ready & (stage.over[..., None] | ~doubted)
        if stage.today is not None:
            ready = ready & ~self.withheld
        if stage.too_soon.any():
            harm = ~self._variants & (self.standings.winner | self._alone[..., None])
            ready = ready & (harm | ~stage.too_soon[..., None])
        return ready

    @lazy
    def action(self) -> Words:
        keep = (self.choice == self.case.comparison.control) & self.case.has_control
        stops = self.stage.over | self.futile if self.case.rule.planned else self.stage.over
        return np.asarray(ACTIONS[np.where(self.failed, 4, np.where(self.choice < 0, stops, 2 + keep))])

    @lazy
    def futile(self) -> Bools:
        """Planned tests that stop early, since even the lift that they were sized for would hardly ship."""
        case, stage = self.case, self.stage
        if not case.rule.planned or case.tolerance is not None:
            return np.zeros(case.shape, dtype=bool)
        floor = case.rule.boundary.futility(self._level, self._share)
        if case.has_control:
            lead, error = self._lead
            short = lead < floor * error
        else:
            short = self._bounds.loss(case.metric.sign, ~self.harmful, floor)[1] > 0
        judged = ~np.isnan(self.behind_at_most) & (self._share >= EARLIEST)
        hopeless = ((short & judged) | self.harmful | ~self._variants).all(axis=-1)
        return np.asarray(hopeless & ~stage.too_soon & ~stage.over)

    @lazy
    def needed(self) -> Floats:
        """The relative lift that would ship each arm now. NaN unless the control is above zero."""
        base = self._bounds.observed[..., self.case.comparison.control, None]
        return self.case.metric.sign * self._bar / np.where(base > 0, base, np.nan)

    @lazy
    def _bar(self) -> Floats:
        """The same as a lead, in the metric's units."""
        rule = self.case.rule
        width = rule.boundary.width(self._level, self._share) if rule.planned else self._bounds.width
        return width * self._lead[1]

    @lazy
    def status(self) -> Words:
        standings = self.standings
        rank = np.where(standings.acceptable, 2 + standings.winner, self._beaten | self.harmful)
        if self.stage.today is not None:  # a lead that has faded makes neither a winner nor a loser
            faded = standings.acceptable & self.withheld
            only = (faded == standings.acceptable).all(axis=-1) & faded.any(axis=-1)
            rank = rank * ~(faded | (only[..., None] & ~self._variants))
        return np.asarray(STATUSES[rank * ~self.failed[..., None]])

    @lazy
    def behind_at_most(self) -> Floats:
        """How far each arm can be behind its best rival, at every look at once. Below 0 it is ahead."""
        (least, most), bounded = self._loss, self._bounded
        if self.case.metric.measured.successes is None and not self._bounds.varied.all():
            # Zeros beside one small value look precise. Only a clear gap can be trusted on such data.
            settled = (self._bounds.varied | (least > 0) | self.harmful).all(axis=-1, keepdims=True)
            bounded = bounded & (settled | (most < 0).any(axis=-1, keepdims=True))
        return np.where(bounded, most, np.nan)

    @lazy
    def loss_bound(self) -> Floats:
        return np.maximum(self.behind_at_most, 0)

    @lazy
    def safe_interval(self) -> tuple[Floats, Floats]:
        """The always-valid interval of each arm's difference from the control."""
        case, control = self.case, self.case.comparison.control
        enough = self._enough_to_peek
        shown = enough & enough[..., control, None] & (np.arange(case.width) != control)
        diff = np.where(shown, self._bounds.observed - self._bounds.observed[..., control, None], np.nan)
        radius = self._bounds.width * self._lead[1]
        return diff - radius, diff + radius

    @lazy
    def enough(self) -> Bools:
        """Which arms have the data that their test's rule needs."""
        if not self.at_end.any():
            return self._enough_to_peek
        return self.case.metric.has_enough(self.at_end)

    @lazy
    def fading(self) -> Fading:
        """The later part's lift, where it clearly differs from the earlier, on all the data."""
        if self.stage.today is None:
            return Fading.none(self.case.totals.shape)
        return fading(self.case.metric, self.stage.today)

    @lazy
    def withheld(self) -> Bools:
        """Arms whose lift has faded so far that the later part shows no gain."""
        later, z = self.fading, -ndtri(self.case.rule.alpha / 2)
        return np.asarray(later.faded & (self.case.metric.sign * later.lift < z * later.error))

    @lazy
    def refuted(self) -> Bools:
        """Arms that these data would take an earlier verdict away from."""
        return self.harmful | self.withheld | (self._bounded & (self._loss[0] > 0))

    @lazy
    def guardrails(self) -> list[Guardrail]:
        return [inspect(metric, self.case.rule, self.stage) for metric in self.case.guardrails]

    @lazy
    def lost_revenue(self) -> list[tuple[Measurement, Bools]]:
        """Revenue needs no margin: an arm that is shown to lower it is ruled out."""
        return self._shown_worse(money=True)

    @lazy
    def doubted_revenue(self) -> list[tuple[Measurement, Bools]]:
        """An arm whose revenue only looks worse waits, for as long as the test runs."""
        rule, stage = self.case.rule, self.stage
        return [(metric, shown_worse(metric, rule, stage, roughly=True)) for metric, _ in self.lost_revenue]

    @lazy
    def side_effects(self) -> list[tuple[Measurement, Bools]]:
        """Any other metric with no margin, and the arms that are shown to be worse on it."""
        return self._shown_worse(money=False)

    @lazy
    def harmful(self) -> Bools:
        """Arms that a guardrail or lost revenue rules out. The others are judged among themselves."""
        harmful = np.zeros(self.case.totals.shape, dtype=bool)
        if len(self.case.metrics) == 1:
            return harmful
        harmful = sum((each.harmful | each.beyond for each in self.guardrails), harmful)
        return sum((arms for _, arms in self.lost_revenue), harmful)

    @lazy
    def unclear(self) -> Bools:
        return sum((each.unclear for each in self.guardrails), np.zeros(self.case.totals.shape, dtype=bool))

    @lazy
    def contest(self) -> Contest:
        entrants = self.at_end[..., None] & self.enough & ~self.harmful
        if self.case.has_control:  # nothing replaces a control that it was not set against
            entrants &= self.enough[..., self.case.comparison.control, None]
        return Contest(self.case.metric.final, entrants)

    @lazy
    def standings(self) -> Standings:
        if self.at_end.all():
            standings = self._standings_at_end()
        elif self.at_end.any():
            standings = _select(self.at_end, self._standings_at_end(), self._standings_so_far())
        else:
            standings = self._standings_so_far()
        if len(self.case.metrics) == 1:
            return standings
        # Once every variant is ruled out, there is nothing left to learn.
        alone = self._alone
        control = np.full(alone.shape, self.case.comparison.control)
        return _select(alone, Standings(control, np.zeros_like(self.harmful), ~self.harmful), standings)

    def supposing(self, totals: Totals, prior: Prior) -> "Decision":
        """The decision at the same stage, had the totals or the prior been different."""
        metric = self.case.metric
        other = replace(
            metric, comparison=recompare(metric.comparison, totals, prior), unadjusted=metric.measured
        )
        return replace(self, case=self.case.decided_by(other))

    def phrase(self, at: At) -> str:
        """One test's verdict, to follow "would be"."""
        action, arm = str(self.action[at]), quoted(self.case.names(at)[self.choice[at]])
        phrases = {"ship": f"to ship {arm}", "keep_control": f"to keep {arm}", "continue": "to keep testing"}
        return phrases.get(action, action)

    def _standings_so_far(self) -> Standings:
        case, most = self.case, np.where(self.harmful, np.nan, self.behind_at_most)
        winner = most < 0
        if case.rule.planned:  # the confidence sequence may keep the control, but adds no chance to ship
            winner = (winner & ~self._variants) | self._planned_winner
        running, observed = ~np.isnan(most), self._bounds.observed
        if case.rule.planned:
            running |= winner | (self._judged & self.stage.over[..., None])
        if case.tolerance is not None:
            acceptable = winner | (most < case.tolerance)
            eligible = np.where(acceptable.any(axis=-1, keepdims=True), acceptable, running)
            return Standings(self._best(np.where(eligible, observed, np.nan)), winner, acceptable)
        leader = self._best(np.where(running, observed, np.nan))
        if case.width == 2 or not case.has_control:
            return Standings(leader, winner, winner)
        # The best-looking arm ships once it has beaten the control, and others may have done so too.
        if not (case.rule.planned or (self._loss[0][..., case.comparison.control] > 0).any()):
            return Standings(leader, winner, winner)
        better = self._better & running & (self._loss[0] <= 0)
        leads = np.take_along_axis(better & ~winner, leader[..., None], axis=-1)
        return Standings(leader, winner, winner | (better & leads))

    @lazy
    def _better(self) -> Bools:
        """Arms shown to beat the control."""
        return self._judged & (self._lead[0] > self._bar)

    @lazy
    def _planned_winner(self) -> Bools:
        """Arms that beat the control by the plan's boundary, and each other variant too."""
        case, boundary = self.case, self.case.rule.boundary
        winner = self._better if case.has_control else self._judged
        if (case.has_control and case.width == 2) or not winner.any():
            return winner
        width = boundary.width(raised(boundary.either_way, self._haste), self._share)
        return winner & (self._bounds.loss(case.metric.sign, self._judged & self._variants, width)[1] < 0)

    @lazy
    def _judged(self) -> Bools:
        """Arms in the running. A plan that is over leaves thin arms out, since it cannot wait for them."""
        if not self.case.rule.planned:
            return self._bounded & ~self.harmful
        enough = self._enough_to_peek & ~self.harmful
        controlled = (enough | self._variants).all(axis=-1, keepdims=True)
        rivalled = controlled & (enough.sum(axis=-1, keepdims=True) > 1)
        return np.asarray(enough & (self._bounded | (self.stage.over[..., None] & rivalled)))

    def _standings_at_end(self) -> Standings:
        contest, rule = self.contest, self.case.rule
        leader = self._best(contest.mean)  # the best mean has the least expected loss
        winner = contest.prob_best >= rule.threshold
        if self.case.tolerance is not None:
            acceptable = contest.expected_loss < self.case.tolerance
            if rule.planned:
                acceptable |= self._planned_winner & is_arm(leader, acceptable)
            return Standings(leader, winner & acceptable, acceptable)
        # With no clear best, the leader may still have beaten the control, and others with it. Beating
        # an arm that is only the baseline for lifts counts for nothing.
        won, control = np.asarray(winner.any(axis=-1)), np.full_like(leader, self.case.comparison.control)
        open_to = contest.entrants & ~won[..., None] & self.case.has_control
        better = contest.beating(control, open_to, self._pair_threshold)
        better &= (better & is_arm(leader, better)).any(axis=-1, keepdims=True)
        better &= ~contest.beaten_by(leader, better, self._pair_threshold)
        return Standings(np.where(won, winner.argmax(axis=-1), leader), winner, winner | better)

    @property
    def _pair_threshold(self) -> float:
        """How sure one arm must be to beat one other, when it was picked from several."""
        return 1 - self.case.rule.alpha / max(self.case.width - 1, 1)

    @lazy
    def _beaten(self) -> Bools:
        """Arms shown to be worse than another."""
        beaten = np.zeros(self.case.totals.shape, dtype=bool)
        if not self.at_end.all():
            so_far = self._bounded & (self._loss[0] > 0)
            if self.case.rule.planned:
                outrun = self.standings.winner.any(axis=-1, keepdims=True) & self._judged
                so_far = outrun | np.where(self._variants, so_far, self._better.any(axis=-1, keepdims=True))
            beaten |= ~self.at_end[..., None] & so_far
        if self.at_end.any():
            entrants, leader = self.contest.entrants, self.standings.leader
            won = self.standings.winner.any(axis=-1, keepdims=True)
            beaten |= (entrants & won) | self.contest.beaten_by(leader, entrants & ~won, self._pair_threshold)
        return beaten

    @lazy
    def _bounds(self) -> Bounds:
        return Bounds(self.case.metric.cautious, self.case.rule, self.case.comparison.control)

    @lazy
    def _lead(self) -> tuple[Floats, Floats]:
        """Each arm's gain over the control, and the standard error of that."""
        observed, control = self._bounds.observed, self.case.comparison.control
        lead = self.case.metric.sign * (observed - observed[..., control, None])
        return lead, np.sqrt(self._bounds.variance(control))

    @lazy
    def _level(self) -> Floats:
        case, boundary = self.case, self.case.rule.boundary
        level = boundary.level(case.totals.units, case.comparison.control)
        return raised(level if case.has_control else boundary.either_way, self._haste)

    @property
    def _haste(self) -> Floats:
        return np.asarray(self.stage.haste)[..., None]

    @property
    def _share(self) -> Floats:
        return np.asarray(self.stage.shares[self.case.metric.name])[..., None]

    @lazy
    def _variants(self) -> Bools:
        """(arms,): all but the control, where there is one."""
        return np.asarray(
            (np.arange(self.case.width) != self.case.comparison.control) | (not self.case.has_control)
        )

    @lazy
    def _alone(self) -> Bools:
        return np.asarray((~self.harmful).sum(axis=-1) == 1)

    def _shown_worse(self, *, money: bool) -> list[tuple[Measurement, Bools]]:
        case = self.case
        others = [each for each in case.metrics if each is not case.metric and each.margin is None]
        return [
            (each, shown_worse(each, case.rule, self.stage))
            for each in others
            if case.has_control and each.kind.is_money == money
        ]

    @lazy
    def _loss(self) -> tuple[Floats, Floats]:
        return self._bounds.loss(self.case.metric.sign, rivals=~self.harmful)

    @lazy
    def _enough_to_peek(self) -> Bools:
        return self.case.metric.has_enough(False)

    @lazy
    def _bounded(self) -> Bools:
        """(..., 1): the bounds hold only once every arm still in the running has enough data."""
        return np.asarray((self._enough_to_peek | self.harmful).all(axis=-1, keepdims=True))

    def _best(self, means: Floats) -> Ints:
        """The arm with the best of `means`, ignoring NaN. A tie goes to the control."""
        score = np.fmax(self.case.metric.sign * means, -np.inf)
        top, control = score.max(axis=-1), self.case.comparison.control
        return np.where(
            top == -np.inf, -1, np.where(score[..., control] == top, control, score.argmax(axis=-1))
        )


def _select(tests: Bools, chosen: Standings, others: Standings) -> Standings:
    arms = tests[..., None]
    return Standings(
        np.where(tests, chosen.leader, others.leader),
        np.where(arms, chosen.winner, others.winner),
        np.where(arms, chosen.acceptable, others.acceptable),
    )
