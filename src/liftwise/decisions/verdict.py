"""The verdict as arrays: what to do about each test, and where each arm stands."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from liftwise.core.lazy import lazy
from liftwise.core.wording import At, quoted
from liftwise.decisions.case import Case
from liftwise.decisions.ending import Contest, is_arm
from liftwise.decisions.fading import Fading, fading
from liftwise.decisions.guardrails import Guardrail, inspect
from liftwise.decisions.sequential import Bounds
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
    at_end: Bools
    failed: Bools

    @lazy
    def choice(self) -> Ints:
        """The arm to go with; -1 where there is none."""
        return np.where((self.ready & is_arm(self.leader, self.ready)).any(axis=-1), self.leader, -1)

    @lazy
    def leader(self) -> Ints:
        return np.where(self.failed, -1, self.standings.leader)

    @lazy
    def ready(self) -> Bools:
        """Acceptable arms, less those that must wait for a guardrail to clear them."""
        return self.standings.acceptable & (self.at_end[..., None] | ~self.unclear)

    @lazy
    def action(self) -> Words:
        keep = (self.choice == self.case.comparison.control) & self.case.has_control
        return np.asarray(ACTIONS[np.where(self.failed, 4, np.where(self.choice < 0, self.at_end, 2 + keep))])

    @lazy
    def status(self) -> Words:
        standings = self.standings
        rank = np.where(standings.acceptable, 2 + standings.winner, self._beaten | self.harmful)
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
        radius = self._bounds.radius(control)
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
        timeline = self.case.metric.timeline
        if timeline is None:
            return Fading.none(self.case.totals.shape)
        return fading(self.case.metric, np.full(self.case.shape, timeline.shape[0] - 1))

    @lazy
    def guardrails(self) -> list[Guardrail]:
        return [inspect(metric, self.case.rule, self.at_end) for metric in self.case.guardrails]

    @lazy
    def harmful(self) -> Bools:
        """Arms that a guardrail rules out. The others are judged among themselves."""
        return sum((each.harmful for each in self.guardrails), np.zeros(self.case.totals.shape, dtype=bool))

    @lazy
    def unclear(self) -> Bools:
        return sum((each.unclear for each in self.guardrails), np.zeros(self.case.totals.shape, dtype=bool))

    @lazy
    def contest(self) -> Contest:
        entrants = self.at_end[..., None] & self.enough & ~self.harmful
        if self.case.has_control:  # nothing replaces a control that it was not set against
            entrants &= self.enough[..., self.case.comparison.control, None]
        return Contest(self.case.comparison, entrants)

    @lazy
    def standings(self) -> Standings:
        if self.at_end.all():
            standings = self._standings_at_end()
        elif self.at_end.any():
            standings = _select(self.at_end, self._standings_at_end(), self._standings_so_far())
        else:
            standings = self._standings_so_far()
        if not self.guardrails:
            return standings
        # Once every variant is ruled out, there is nothing left to learn.
        alone = np.asarray((~self.harmful).sum(axis=-1) == 1)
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
        most = np.where(self.harmful, np.nan, self.behind_at_most)
        winner = most < 0
        acceptable = winner if self.case.tolerance is None else most < self.case.tolerance
        eligible = np.where(acceptable.any(axis=-1, keepdims=True), acceptable, ~np.isnan(most))
        return Standings(self._best(np.where(eligible, self._bounds.observed, np.nan)), winner, acceptable)

    def _standings_at_end(self) -> Standings:
        contest, rule = self.contest, self.case.rule
        leader = self._best(contest.mean)  # the best mean has the least expected loss
        winner = contest.prob_best >= rule.threshold
        if self.case.tolerance is not None:
            acceptable = contest.expected_loss < self.case.tolerance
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
            beaten |= ~self.at_end[..., None] & self._bounded & (self._loss[0] > 0)
        if self.at_end.any():
            entrants, leader = self.contest.entrants, self.standings.leader
            won = self.standings.winner.any(axis=-1, keepdims=True)
            beaten |= (entrants & won) | self.contest.beaten_by(leader, entrants & ~won, self._pair_threshold)
        return beaten

    @lazy
    def _bounds(self) -> Bounds:
        return Bounds(self.case.totals, self.case.rule)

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
