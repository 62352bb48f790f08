"""A project's experiments as they stand in its files and its store. No query is run."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from liftwise.api.experiment import Experiment
from liftwise.core.errors import InputError, LiftwiseError, under
from liftwise.core.wording import quoted
from liftwise.experiments import file, project_file, storage
from liftwise.experiments.decision import Decision
from liftwise.experiments.digest import digest
from liftwise.experiments.store import Store, Stored, without_curves
from liftwise.experiments.versions import stamp
from liftwise.reporting.blocks import Record
from liftwise.reporting.records import is_planned

_SIGNS = {"format", "metrics", "versions", "exposures", "rows"}  # of an experiment, among other TOML files


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One experiment file of a project."""

    file: str  # its path in the project, such as "web/checkout.toml"
    name: str  # the file's own, where it does not say one
    experiment: Experiment | None = None  # None if the file has a fault
    error: str | None = None  # that fault, or else why the last refresh could not analyse it
    result: Stored | None = None  # the latest or, once decided, the one that the decision rested on
    is_outdated: bool = False  # the definition has changed since `result`

    @property
    def decision(self) -> Decision | None:
        return self.experiment.decision if self.experiment else None

    @property
    def stage(self) -> Literal["decided", "unknown", "planned", "finished", "running"]:
        """A test is finished once it has a verdict, or is past its end."""
        if self.decision:
            return "decided"
        if self.error or not self.result:
            return "unknown"
        if is_planned(self.result.record, self.result.moment):
            return "planned"
        is_over = any(kind in ("verdict", "past_end") for kind, _ in self.result.standing)
        return "finished" if is_over else "running"

    def row(self) -> Record:
        """As a plain record, for reporting."""
        definition = self.experiment and self.experiment.definition
        decision = None
        if definition and (made := definition.decision) and (at := definition.decided_at):
            decision = {"action": made.action, "arm": made.ship, "at": stamp(at), "note": made.note}
        return {
            "name": self.name,
            "file": self.file,
            "owner": definition.owner if definition else "",
            "hypothesis": definition.hypothesis if definition else "",
            "tags": list(definition.tags) if definition else [],
            "decision": decision,
            "stage": self.stage,
            "error": self.error,
            "is_outdated": self.is_outdated,
            "moment": self.result and stamp(self.result.moment),
            "record": self.result and self.result.record,
        }

    def record(self, *, charts: bool = False) -> Record:
        """The result as `analyze` gives it, with the file, the owner and the decision."""
        row = self.row()
        record = row["record"] if charts else without_curves(row["record"])
        return {**record, **{key: row[key] for key in ("file", "owner", "hypothesis", "tags", "decision")}}


def from_files(folder: Path) -> list[Entry]:
    entries = [entry for path in _toml_files(folder) if (entry := _entry(path, folder))]
    namesakes = defaultdict[str, list[str]](list)
    for entry in entries:
        namesakes[entry.name] += [entry.file] if entry.experiment else []
    return [_alone(entry, namesakes[entry.name]) for entry in entries]


def with_result(entry: Entry, store: Store, folder: Path) -> Entry:
    if entry.experiment is None:
        return entry
    definition = entry.experiment.definition
    decided = definition.decided_at
    result = store.frozen(entry.name, decided) if decided else store.latest(entry.name)
    is_outdated = result is not None and result.definition != digest(definition, folder)
    return replace(entry, result=result, is_outdated=is_outdated)


def _toml_files(folder: Path) -> Iterator[Path]:
    """But for hidden ones, and those of another project further down."""
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and not os.path.lexists(Path(place, name, project_file.NAME))
        )
        for name in sorted(names):
            if name.lower().endswith(".toml") and not name.startswith(".") and name != project_file.NAME:
                yield Path(place, name)


def _entry(path: Path, folder: Path) -> Entry | None:
    shown, name = path.relative_to(folder).as_posix(), path.stem
    try:
        if not path.is_file():
            raise InputError(f"{shown} is not a file, or is a link that leads nowhere.")
        text = storage.read(path)
        with under(shown):
            document = file.parse_toml(text)
            if not _SIGNS & document.keys() and document.keys() != {"name"}:
                return None
            name = given if isinstance(given := document.get("name"), str) else name
            experiment = Experiment.of(project_file.parse(text, path), path)
            return Entry(file=shown, name=name, experiment=experiment)
    except LiftwiseError as error:
        return Entry(file=shown, name=name, error=error.message)


def _alone(entry: Entry, files: list[str]) -> Entry:
    """Results are kept by name. Of two files with one name, only one that is called after it stands."""
    rightful = [each for each in files if Path(each).stem == entry.name]
    if len(files) < 2 or not entry.experiment or rightful == [entry.file]:
        return entry
    other = next(each for each in files if each != entry.file)
    error = f"{entry.file}: name is {quoted(entry.name)}, as in {other}. Give each experiment its own."
    return replace(entry, experiment=None, error=error)
