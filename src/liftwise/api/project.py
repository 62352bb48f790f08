"""A project: a folder of experiments that share their tables and metrics, and the store of their results."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Self

from liftwise.api import project_entries
from liftwise.api.project_entries import Entry
from liftwise.core.errors import InputError
from liftwise.experiments import project_file, store
from liftwise.experiments.store import Stored, Visit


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

    @staticmethod
    def is_at(folder: str | PathLike[str]) -> bool:
        return Path(folder, project_file.NAME).is_file()

    def entries(self) -> list[Entry]:
        """Each experiment file, with its stored result and its decision. No query is run."""
        entries = project_entries.from_files(self.folder)
        with store.opened(self.folder) as stored:
            errors = visit.errors if (visit := stored.last_visit()) else {}
            entries = [project_entries.with_result(entry, stored, self.folder) for entry in entries]
        return [replace(entry, error=entry.error or errors.get(entry.file)) for entry in entries]

    def last_refresh(self) -> Visit | None:
        """When the project was last refreshed, and what had changed."""
        with store.opened(self.folder) as stored:
            return stored.last_visit()

    def history(self, name: str) -> list[Stored]:
        """Every stored result of one experiment, oldest first, without timelines or segments."""
        with store.opened(self.folder) as stored:
            return stored.history(name)
