"""`liftwise.toml`, and what an experiment file takes from it.

Each part is read only when an experiment uses it, so a fault in one metric stops only those that name it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from liftwise.core.errors import InputError, under
from liftwise.core.wording import listed, quoted
from liftwise.decisions.rule import Rule, Stakes
from liftwise.experiments import file, storage
from liftwise.experiments.connection import Connection
from liftwise.experiments.definition import Definition
from liftwise.experiments.keys import UnknownKeyError, required_keys, typed
from liftwise.metrics import KINDS
from liftwise.metrics.metric import Metric
from liftwise.scan.study import Events, Rows, Scope

NAME = "liftwise.toml"
_OWN = ("name", "versions", "decision", "hypothesis")  # what only an experiment can say
_ROWS = {"exposures", "rows"}


@dataclass(frozen=True)
class Defaults:
    """A project's file, with its top-level keys checked."""

    folder: Path
    document: dict[str, Any]

    @classmethod
    def load(cls, folder: Path) -> Self:
        text = storage.read(folder / NAME)
        with under(NAME):
            return cls(folder, _document(text))

    def rows(self) -> Rows | None:
        """The exposures of all the experiments."""
        rows: Rows | None = next(iter(self.read(_ROWS).values()), None)
        return rows

    def scope(self) -> Scope:
        """Only the time zone, which is that of dates given for the whole project."""
        with under(NAME), under("time_zone"):
            return Scope(**file.read({"time_zone": self.document.get("time_zone", "UTC")}, self.folder, None))

    def read(
        self, keys: Collection[str], connection: Connection | None = None, **instead: Any
    ) -> dict[str, Any]:
        """The values of some top-level keys, once others have been put `instead` of the project's."""
        document = {key: value for key, value in (self.document | instead).items() if key in keys}
        with under(NAME):
            connection = connection or file.connection_of(self.document, self.folder)
            return file.read(document, self.folder, connection)

    def metric(self, name: str, key: str) -> Metric:
        defined = self.document.get("metrics", {})
        if name not in defined:
            near = get_close_matches(name, defined, 1)
            known = listed(list(defined)) or "none"
            cure = f"Did you mean {quoted(near[0])}?" if near else f"It has {known}."
            raise InputError(f"{key} is {quoted(name):.200}, but {NAME} has no such metric. {cure}")
        with under(NAME), file.explained():
            table = {"name": name} | typed(dict)(defined[name], f"metrics.{name}")
            return file.read_metric(table, f"metrics.{name}", folder=self.folder)


def folder_of(path: Path) -> Path | None:
    """The project that a file is in: the nearest folder above it that has a `liftwise.toml`."""
    return next((folder for folder in path.resolve().parents if (folder / NAME).is_file()), None)


def parse(text: str, path: Path) -> Definition:
    """The experiment that `text`, the content of `path`, declares."""
    # Through any symlink: an experiment has the same data wherever it is linked from.
    folder, document = path.resolve().parent, file.parse_toml(text)
    if path.name == NAME and "name" not in document:
        raise InputError("this is a project's file. Name one of its experiment files, or refresh its folder.")
    file.require_format(document)
    project = None if _stands_alone(document) else folder_of(path)
    if project:
        return file.definition(_Heir(document, folder, Defaults.load(project)).values())
    if any(isinstance(metric, str) for metric in _listed_metrics(document)):
        raise InputError(
            f"metrics are given by name, but there is no {NAME} in this folder or above it to define them. "
            "Write one with `liftwise init`, or define each here under [[metrics]]."
        )
    connection = file.connection_of(document, folder)
    return file.definition(file.read(document, folder, connection, required=("name", "metrics")))


@lru_cache(maxsize=4)
def _document(text: str) -> dict[str, Any]:
    document = file.parse_toml(text)
    file.require_format(document)
    known = [key for key in file.KEYS if key not in _OWN]
    with file.explained():
        for key in document:
            if key in _OWN:
                raise InputError(f"{key} belongs in an experiment's own file.")
            if key not in known:
                raise UnknownKeyError(key, known)
    if not isinstance(document.get("metrics", {}), dict):
        raise InputError("metrics should be a table of them by name, each under [metrics.NAME].")
    typed(dict)(document.get("tables", {}), "tables")
    return document


def _listed_metrics(document: dict[str, Any]) -> list[Any]:
    metrics = document.get("metrics")
    return metrics if isinstance(metrics, list) else []


