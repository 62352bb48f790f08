"""What is shown of one experiment: its row in the list, and its page. Nothing is written, or remembered."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from starlette.responses import Response

from liftwise.api.experiment import Experiment
from liftwise.api.projects.entries import Entry
from liftwise.api.projects.project import Project
from liftwise.core import formats
from liftwise.core.errors import InputError, LiftwiseError
from liftwise.core.messages import sentence, spelled
from liftwise.core.places import from_folder, named, naming
from liftwise.reporting import html, outline, programme, tables
from liftwise.reporting.blocks import Banner, Column, Record, respelled, visible
from liftwise.reporting.columns import Columns
from liftwise.reporting.records import compared, focus, is_planned, primary, units_in
from liftwise.web.pages import BAD_INPUT, UNEXPECTED, Site, download
from liftwise.web.wording import as_key

NOW = "now"  # as a version: the one that is running, on the latest data
_FAULTY = "Cannot be analysed"
_OUTDATED = "Its definition has changed since this result was worked out."


@dataclass(frozen=True)
class Row:
    file: str  # its path in the folder
    name: str
    verdict: Banner
    status: str  # what the list is filtered by
    notes: Sequence[str] = ()
    earlier: Sequence[int] = ()  # versions to offer, where the latest has nothing to show
    metric: str = ""
    figures: Sequence[Column] = ()
    order: dict[str, float | None] = field(default_factory=dict)  # what the list is sorted by

    @property
    def key(self) -> str:
        return key_of(self.file)


def key_of(file: str) -> str:
    """What stands for an experiment file in its address."""
    return visible(file.rpartition(".")[0])


def load(folder: Path, file: str) -> Experiment:
    path = folder / file
    with naming(from_folder(folder)):
        if path.is_symlink() and not path.exists():
            raise InputError(f"{file} is a link to {named(path.readlink())}, which is not there.")
        if not path.is_file():
            raise InputError(f"{file} is not a file.")
        return Experiment.load(path)


def live_row(folder: Path, file: str) -> Row:
    """On its latest data. Whatever happens to one file, the others are still listed."""
    experiment = None
    try:
        experiment = load(folder, file)
        return _row(file, experiment, _analyze(folder, experiment, None, charts=False), datetime.now(UTC))
    except LiftwiseError as error:
        return _faulty_row(file, error.message, experiment)
    except Exception:
        return crashed_row(file, experiment)


def crashed_row(file: str, experiment: Experiment | None = None) -> Row:
    """Logs the exception that is being handled, which is not for the page."""
    logging.getLogger("uvicorn.error").exception("%s could not be analysed", file)
    return _faulty_row(file, UNEXPECTED, experiment)


def _faulty_row(file: str, why: str, experiment: Experiment | None) -> Row:
    name = experiment.name if experiment else key_of(file)
    earlier = range(1, _running(experiment) or 0) if experiment else ()
    return Row(file, name, Banner(_FAULTY, [spelled(why, as_key)], "bad"), _FAULTY.lower(), earlier=earlier)


def stored_rows(folder: Path) -> tuple[list[Row], str | None]:
    """A project's experiments as its store has them, and when it was last refreshed. No query is run."""
    with naming(from_folder(folder)):
        project = Project.load(folder)
        entries, visit = project.entries(), project.last_refresh()
    return [*map(_stored_row, entries)], formats.minute(visit.at, visit.as_of) if visit else None


def stored_entry(folder: Path, key: str) -> Entry | None:
    with naming(from_folder(folder)):
        return next((entry for entry in Project.load(folder).entries() if key_of(entry.file) == key), None)


