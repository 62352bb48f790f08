"""What a project's experiments come to. It is made from the store, and runs no query."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from statistics import fmean, median
from typing import Any

from liftwise.api.display import Displayed
from liftwise.api.projects.changes import last_day
from liftwise.api.projects.entries import Entry
from liftwise.core.wording import listed
from liftwise.decisions import earnings
from liftwise.decisions.earnings import LEVEL, Evidence, Outcome
from liftwise.experiments.store import Visit
from liftwise.experiments.versions import stamp
from liftwise.inference.learning import MIN_TESTS
from liftwise.reporting import export, programme
from liftwise.reporting.blocks import Block, Record
from liftwise.reporting.records import primary
from liftwise.results.exports import Destination, save

_MONEY = ("forecast", "forecast_low", "forecast_high", "measured", "losses_avoided")
_FOR_THE_PAGE = ("name", "entries", "changes")


@dataclass(frozen=True, kw_only=True, repr=False)
class Summary(Displayed):
    """Money is a year's, and None where nothing can be priced, or where there are several currencies."""

    tests: int
    decided: int
    shipped: int
    win_rate: float | None  # shipped over decided, among tests that are not invalid
    days_to_verdict: float | None  # the median, among tests that have a verdict
    forecast: float | None  # what the shipped arms should really bring
    forecast_low: float | None
    forecast_high: float | None
    measured: float | None  # the same with their luck left in
    losses_avoided: float | None
    currency: str | None
    level: float = LEVEL
    totals: Sequence[Record]  # that money, for each currency
    decisions: Sequence[Record]
    priors: Sequence[Record]
    unlearned: Sequence[str]  # metrics with too few finished tests for a prior
    tests_to_learn: int = MIN_TESTS
    notes: Sequence[str]
    since: str | None
    refreshed: str | None
    as_of: str | None  # the moment that it was refreshed as of, if one was given
    name: str
    entries: Sequence[Entry]
    changes: Sequence[Record]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _FOR_THE_PAGE}

    def blocks(self) -> list[Block]:
        return programme.summary(self.to_dict())

    def to_json(self, path: Destination = None) -> str:
        return save(export.document(self.to_dict()), path)

    def to_html(self, path: Destination = None) -> str:
        """The project's overview, in one self-contained page."""
        from liftwise.reporting import html

        parts = programme.overview(self.to_dict(), [entry.row() for entry in self.entries], self.changes)
        return save(html.whole_page(html.markup(parts), self.name, "Project overview"), path)


def summarise(name: str, everything: Sequence[Entry], visit: Visit | None, since: datetime | None) -> Summary:
    evidence = {
        entry.file: Evidence.from_dict(entry.result.evidence)
        for entry in everything
        if entry.result and entry.result.evidence
    }
    # Tests from before `since` are not counted, but they still teach.
    finishes = {each.file: finish for each in everything if (finish := _finish(each))}
    learned = earnings.learn({file: each for file, each in evidence.items() if file in finishes})
    entries = [each for each in everything if not since or finishes.get(each.file, since) >= since]
    arms = {each.file: each.decision.ship for each in entries if each.decision}  # None for the control
    decided = sorted((each for each in entries if each.file in arms), key=lambda each: finishes[each.file])
    shipped = [each for each in decided if arms[each.file]]
    done = {each.file: (evidence[each.file], arms[each.file]) for each in decided if each.file in evidence}
    outcomes = earnings.outcomes(done, learned)
    totals = earnings.totals([*outcomes.values()])
    is_nothing = not shipped and all(each.experiment for each in entries)
    money: dict[str, Any] = {key: 0.0 if key != "losses_avoided" and is_nothing else None for key in _MONEY}
    if len(totals) == 1 and (totals[0]["shipped"] or not shipped):
        money = {key: totals[0][key] for key in _MONEY}
    sound = [each for each in decided if _action(each) != "invalid"]
    unaided = {each.test.metric for each in outcomes.values() if not each.test.prior}
    days = [days for each in entries if (days := _days_to_verdict(each))]
    return Summary(
        tests=sum(each.experiment is not None for each in entries),
        decided=len(decided),
        shipped=len(shipped),
        win_rate=fmean(each in shipped for each in sound) if sound else None,
        days_to_verdict=median(days) if days else None,
        **money,
        currency=totals[0]["currency"] if len(totals) == 1 else None,
        totals=totals,
        decisions=[_decision(each, outcomes.get(each.file)) for each in decided],
        priors=[{"metric": name, "tests": each.tests, **vars(each.prior)} for name, each in learned.items()],
        unlearned=sorted(unaided - learned.keys()),
        notes=list(_notes(entries, shipped, outcomes)),
        since=stamp(since) if since else None,
        refreshed=stamp(visit.at) if visit else None,
        as_of=stamp(visit.as_of) if visit and visit.as_of else None,
        name=name,
        entries=entries,
        changes=visit.changes if visit else (),
    )


