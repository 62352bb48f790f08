"""A project's results, in SQLite. It holds figures and sentences: never a row of data, or a secret.

Every change is one short transaction, so a kill or a full disk leaves what was there before, and writers
take turns. Every store that format 1 has ever allowed must go on opening.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from liftwise.core.errors import InputError
from liftwise.core.messages import Message, Option
from liftwise.core.places import named

NAME = "liftwise.sqlite"
FORMAT = 1
PATIENCE = 120  # seconds to wait for another writer

Record = Mapping[str, Any]

# A night's timelines and curves repeat those of the night before, so `history` does without them.
_TABLES = (
    "CREATE TABLE refreshes (id INTEGER PRIMARY KEY, at TEXT NOT NULL, refresh BLOB NOT NULL)",
    "CREATE TABLE history (id INTEGER PRIMARY KEY, name TEXT NOT NULL, result BLOB NOT NULL)",
    "CREATE INDEX history_by_name ON history (name)",
    "CREATE TABLE latest (name TEXT PRIMARY KEY, result BLOB NOT NULL)",
    "CREATE TABLE frozen (name TEXT, decided TEXT, result BLOB NOT NULL, PRIMARY KEY (name, decided))",
)
_VIEWS = ("timeline", "segments", "adjustments")
_PARTS = " parts"  # no name of a user's can be this key, since those are stripped


@dataclass(frozen=True, kw_only=True)
class Stored:
    """One analysis of one experiment."""

    record: Record  # as in the JSON, with the curves for charts
    at: datetime  # when it was made
    as_of: datetime | None  # the moment that it was made as of, if not `at`
    definition: str  # a digest of all that it was made from, but the data
    evidence: Record | None = None  # what a summary needs of the metric that decides
    standing: Sequence[Sequence[str]] = ()  # what had been reported of it: a kind and a subject each

    @property
    def moment(self) -> datetime:
        return self.as_of or self.at


@dataclass(frozen=True, kw_only=True)
class Visit:
    """One refresh."""

    at: datetime
    as_of: datetime | None
    changes: Sequence[Record]
    errors: Mapping[str, str]  # by the file's path in the project
    unfiled: Sequence[str]  # tests in the exposures that have no file


class Store:
    """One transaction. What is read in it is of one moment."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def latest(self, name: str) -> Stored | None:
        return next(self._results("SELECT result FROM latest WHERE name = ?", name), None)

    def frozen(self, name: str, decided: datetime) -> Stored | None:
        query = "SELECT result FROM frozen WHERE name = ? AND decided = ?"
        return next(self._results(query, name, _stamp(decided)), None)

    def history(self, name: str) -> list[Stored]:
        """Oldest first, without timelines, segments or curves."""
        return list(self._results("SELECT result FROM history WHERE name = ? ORDER BY id", name))

    def last_visit(self) -> Visit | None:
        rows = self._db.execute("SELECT refresh FROM refreshes ORDER BY at DESC, id DESC LIMIT 1")
        return next((Visit(**_unpacked(blob)) for (blob,) in rows), None)

    def add(self, name: str, result: Stored) -> None:
        brief = _packed(vars(result) | {"record": _without_views(without_curves(result.record))})
        self._db.execute("INSERT INTO history (name, result) VALUES (?, ?)", (name, brief))
        self._db.execute("REPLACE INTO latest VALUES (?, ?)", (name, _packed(vars(result))))

    def freeze(self, name: str, decided: datetime, result: Stored) -> None:
        """The first result frozen for a decision stays."""
        values = name, _stamp(decided), _packed(vars(result))
        self._db.execute("INSERT OR IGNORE INTO frozen VALUES (?, ?, ?)", values)

    def add_visit(self, visit: Visit) -> None:
        values = _stamp(visit.at), _packed(vars(visit))
        self._db.execute("INSERT INTO refreshes (at, refresh) VALUES (?, ?)", values)

    def _results(self, query: str, *values: str) -> Iterator[Stored]:
        return (Stored(**_unpacked(blob)) for (blob,) in self._db.execute(query, values).fetchall())


@contextmanager
def opened(folder: Path, *, write: bool = False) -> Iterator[Store]:
    """A project's store, which is committed at the end. A reader makes no file, and finds none empty."""
    path = folder / NAME
    try:
        with closing(_begin(path, write)) as db:
            yield Store(db)
            db.execute("COMMIT")
    except (sqlite3.Error, zlib.error) as error:
        reason = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
        cure = "What it held before is safe."
        if reason.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            cure = "Restore it from a backup, or move it away and refresh to start a new one."
        raise InputError(f"cannot {'write' if write else 'read'} {named(path)}: {error}. {cure}") from None


def _begin(path: Path, write: bool) -> sqlite3.Connection:
    # A reader too opens it for writing if it may, to roll back what a killed writer left half done.
    place = f"{path.absolute().as_uri()}?mode={'rwc' if write else 'rw'}" if write or path.exists() else ""
    db = sqlite3.connect(place or ":memory:", uri=True, timeout=PATIENCE, isolation_level=None)
    try:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            cause = f"{named(path)} has format {found}, but this liftwise reads format {FORMAT}."
            raise InputError(f"{cause} Upgrade liftwise.")
        if not found:
            if db.execute("SELECT 1 FROM sqlite_master").fetchone():
                cure = "Move it out of the project's folder."
                raise InputError(f"{named(path)} is another program's database. {cure}")
            if not write:
                db.close()
                db = sqlite3.connect(":memory:", isolation_level=None)
                db.execute("BEGIN")
            for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                db.execute(statement)
    except BaseException:
        db.close()
        raise
    return db


def without_curves(record: Record) -> Record:
    """A record as the JSON has it."""

    def plain(metric: Record) -> Record:
        arms = [{key: value for key, value in arm.items() if key != "density"} for arm in metric["arms"]]
        return {**metric, "arms": arms}

    return {**record, "metrics": [*map(plain, record["metrics"])]}


def _without_views(record: Record) -> Record:
    metrics = [{key: value for key, value in each.items() if key not in _VIEWS} for each in record["metrics"]]
    return {**record, "metrics": metrics}


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def _packed(values: Record) -> bytes:
    return zlib.compress(json.dumps(_with_options(values), default=_stamp).encode(), 1)


def _with_options(value: Any) -> Any:
    """JSON would forget the options that a sentence names, and its reader could then not respell them."""
    if isinstance(value, Message) and any(type(part) is Option for part in value.parts):
        return {_PARTS: [vars(part) if type(part) is Option else str(part) for part in value.parts]}
    if isinstance(value, dict):  # arms are the bulk of a record, and hold no sentence
        return {key: each if key == "arms" else _with_options(each) for key, each in value.items()}
    return [*map(_with_options, value)] if isinstance(value, list | tuple) else value


def _message(found: dict[str, Any]) -> Any:
    if _PARTS not in found:
        return found
    return Message(*(part if isinstance(part, str) else Option(**part) for part in found[_PARTS]))


def _unpacked(blob: bytes) -> dict[str, Any]:
    values: dict[str, Any] = json.loads(zlib.decompress(blob), object_hook=_message)
    return values | {key: values[key] and datetime.fromisoformat(values[key]) for key in ("at", "as_of")}
