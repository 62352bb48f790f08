"""Analysing all of a project's experiments, and storing what was found."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple, get_args

from liftwise.api import project_changes, project_entries
from liftwise.api.analyze import run
from liftwise.api.experiment import Experiment
from liftwise.api.project_changes import Change, Kind, Standing
from liftwise.api.project_entries import Entry
from liftwise.core.errors import LiftwiseError, redacted
from liftwise.core.messages import Message
from liftwise.core.places import from_folder, naming
from liftwise.core.wording import quoted
from liftwise.decisions.earnings import Evidence
from liftwise.experiments import file, project_file, store
from liftwise.experiments.digest import digest
from liftwise.experiments.store import Stored, Visit
from liftwise.experiments.versions import stamp
from liftwise.reporting import export, markdown, programme, terminal
from liftwise.reporting.blocks import Block, Record
from liftwise.results.exports import Destination, Exports, save
from liftwise.scan import survey
from liftwise.scan.study import Scope, Study
from liftwise.sources import Progress


@dataclass(frozen=True, kw_only=True, repr=False)
class Refresh(Exports):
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
        record = {"schema": export.SCHEMA, **times, "changes": self.changes, "tests": self.tests}
        return save(export.dumps(record), path)

    def to_markdown(self, path: Destination = None) -> str:
        return save(markdown.render(self.blocks()), path)

    def __repr__(self) -> str:
        return terminal.render(self.blocks(), width=shutil.get_terminal_size((100, 24)).columns)

    def _repr_html_(self) -> str:
        from liftwise.reporting.html import render

        return render(self.blocks())


class Found(NamedTuple):
    result: Stored
    standing: Standing


def refresh(folder: Path, as_of: datetime | date | None, progress: Progress | None) -> Refresh:
    now, defaults = datetime.now(UTC), project_file.Defaults.load(folder)
    scope = replace(defaults.scope(), end=as_of)
    entries = project_entries.from_files(folder)
    with store.opened(folder) as stored:  # a store that cannot be used is refused before any query
        entries = [project_entries.with_result(entry, stored, folder) for entry in entries]
    errors = {entry.file: entry.error for entry in entries if entry.error}
    # A decision made in another clone, or by hand, has no frozen result here until this makes one.
    due = {
        entry.file: entry for entry in entries if entry.experiment and not (entry.decision and entry.result)
    }
    found: dict[str, Found] = {}
    for number, (key, entry) in enumerate(due.items()):
        assert entry.experiment
        try:
            found[key] = analysed(entry.experiment, folder, now, as_of, _part(progress, number, len(due)))
        except Exception as error:  # whatever happens to one experiment, the others go on
            errors[key] = _reason(key, error)
    try:
        unfiled = _unfiled(defaults, scope, {entry.name.strip() for entry in entries})
    except LiftwiseError as error:
        unfiled, errors[project_file.NAME] = None, _reason(project_file.NAME, error)

    names = {entry.file: entry.name for entry in entries}
    changes = [Change(names.get(key, key), "error", message) for key, message in errors.items()]
    # What changed is worked out while no other refresh can write, so of two at once only one tells it.
    with store.opened(folder, write=True) as stored:
        for key, each in found.items():
            changes += _kept(stored, due[key], each)
        known = last.unfiled if (last := stored.last_visit()) else ()
        changes += (
            Change(
                name, "no_file", f"The exposures hold a test {quoted(name)}, which has no experiment file."
            )
            for name in sorted({*(unfiled or ())} - {*known})
        )
        changes.sort(key=lambda change: get_args(Kind).index(change.kind))
        unfiled = known if unfiled is None else unfiled
        stored.add_visit(Visit(at=now, as_of=scope.until, changes=changes, errors=errors, unfiled=unfiled))
    entries = [
        replace(entry, result=found[entry.file].result, is_outdated=False)
        if entry.file in found
        else replace(entry, error=errors.get(entry.file))
        for entry in entries
    ]
    return Refresh(at=now, as_of=scope.until, entries=entries, changes=changes, errors=errors)


def analysed(
    experiment: Experiment,
    folder: Path,
    now: datetime,
    as_of: datetime | date | None,
    progress: Progress | None,
) -> Found:
    """An experiment as `liftwise analyze` has it; or, if it is decided, as it stood then."""
    definition = experiment.definition
    if decision := definition.decision:
        as_of = decision.as_of or decision.at
    moment = Scope(end=as_of, time_zone=definition.study.scope.time_zone).until
    version = definition.running(moment or now)  # one that is only planned would hide the verdict
    with naming(from_folder(folder)):  # what is stored is served, and may be moved
        study = _as_of(experiment.study(version), as_of)
        (analysis,) = run(study, progress=progress, **experiment.terms(version)).values()
    (record,) = analysis.records(charts=True)
    is_valid = analysis.verdict.action != "invalid"
    standing = project_changes.standing(record, definition.study.scope, moment or now)
    result = Stored(
        record=record,
        at=now,
        as_of=moment,
        definition=digest(definition, folder),
        evidence=Evidence.of(analysis.case.metric, analysis.arms, analysis.fading).to_dict()
        if is_valid
        else None,
        standing=list(standing),
    )
    return Found(result, standing)


def _as_of(study: Study, as_of: datetime | date | None) -> Study:
    """The earlier of `as_of` and the file's own."""
    if as_of is None:
        return study
    scope = replace(study.scope, end=as_of)
    own, given = study.scope.until, scope.until
    return study if own and given and own < given else replace(study, scope=scope)


def _kept(stored: store.Store, entry: Entry, found: Found) -> Iterator[Change]:
    """Store a result, and say how it differs from the one before."""
    assert entry.experiment
    if decided := entry.experiment.definition.decided_at:
        stored.freeze(entry.name, decided, found.result)
        return
    before = stored.latest(entry.name)
    if before is None or before.at <= found.result.at or before.at > datetime.now(UTC):
        # Otherwise a refresh that began after this one has overtaken it.
        stored.add(entry.name, found.result)
        yield from project_changes.since(entry.name, before, *found)


def _unfiled(defaults: project_file.Defaults, scope: Scope, names: set[str]) -> Sequence[str]:
    rows = defaults.rows()
    if not (rows and rows.test):
        return []
    return [name for name in survey.last_seen(file.connected(rows), scope) if name and name not in names]


def _reason(place: str, error: Exception) -> str:
    if isinstance(error, LiftwiseError):
        return Message(f"{place}: ", error.message)
    return redacted(f"{place}: something unexpected went wrong: {error!r:.300}")


def _part(progress: Progress | None, number: int, count: int) -> Progress | None:
    """Progress through one of `count` equal steps, as a share of them all."""
    if progress is None:
        return None
    progress(number / count)
    return lambda done: progress((number + (done or 0)) / count)