def _stored_row(entry: Entry) -> Row:
    result = entry.result
    if entry.error:
        row = replace(_faulty_row(entry.file, entry.error, entry.experiment), name=entry.name)
        if result is None:
            return row
        made, title = formats.minute(result.at, result.as_of), outline.verdict(result.record).title
        return replace(row, notes=[f"Its last result, of {made}: {title}."])
    row = Row(entry.file, entry.name, Banner("No result yet"), "no result yet")
    if entry.experiment and result:
        row = _row(entry.file, entry.experiment, result.record, result.moment)
    if decision := entry.decision:  # what was done leads: its verdict no longer calls for anything
        was = f"The verdict was “{row.verdict.title}”." if result else "It has no result yet."
        lines = [f"Decided on {decision.at:%Y-%m-%d}. {was}", *row.verdict.lines[:1]]
        lines += filter(None, [decision.note])
        verdict = Banner(sentence(programme.done(decision.ship)), lines)
        row = replace(row, verdict=verdict, status="decided")
    return replace(row, notes=[*[_OUTDATED] * entry.is_outdated, *row.notes])


def _row(file: str, experiment: Experiment, record: Record, moment: datetime) -> Row:
    deciding = experiment.definition.study.metrics[0]
    row = Row(
        file,
        experiment.name,
        respelled(outline.verdict(record), as_key),
        tables.ACTIONS[record["verdict"]["action"]],
        _planned(experiment),
        metric=programme.directed(deciding.name, vars(deciding)),
    )
    if is_planned(record, moment):
        banner = Banner(programme.NOT_STARTED, row.verdict.hints)
        row = replace(row, verdict=banner, status=banner.title.lower())
    if primary(record) is None:
        return replace(row, earlier=range(1, _version(record) or 0))
    if not (metric := compared(record)):
        return row
    arm, units = focus(record, metric), units_in(metric)
    of = Columns(metric, [arm])
    figures = [of.names(), Column("Units in all", [formats.count(units)]), of.change(), of.chance_to_beat()]
    order = {"units": units, "lift": arm["lift"], "chance": arm["chance_to_beat"]}
    return replace(row, figures=figures, order=order)


def _version(record: Record) -> int | None:
    return next((each["number"] for each in record.get("versions", ()) if each["current"]), None)


def page(site: Site, file: str, version: str, downloads: bool, entry: Entry | None) -> Response:
    """A project's stored result, unless a version is asked for. Other versions stay in reach of a fault."""
    assert site.folder
    experiment, record, problem, about, notes = None, None, None, [], []
    number = int(version) if version.isdecimal() else None
    try:
        if entry and not (version and entry.experiment):
            experiment, problem, notes = entry.experiment, entry.error, [_OUTDATED] * entry.is_outdated
            if made := entry.decision:
                about.append(f"Decided on {made.at:%Y-%m-%d}: {programme.done(made.ship)}. {made.note}")
            if entry.result:
                record = entry.result.record
                about.append(f"Worked out on {formats.minute(entry.result.at, entry.result.as_of)}.")
            elif not problem:
                notes.append("There is no result yet: the project has not been refreshed with it.")
        else:
            experiment = load(site.folder, file)
            number = _running(experiment) if number is None else number
            record = _analyze(site.folder, experiment, number, charts=True)
    except LiftwiseError as error:
        problem = error.message
    name = experiment.name if experiment else key_of(file)
    if record:
        number = _version(record)
    if record and downloads:
        whole = html.to_html([record], as_key, source=file, notes=[*about, *notes])
        return download(whole, f"{name} v{number}" if experiment and len(experiment.versions) > 1 else name)
    return site.page(
        "experiment",
        BAD_INPUT if problem and not record else 200,
        name=name,
        file=file,
        problem=problem and spelled(problem, as_key),
        about=about,
        notes=[*notes, *(_planned(experiment) if experiment else ())],
        versions=len(experiment.versions) if experiment else 0,
        shown=number,
        version=version,
        now=NOW if entry and experiment and not version else None,
        report=record and html.body([record], as_key),
    )


def _analyze(folder: Path, experiment: Experiment, version: int | None, *, charts: bool) -> Record:
    with naming(from_folder(folder)):
        analysis = experiment.analyze(_running(experiment) if version is None else version)
        return analysis.records(charts=charts)[0]


def _running(experiment: Experiment) -> int | None:
    """A version that is only planned has no verdict, and must not hide today's."""
    return experiment.definition.running(datetime.now(UTC))


def _planned(experiment: Experiment) -> list[str]:
    later = experiment.history()[_running(experiment) :]
    return [f"Version {each['number']} is planned from {tables.when(each['start'])}." for each in later]
