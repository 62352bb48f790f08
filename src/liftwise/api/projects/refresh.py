"""Analysing all of a project's experiments, and storing what was found."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from liftwise.api.analyze import run
from liftwise.api.display import Displayed
from liftwise.api.experiment import Experiment
from liftwise.api.projects.changes import Change, Kind, Standing, changes_since, standing_of
from liftwise.api.projects.entries import Entry, from_files, with_result
from liftwise.core.errors import LiftwiseError, redacted
from liftwise.core.messages import Message
from liftwise.core.places import from_folder, naming
from liftwise.core.wording import quoted
from liftwise.decisions.earnings import Evidence
from liftwise.experiments import file, project_file, store
from liftwise.experiments.digest import digest
from liftwise.experiments.store import Stored, Visit
from liftwise.experiments.versions import stamp
from liftwise.reporting import export, programme
from liftwise.reporting.blocks import Block, Record
from liftwise.results.exports import Destination, Exports, save
from liftwise.scan import survey
from liftwise.scan.fetch import Opener
from liftwise.scan.shared import Shared, Test, are_files, can_share
from liftwise.scan.study import Rows, Scope, Study
from liftwise.sources import Progress


@dataclass(frozen=True, kw_only=True, repr=False)
class Refresh(Displayed, Exports):
    """What a refresh found. Its tables and files are of `tests`."""

    at: datetime
    as_of: datetime | None
    entries: Sequence[Entry]  # every experiment file, as it now stands
    changes: Sequence[Change]  # the gravest first
    errors: Mapping[str, str]  # by file, why it could not be analysed

    @property
    def tests(self) -> Sequence[Record]:
        """A record for each experiment that was analysed and, for each decided one, its frozen record."""
        return self.records()

    def records(self, *, charts: bool = False) -> Sequence[Record]:
        return [entry.record(charts=charts) for entry in self.entries if entry.result and not entry.error]

    @property
    def _count(self) -> int:
        return len(self.entries)

    def blocks(self) -> list[Block]:
        return programme.refreshed(
            [entry.row() for entry in self.entries], self.changes, stamp(self.as_of or self.at)
        )

    def to_json(self, path: Destination = None) -> str:
        times = {"at": stamp(self.at), "as_of": self.as_of and stamp(self.as_of)}
        return save(
            export.document(times | {"changes": self.changes, "tests": self.tests}, indent=None), path
        )


class Found(NamedTuple):
    result: Stored
    standing: Standing


def refresh(folder: Path, as_of: datetime | date | None, progress: Progress | None) -> Refresh:
    now, defaults = datetime.now(UTC), project_file.Defaults.load(folder)
    scope = replace(defaults.scope(), as_of=as_of)
    moment = scope.after(as_of)
    entries = from_files(folder)
    with store.opened(folder) as stored:  # a store that cannot be used is refused before any query
        entries = [with_result(entry, stored, folder) for entry in entries]
    errors = {entry.file: entry.error for entry in entries if entry.error}
    # A decision made in another clone, or by hand, has no frozen result here until this makes one.
    due = {e.file: e.experiment for e in entries if e.experiment and not (e.decision and e.result)}
    unfiled: Sequence[str] | None = None
    with naming(from_folder(folder)), ExitStack() as cleanup:
        night = _Night(folder, now, as_of, progress)
        found, faults = night.analyse(due, cleanup)
        with _caught(faults, project_file.NAME):
            if (rows := defaults.rows()) and rows.test:
                seen = night.tests_in(rows, scope)
                unfiled = sorted(seen - {entry.name.strip() for entry in entries})
                faults |= {key: _unseen(key, due[key], rows, seen) or faults[key] for key in faults}
    errors |= faults

    names = {entry.file: entry.name for entry in entries}
    changes = [Change(names.get(key, key), "error", message) for key, message in errors.items()]
    # What changed is worked out while no other refresh can write, so of two at once only one tells it.
    with store.opened(folder, write=True) as stored:
        for key, each in found.items():
            changes += _kept(stored, due[key], each)
        known = last.unfiled if (last := stored.last_visit()) else ()
        unfiled = known if unfiled is None else unfiled  # as the exposures could not be read
        for name in sorted({*unfiled} - {*known}):
            message = f"The exposures hold a test {quoted(name)}, which has no experiment file."
            changes.append(Change(name, "no_file", message))
        changes.sort(key=lambda change: get_args(Kind).index(change.kind))
        stored.add_visit(Visit(at=now, as_of=moment, changes=changes, errors=errors, unfiled=unfiled))
    entries = [
        replace(entry, result=found[entry.file].result, is_outdated=False)
        if entry.file in found
        else replace(entry, error=errors.get(entry.file))
        for entry in entries
    ]
    return Refresh(at=now, as_of=moment, entries=entries, changes=changes, errors=errors)


class _Night:
    """The analyses of one refresh."""

    def __init__(
        self, folder: Path, now: datetime, as_of: datetime | date | None, progress: Progress | None
    ) -> None:
        self._folder, self._now, self._as_of, self._progress = folder, now, as_of, progress
        self._shared: Shared | None = None
        self._step, self._steps, self._done = 0, 1, 0.0

    def analyse(
        self, due: Mapping[str, Experiment], cleanup: ExitStack
    ) -> tuple[dict[str, Found], dict[str, str]]:
        """By file: the results, and why the others have none."""
        studies, found, errors = {}, {}, dict[str, str]()
        for key, experiment in due.items():
            with _caught(errors, key):
                studies[key] = study_of(experiment, self._now, self._as_of)
        if len(alike := [study for study in studies.values() if can_share(study)]) > 1:
            with suppress(LiftwiseError):
                self._shared = Shared(alike, self._progress and self._advance, cleanup)
        self._steps = len(studies)
        for self._step, (key, study) in enumerate(studies.items()):
            self._advance(0)
            with _caught(errors, key):
                found[key] = self._analyse(due[key], study)
        return found, errors

    def tests_in(self, rows: Rows, scope: Scope) -> set[str]:
        last_seen = self._shared.last_seen if self._shared and are_files(rows.source) else survey.last_seen
        return set(filter(None, last_seen(file.connected(rows), scope)))

    def _analyse(self, experiment: Experiment, study: Study) -> Found:
        analyse = partial(
            analysed, experiment, study, self._folder, self._now, self._progress and self._advance
        )
        if self._shared and can_share(study):
            column = experiment.definition.all_rows and experiment.definition.all_rows.test
            # A fault may be another experiment's, met in a shared table. Alone, it gets only its own.
            with suppress(LiftwiseError):
                return analyse(
                    partial(self._shared.open, test=Test(column, experiment.name) if column else None)
                )
        return analyse()

    def _advance(self, share: float | None) -> None:
        """An experiment runs several queries, each of which starts again from nothing."""
        self._done = max(self._done, (self._step + (share or 0)) / max(self._steps, 1))
        if self._progress:
            self._progress(self._done)


def study_of(experiment: Experiment, now: datetime, as_of: datetime | date | None) -> Study:
    """A decided test is taken as it stood then. An earlier `as_of` in the file holds."""
    scope, decision = experiment.definition.study.scope, experiment.decision
    given = (decision.as_of or decision.at) if decision else as_of
    as_of = min(filter(None, (scope.as_of, given)), key=lambda mark: scope.after(mark) or now, default=None)
    # A version that is only planned would hide the verdict.
    study = experiment.study(experiment.definition.running(scope.after(as_of) or now))
    return replace(study, scope=replace(study.scope, as_of=as_of))


def analysed(
    experiment: Experiment,
    study: Study,
    folder: Path,
    now: datetime,
    progress: Progress | None,
    opener: Opener | None = None,
) -> Found:
    definition, moment = experiment.definition, study.scope.after(study.scope.as_of)
    terms = experiment.terms(definition.running(moment or now))
    with naming(from_folder(folder)):  # what is stored is served, and may be moved
        (analysis,) = run(study, progress=progress, opener=opener, **terms).values()
    (record,) = analysis.records(charts=True)
    evidence = None
    if analysis.verdict.action != "invalid":
        evidence = Evidence.of(analysis.case.metric, analysis.arms, analysis.fading).to_dict()
    standing = standing_of(record, definition.study.scope, moment or now)
    result = Stored(
        record=record,
        at=now,
        as_of=moment,
        definition=digest(definition, folder),
        evidence=evidence,
        standing=list(standing),
    )
    return Found(result, standing)


def _kept(stored: store.Store, experiment: Experiment, found: Found) -> Iterator[Change]:
    """Store a result, and say how it differs from the one before."""
    if decided := experiment.definition.decided_at:
        stored.freeze(experiment.name, decided, found.result)
        return
    before = stored.latest(experiment.name)
    if before is None or before.at <= found.result.at or before.at > datetime.now(UTC):
        # Otherwise a refresh that began after this one has overtaken it.
        stored.add(experiment.name, found.result)
        yield from changes_since(experiment.name, before, *found)


@contextmanager
def _caught(errors: dict[str, str], place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever happens to one experiment, the others go on
        errors[place] = _reason(place, error)


def _unseen(place: str, experiment: Experiment, rows: Rows, seen: set[str]) -> str | None:
    """A better reason for a fault, where it is only that the exposures do not name the experiment."""
    if experiment.definition.all_rows != rows or experiment.name.strip() in seen:
        return None
    near = get_close_matches(experiment.name, seen, 1)
    unbegun = "If it has yet to begin, give it a version with its start."
    cure = f"Did you mean {quoted(near[0])}?" if near else unbegun
    return f"{place}: name is {quoted(experiment.name)}, but the exposures have no such test. {cure}"


def _reason(place: str, error: Exception) -> str:
    if isinstance(error, LiftwiseError):
        return Message(f"{place}: ", error.message)
    return redacted(f"{place}: something unexpected went wrong: {error!r:.300}")
