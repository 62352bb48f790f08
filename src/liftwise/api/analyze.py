"""`analyze` and `analyze_many`: from rows to results."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from datetime import UTC, datetime
from typing import Any, TypedDict, Unpack

from liftwise.api.batches import StudyTerms, batches
from liftwise.core.errors import InputError
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.shares import Split, arms_without_share
from liftwise.metrics.metric import Metric
from liftwise.results.analysis import Analyses, Analysis
from liftwise.scan.fetch import Fetched, Opener, fetch
from liftwise.scan.losses import nameless_events, units_that_matter, which
from liftwise.scan.steps import CONFLICTED
from liftwise.scan.study import Attributes, Events, Identities, Rows, Scope, Study, Visitors
from liftwise.scan.tally import Scan
from liftwise.sources import Progress, Source


class Options(TypedDict, total=False):
    """What `analyze` and `analyze_many` take besides the source, the arm and the metrics."""

    unit: str | None
    count: str | None
    time: str | None
    where: str | None
    by: str | Sequence[str]
    rows_are_units: bool
    blanks_are_zero: bool | None
    running: bool | None
    events: Events | Mapping[str, Events] | None
    attributes: Attributes | None
    identities: Identities | None
    visitors: Visitors | None
    scope: Scope
    timeline: bool
    memory_limit: str | None
    control: str | None
    split: Split
    rule: Rule | None
    stakes: Stakes | None
    level: float
    primary: str | None
    progress: Progress | None


def analyze(source: Source, *, arm: str, metrics: Sequence[Metric], **options: Unpack[Options]) -> Analysis:
    """Analyse one test from a file, a glob, a data frame or a database, where the rows stay.

    `arm` is the column that names each row's arm. The first of `metrics` decides, unless `primary` names
    another. Each row is a unit, unless `unit` names an id column, or `count` a column of how many units
    the row stands for. `where` filters the rows, `by` gives segments and `time` a timeline. `events`,
    `attributes`, `identities` and `visitors` join further sources, and `scope` sets the dates and the window.
    `control`, `split`, `rule`, `stakes` and `level` are as for `compare`.
    """
    (analysis,) = _analyze(source, metrics, options, arm=arm).values()
    return analysis


def analyze_many(
    source: Source, *, test: str, arm: str, metrics: Sequence[Metric], **options: Unpack[Options]
) -> Analyses:
    """Analyse every test in one scan, with options as for `analyze`. `test` is the column that names them.

    A test with bad data is `invalid`, and the others go on.
    """
    return _analyze(source, metrics, options, arm=arm, test=test)


def _analyze(source: Source, metrics: Sequence[Metric], given: Options, **columns: str) -> Analyses:
    for name in given.keys() - Options.__optional_keys__:
        cure = f"There are {', '.join(Options.__annotations__)}."
        if name == "test" or hasattr(Metric, name):
            cure = "Use analyze_many." if name == "test" else "Set it on the metric."
        raise InputError(f"there is no option {name!r}. {cure}")
    options: dict[str, Any] = {**given, **columns}
    return run_on(source, metrics, **options)


def run_on(source: Source, metrics: Sequence[Metric], **options: Any) -> Analyses:
    """With the options of `Rows`, `Study` and `run`."""

    def take(kind: type) -> dict[str, Any]:
        return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}

    rows = Rows(source, **take(Rows))
    return run(Study(rows, metrics, **take(Study)), **options)


def run(
    study: Study,
    *,
    name: str | None = None,
    progress: Progress | None = None,
    opener: Opener | None = None,
    **terms: Any,
) -> Analyses:
    """Scan a study, and judge each test in it on the given `Terms`. `name` is for a study of one test."""
    judging, shown = StudyTerms(**terms), study.timeline
    judging.deciding(study.metrics)  # refused now, not after a long scan
    if (planned_arms := getattr(judging.split, "keys", None)) and not study.scope.arms:
        # A planned arm with no rows must be there to fail the split check.
        study = replace(study, scope=replace(study.scope, arms=tuple(map(str, planned_arms()))))
    if unplanned := arms_without_share(judging.split):
        arms = [arm for arm in study.scope.arms if arm not in unplanned]
        study = replace(study, scope=replace(study.scope, arms=arms))
    rule, now, scope = judging.rule or Rule(), datetime.now(UTC), study.scope
    if rule.planned or rule.min_days or judging.stakes:  # verdicts and money read the days, shown or not
        study = replace(study, timeline=True)
    end = scope.after(scope.end)
    judging = replace(judging, ended=end is not None and end <= min(now, scope.after(scope.as_of) or now))
    if judging.stakes and study.rows.time is None:
        judging.stakes.require_traffic()
    return judge(fetch(study, now, progress, opener), study, judging, name=name, timeline_shown=shown)


def judge(
    fetched: Fetched, study: Study, terms: StudyTerms, *, name: str | None, timeline_shown: bool
) -> Analyses:
    def judged(scan: Scan, terms: StudyTerms) -> Analyses:
        scan.names = scan.names if name is None else [name]
        return Analyses(scan.names, batches(scan, study, terms, timeline_shown=timeline_shown))

    scan, cells = Scan(fetched), fetched.cells
    analyses, metric = judged(scan, terms), terms.deciding(study.metrics).name
    dropped, doubts = cells.by_test("members", CONFLICTED), dict(nameless_events(cells, scan.ledger, metric))
    choices = {at: _choice(analyses[scan.names[at]]) for at in {*which(dropped), *doubts}}
    doubts = {at: check for at, check in doubts.items() if choices[at]}
    # Leaving out units with no first arm selects on behaviour, so a choice must hold with them put back.
    for side in ("arm", "rival") if any(choices[at] for at in which(dropped)) else ():
        if (back := cells.put_back(side)).arms == cells.arms:
            others = judged(Scan(fetched._replace(cells=back)), replace(terms, split="any"))
            for at in which(dropped):
                if choices[at] not in (None, _choice(others[scan.names[at]])):
                    doubts[at] = units_that_matter(dropped[at])
    for at, check in doubts.items():
        scan.checks[at].append(check)
    return judged(scan, terms) if doubts else analyses


def _choice(analysis: Analysis) -> str | None:
    verdict = analysis.verdict
    return verdict.arm if verdict.action in ("ship", "keep_control") else None