def _finish(entry: Entry) -> datetime | None:
    """When it was decided or, if it ran to its end and never was, its last day."""
    if entry.experiment is None:
        return None
    definition, result = entry.experiment.definition, entry.result
    if definition.decided_at or not result or entry.is_outdated:
        return definition.decided_at
    if all(kind != "past_end" for kind, _ in result.standing):
        return None
    return definition.study.scope.instant(day) if (day := last_day(result.record)) else result.moment


def _action(entry: Entry) -> str | None:
    return entry.result.record["verdict"]["action"] if entry.result else None


def _days_to_verdict(entry: Entry) -> int | None:
    """From the first day to the first on which the rule gave the verdict that stands."""
    metric = entry.result and primary(entry.result.record)
    action, days = _action(entry), metric.get("timeline", []) if metric else []
    reached = [day["day"] for day in days if day["action"] == action]
    if action not in ("ship", "keep_control") or not reached:
        return None
    return (date.fromisoformat(reached[0]) - date.fromisoformat(days[0]["day"])).days + 1


def _decision(entry: Entry, outcome: Outcome | None) -> Record:
    figures = dict.fromkeys(("metric", "variant", "lift", "forecast_lift", "forecast", "currency"))
    if outcome:
        test, arm = outcome.test, outcome.arm
        figures = {
            "metric": test.metric,
            "variant": arm,
            "lift": test.lift(test.measured(arm)),
            "forecast_lift": test.lift(outcome.mean),
            "forecast": None if test.worth is None else test.worth * outcome.mean,
            "currency": test.currency,
        }
    record = entry.result and entry.result.record
    verdict, metric = record["verdict"] if record else {}, (record and primary(record)) or {}
    return {
        "test": entry.name,
        **entry.row()["decision"],
        "verdict": verdict.get("action"),
        "verdict_arm": verdict.get("arm"),
        "reason": verdict.get("reason"),
        "lower_is_better": metric.get("lower_is_better"),
        **figures,
    }


def _notes(
    entries: Sequence[Entry], shipped: Sequence[Entry], outcomes: Mapping[str, Outcome]
) -> Iterator[str]:
    stored = [each for each in shipped if each.result]
    unpriced = {file for file, outcome in outcomes.items() if outcome.test.worth is None}
    left_out = {
        "no result is stored yet, so refresh the project": [e.name for e in shipped if not e.result],
        "a check failed, or the lift cannot be told": [e.name for e in stored if e.file not in outcomes],
        "the metric is unpriced. Pricing takes [stakes], and a value on any metric but revenue": [
            e.name for e in stored if e.file in unpriced
        ],
    }
    for why, names in left_out.items():
        if names:
            yield f"Shipped, but not in the total: {listed(names)}, for which {why}."
    if faulty := [each.file for each in entries if each.experiment is None]:
        yield f"Not counted, as the file cannot be read: {listed(faulty)}. A refresh says why."