def _stands_alone(document: dict[str, Any]) -> bool:
    """A file that names its own sources and metrics means the same in a project as out of one."""
    metrics, tables = _listed_metrics(document), document.get("tables")
    own = [None, "events"] if "events" in document else [None]
    own += list(tables) if isinstance(tables, dict) else []
    return (
        any(_is_whole(file.SOURCES[key], document.get(key)) for key in _ROWS)
        and bool(metrics)
        and all(isinstance(metric, dict) and metric.get("table") in own for metric in metrics)
    )


def _is_whole(kind: type, table: Any) -> bool:
    return isinstance(table, dict) and set(required_keys(kind)) <= table.keys()


@dataclass(frozen=True)
class _Heir:
    """An experiment file in a project."""

    own: dict[str, Any]
    folder: Path
    project: Defaults

    def values(self) -> dict[str, Any]:
        """The file's, with the project's wherever it gives none."""
        own, shared = self.own, self.project.document
        for key in ("name", "metrics"):
            if key not in own:
                raise InputError(f"{key} is missing.")
        given = enumerate(typed(list)(own["metrics"], "metrics"), 1)
        metrics = [self._metric(metric, f"metrics[{number}]") for number, metric in given]
        values = {"metrics": metrics, "tables": self._tables(metrics), **self._sources()}
        settings = {key: value for key, value in own.items() if key not in values}
        for key in {"rule", "stakes", "ids"} & own.keys() & shared.keys():
            self.project.read([key])  # so that a fault of the project's is laid at its door
            settings[key] = _laid_over(shared[key], typed(dict)(own[key], key))
        values |= self.project.read(shared.keys() - {*own, *values, *file.SOURCES})
        values |= file.read(settings, self.folder, None)
        if "stakes" in values and metrics and "value" not in own.get("stakes", {}):
            values["stakes"] = _fitted(values["stakes"], metrics[0], is_own="stakes" in own)
        return values

    def _metric(self, given: Any, key: str) -> Metric:
        """A name; a definition; or a name with what differs here, such as a margin."""
        if isinstance(given, str):
            return self.project.metric(given, key)
        like = None
        if isinstance(given, dict) and "kind" not in given and isinstance(given.get("name"), str):
            like = self.project.metric(given["name"], f"{key}.name")
        with file.explained():
            return file.read_metric(given, key, folder=self.folder, like=like)

    def _sources(self) -> dict[str, Any]:
        shared = self.project.document.keys() - (_ROWS if _ROWS & self.own.keys() else set())
        return {
            key: self._table(kind, self.own.get(key), key, partial(self._their_source, key))
            for key, kind in file.SOURCES.items()
            if key in self.own or key in shared
        }

    def _tables(self, metrics: Sequence[Metric]) -> dict[str, Any]:
        """Only those that the metrics name, if they all do."""
        own = typed(dict)(self.own.get("tables", {}), "tables")
        named = {side.table for metric in metrics for side in metric.sides}
        names = [*dict.fromkeys([*self.project.document.get("tables", {}), *own])]
        if "events" in self.own:  # which is the table of any metric that names none
            names = [name for name in names if name in own or name in named - {"events"}]
        elif named <= set(names):
            names = [name for name in names if name in named]
        return {
            name: self._table(Events, own.get(name), f"tables.{name}", partial(self._their_table, name))
            for name in names
        }

    def _table(self, kind: type, given: Any, key: str, theirs: Callable[[], Any]) -> Any:
        """The project's table, with the file's keys laid over it. One that is whole does without it."""
        if given is None:
            return theirs()
        like = None if _is_whole(kind, given) else theirs()
        own = file.connection_of(self.own, self.folder)
        connection = own or self.project.read(["connection"]).get("connection")
        with file.explained():
            return file.read_source(kind, given, key, folder=self.folder, connection=connection, like=like)

    def _their_source(self, key: str, **instead: Any) -> Any:
        own = file.connection_of(self.own, self.folder)  # which serves the project's tables too
        return self.project.read([key], own, **instead).get(key)

    def _their_table(self, name: str) -> Any:
        tables = self.project.document.get("tables", {})
        return self._their_source("tables", tables={name: tables[name]})[name] if name in tables else None


def _laid_over(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in theirs.items() if key not in Rule.displaced(ours)} | ours


def _fitted(stakes: Stakes, deciding: Metric, *, is_own: bool) -> Stakes | None:
    """A project's stakes serve tests of every metric. So they take none for money, and value only a rate."""
    kind = KINDS[deciding.kind]
    if kind.is_rate and stakes.value and not deciding.value:
        return stakes
    is_priced = deciding.value or kind.is_money or (is_own and kind.adds_up)
    return replace(stakes, value=None) if is_priced else None
