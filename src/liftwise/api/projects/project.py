"""A project: a folder of experiments that share their tables and metrics, and the store of their results."""

import os
from dataclasses import dataclass, replace
from datetime import date, datetime
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from liftwise.api.experiment import Experiment
from liftwise.api.projects.entries import Entry, from_files, with_result
from liftwise.core.errors import InputError, under
from liftwise.core.files import write_file
from liftwise.core.wording import listed, quoted
from liftwise.experiments import file, project_file, store
from liftwise.experiments.store import Stored, Visit
from liftwise.sources import Progress

if TYPE_CHECKING:
    from liftwise.api.plan import Plan
    from liftwise.api.projects.refresh import Refresh
    from liftwise.api.projects.summary import Summary

Moment = datetime | date | str | None


@dataclass(frozen=True)
class Project:
    """Its files are read anew for each thing that is asked of it."""

    folder: Path

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """The project whose `liftwise.toml` is in `folder`. No data is touched."""
        path = Path(folder)
        path = path.parent if path.name == project_file.NAME else path
        if not cls.is_at(path):
            above = project_file.folder_of(path / project_file.NAME) if path.exists() else None
            cure = f"Its project is {above}." if above else "Start a project with `liftwise init`."
            raise InputError(f"{folder} is not a folder with a {project_file.NAME}. {cure}")
        project_file.Defaults.load(path)
        return cls(path.resolve())

    @classmethod
    def create(cls, folder: str | PathLike[str]) -> Self:
        """Write a commented project. A first experiment comes with it, unless the folder has some."""
        path, starter = Path(folder), files("liftwise.experiments") / "starter"
        if os.path.lexists(path / project_file.NAME):
            raise InputError(f"{path / project_file.NAME} is there already, and was left as it is.")
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {path}: {error.strerror}.") from None
        has_some = any(each.name != "pyproject.toml" for each in path.glob("*.toml"))
        for name in [project_file.NAME] if has_some else ["checkout.toml", project_file.NAME]:
            write_file(path / name, (starter / name).read_text(encoding="utf-8"))
        if not os.path.lexists(path / ".gitignore"):
            write_file(path / ".gitignore", f"{store.NAME}*\n")
        return cls.load(path)

    @staticmethod
    def is_at(folder: str | PathLike[str]) -> bool:
        return Path(folder, project_file.NAME).is_file()

    def refresh(self, *, as_of: Moment = None, progress: Progress | None = None) -> "Refresh":
        """Analyse every running experiment, store the results, and say what has changed since last time.

        One that cannot be analysed is among the `errors`, and the others go on.
        """
        from liftwise.api.projects.refresh import refresh  # listing a project needs no engine

        return refresh(self.folder, _time("as_of", as_of), progress)

    def decide(
        self, name: str, *, ship: str | None = None, keep_control: bool = False, note: str = ""
    ) -> Entry:
        """Record in an experiment's file what was done, and freeze the result that it rested on."""
        from liftwise.api.projects.decide import decide

        return decide(self._path(name), ship=ship, keep_control=keep_control, note=note, progress=None)

    def plan(self, name: str, **goal: Any) -> "Plan":
        """`liftwise.plan`, with the baseline, its variance and the traffic taken from recent data."""
        from liftwise.api.projects.plan import plan_for

        return plan_for(Experiment.load(self._path(name)), **goal)

    def summary(self, *, since: Moment = None) -> "Summary":
        """What the experiments come to, from the store alone, without those that finished before `since`."""
        from liftwise.api.projects.summary import summarise

        start = _time("since", since)
        moment = project_file.Defaults.load(self.folder).scope().instant(start) if start else None
        return summarise(self.folder.name, self.entries(), self.last_refresh(), moment)

    def entries(self) -> list[Entry]:
        """Each experiment file, with its stored result and its decision. No query is run."""
        entries = from_files(self.folder)
        with store.opened(self.folder) as stored:
            errors = visit.errors if (visit := stored.last_visit()) else {}
            entries = [with_result(entry, stored, self.folder) for entry in entries]
        return [replace(entry, error=entry.error or errors.get(entry.file)) for entry in entries]

    def last_refresh(self) -> Visit | None:
        """When the project was last refreshed, and what had changed."""
        with store.opened(self.folder) as stored:
            return stored.last_visit()

    def history(self, name: str) -> list[Stored]:
        """Every stored result of one experiment, oldest first, without timelines or segments."""
        with store.opened(self.folder) as stored:
            return stored.history(name)

    def _path(self, name: str) -> Path:
        entries = sorted(from_files(self.folder), key=lambda entry: not entry.error)
        paths = {entry.name: self.folder / entry.file for entry in entries}
        if name not in paths:
            raise InputError(f"there is no experiment {quoted(name)}, only {listed(list(paths)) or 'none'}.")
        return paths[name]


def _time(name: str, given: Moment) -> datetime | date | None:
    with under(name):
        return None if given is None else file.parse_time(given)
