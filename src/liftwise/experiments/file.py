"""Reading the experiment file. Every file that format 1 has ever allowed must go on opening."""

import glob
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from datetime import date, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

from liftwise.core.errors import InputError, under
from liftwise.core.options import declared, hints
from liftwise.core.periods import as_time, parse_period
from liftwise.decisions.rule import Rule, Stakes
from liftwise.experiments.connection import NO_PASSWORDS, Connection
from liftwise.experiments.decision import Decision
from liftwise.experiments.definition import Definition
from liftwise.experiments.keys import (
    Reader,
    UnknownKeyError,
    build,
    by_name,
    each,
    field_readers,
    parsed,
    read_table,
    typed,
)
from liftwise.experiments.prior_file import with_saved_prior
from liftwise.experiments.versions import Phase, Stickiness, Version, checked_time
from liftwise.inference.priors import BetaPrior, LiftPrior, NormalPrior
from liftwise.metrics import KINDS, PLAIN
from liftwise.metrics.metric import Metric, both
from liftwise.scan.study import Attributes, Events, Exposures, Identities, Rows, Scope, Study, Visitors
from liftwise.sources import Database, File

FORMAT = 1
SOURCES: dict[str, type] = {
    "exposures": Exposures,
    "rows": Rows,
    "events": Events,
    "visitors": Visitors,
    "attributes": Attributes,
    "identities": Identities,
}
_SCOPE = [option.name for option in declared(Scope, without=("start",))]  # a version has the start
_PRIORS: dict[str, type] = {"beta": BetaPrior, "normal": NormalPrior, "lift": LiftPrior}
_QUERY = re.compile(r"\s*(select\s|with\s|\(|--|/\*)", re.IGNORECASE)

MAX_KEY_PARTS = 16
MAX_TABLES = 100_000
# Nothing here needs its closing mark, or backtracks, so the time is linear whatever the text.
_TEXT_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_DOTTED_KEY = re.compile(r"(?:^|[\[{,])([\w \t-]*+\.[\w \t.-]*+)", re.MULTILINE)


def parse_toml(text: str) -> dict[str, Any]:
    # tomllib takes memory by the square of a key's parts, and a kilobyte for each table that a dot makes.
    bare = _TEXT_OR_COMMENT.sub("x", text.removeprefix("\ufeff"))
    dots = [key.count(".") for key in _DOTTED_KEY.findall(bare)]
    if max(dots, default=0) >= MAX_KEY_PARTS:
        raise InputError(f"this TOML has a key of more than {MAX_KEY_PARTS} parts, which is the limit.")
    if re.search(r"(?<!\w)\w{5000}", bare):  # a number takes 150 bytes a digit
        raise InputError("this TOML has a number or a key of 5,000 characters or more, which is the limit.")
    if sum(dots) + bare.count("[") + bare.count("{") > MAX_TABLES:
        raise InputError(f"this TOML has more than {MAX_TABLES:,} tables and lists, which is the limit.")
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise InputError(f"this is not valid TOML: {error}.") from None
    except RecursionError:
        raise InputError("this TOML is nested too deeply.") from None


def definition(values: dict[str, Any]) -> Definition:
    """The experiment that a file's values declare."""

    def take(*names: str) -> dict[str, Any]:
        return {name: values[name] for name in names if name in values}

    if len(rows := take("exposures", "rows")) != 1:
        raise InputError("give either [exposures], or [rows] for one table that holds the metrics too.")
    scope = Scope()
    for name, value in take(*_SCOPE).items():
        with under(name):
            scope = replace(scope, **{name: value})
    logs = take(*(name for name in SOURCES if name not in rows))
    if tables := values.get("tables"):
        if "events" in logs and "events" in tables:
            raise InputError("[events] and [tables.events] are one table. Give only one of them.")
        logs["events"] = take("events") | tables
    (table,) = rows.values()
    study = Study(
        _of_test(table, values["name"]),
        values["metrics"],
        by=values.get("segments", ()),
        scope=scope,
        **logs,
        **take("memory_limit"),
    )
    own = (each.name for each in fields(Definition) if each.kw_only)
    return Definition(values["name"], study, all_rows=table if table.test else None, **take(*own))


def _of_test(rows: Rows, name: str) -> Rows:
    """One experiment's rows, where a table holds those of many."""
    if not rows.test:
        return rows
    column, text = rows.test.replace('"', '""'), name.strip().replace("'", "''")
    own = f"""CAST("{column}" AS TEXT) = '{text}'"""  # as text, even if the name looks like a date
    return replace(rows, test=None, where=both(own, rows.where))


def resolve(study: Study) -> Study:
    """`study` with what the file only named: its database connection and its saved priors."""
    return replace(study, metrics=[*map(with_saved_prior, study.metrics)]).with_parts(connected)


def connected(table: Any) -> Any:
    """The table, with its connection open."""
    opened = cache(Connection.open)  # once, however many tables are stacked

    def within(source: Any) -> Any:
        if isinstance(source, list | tuple):
            return [*map(within, source)]
        if isinstance(source, Database) and isinstance(source.connection, Connection):
            return replace(source, connection=opened(source.connection))
        return source

    return replace(table, source=within(table.source))


def require_format(document: dict[str, Any]) -> None:
    if "format" not in document:
        raise InputError(f"format is missing. An experiment file begins with: format = {FORMAT}")
    if (given := typed(int)(document["format"], "format")) != FORMAT:
        cure = "Upgrade liftwise to open it." if given > FORMAT else f"Write: format = {FORMAT}"
        raise InputError(f"format is {given}, but this liftwise reads format {FORMAT}. {cure}")


def connection_of(document: dict[str, Any], folder: Path) -> Connection | None:
    if "connection" not in document:
        return None
    with explained():
        return build(Connection, document["connection"], "connection").beside(folder)


def read(
    document: dict[str, Any], folder: Path, connection: Connection | None, required: Collection[str] = ()
) -> dict[str, Any]:
    """The values of a file's keys, with paths taken from `folder`. No other file is opened."""
    with explained():
        return read_table(document, "", _readers(folder, connection), required)


@contextmanager
def explained() -> Iterator[None]:
    """Say more of an unknown key, where it is a password or is only in the wrong place."""
    try:
        yield
    except UnknownKeyError as error:
        name = error.key.rpartition(".")[2]
        if name.lower() in ("password", "pass", "pwd", "token"):
            raise InputError(f"{error.key}: {NO_PASSWORDS}") from None
        if name in KEYS:
            raise InputError(
                f"{error.key} is an unknown key. Move {name} to the top of the file, above every [table]."
            ) from None
        raise InputError(str(error)) from None


def _readers(folder: Path, connection: Connection | None) -> dict[str, Reader]:
    table = partial(read_source, folder=folder, connection=connection)
    time = parsed(parse_time)
    phase = partial(build, Phase, start=time)
    return {
        "format": typed(int),
        "name": typed(str),
        "owner": typed(str),
        "hypothesis": typed(str),
        "tags": typed(list[str]),
        "stickiness": typed(Stickiness),
        **{name: _of_scope(name) for name in _SCOPE},
        "segments": typed(list[str]),
        "level": typed(float),
        "memory_limit": typed(str),
        "connection": lambda given, key: build(Connection, given, key).beside(folder),
        **{name: partial(table, kind) for name, kind in SOURCES.items()},
        "tables": by_name(partial(table, Events)),
        "ids": partial(read_table, readers=dict.fromkeys(("user", "session", "page_view"), typed(str))),
        "metrics": each(partial(read_metric, folder=folder)),
        "rule": partial(build, Rule),
        "stakes": partial(build, Stakes),
        "versions": each(partial(build, Version, start=time, phases=each(phase))),
        "decision": partial(build, Decision, at=time, as_of=time),
    }


def _of_scope(name: str) -> Reader:
    types = get_args(hint := hints(Scope)[name])
    if date in types:
        return parsed(parse_time)
    return parsed(parse_period) if timedelta in types else typed(hint)


def parse_time(value: Any) -> datetime | date:
    """A TOML date or time, or the same as text."""
    return checked_time(as_time(value))


def read_source(
    kind: type, table: Any, key: str, *, folder: Path, connection: Connection | None, like: Any = None
) -> Any:
    """One of `SOURCES`, perhaps as changes to another that it is `like`. `read` holds its files' options."""
    table = dict(typed(dict)(table, key))
    if like and "read" in table and "source" not in table:
        raise InputError(f"{key}.read is for a source of this file's own. Give {key}.source too.")
    known = field_readers(File, path=typed(str))
    del known["path"]
    options = read_table(table.pop("read", {}), f"{key}.read", known)
    with under(f"{key}.read"):
        plain = File("", **options)
    if options and connection:
        raise InputError(
            f"{key}.read is for files, but with a [connection] each source is a table or a query."
        )

    def source(value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [source(item, key) for item in value]
        if isinstance(value, dict):
            return {arm: source(item, f"{key}.{arm}") for arm, item in value.items()}
        text = typed(str)(value, key)
        with under(key):
            return _database(text, connection) if connection else replace(plain, path=_path(text, folder))

    built: Any = build(kind, table, key, like, source=source, read=typed(dict))
    if like and "where" in table:  # the project's filter, say of bots, is not lost by adding one
        return replace(built, where=both(like.where, built.where))
    return built


def _database(text: str, connection: Connection) -> Database:
    query, table = (text, None) if _QUERY.match(text) else (None, text)
    return Database(connection, table=table, query=query, timeout=connection.timeout)


def _path(text: str, folder: Path) -> Path:
    if not text.strip() or "\0" in text:
        raise InputError("give the path of a file, a folder or a glob.")
    if "://" in text or (_QUERY.match(text) and re.search(r"\sfrom\s", text, re.IGNORECASE)):
        raise InputError("this is not a path. Name the database under [connection], and its table here.")
    text = os.path.expanduser(text)  # noqa: PTH111 - Path raises where there is no such user
    path = folder / text
    # The folder's own name is never a pattern.
    literal = os.path.lexists(path) if glob.has_magic(text) else True
    return path if literal else Path(glob.escape(str(folder))) / text


def read_metric(
    table: Any, key: str, *, folder: Path, kind: str | None = None, like: Metric | None = None
) -> Metric:
    name = typed(dict)(table, key).get("kind", like.kind if like else kind)
    if not isinstance(name, str) or name not in KINDS:
        problem = "missing" if name is None else f"{name!r:.60}"
        raise InputError(f"{key}.kind is {problem}. Give one of {', '.join(KINDS)}.")

    def side(value: Any, key: str) -> Any:
        if not isinstance(value, dict):
            return typed(str)(value, key)
        return read_metric(value, key, folder=folder, kind=PLAIN.name)

    def prior(value: Any, key: str) -> Any:
        if isinstance(value, str):
            return folder / value  # `resolve` loads it
        if typed(dict)(value, key) and all(isinstance(item, dict) for item in value.values()):
            return {arm: _prior(item, f"{key}.{arm}") for arm, item in value.items()}
        return _prior(value, key)

    holder = KINDS[name].metric
    sides = dict.fromkeys(holder.parts, side)
    return build(holder, table, key, like, kind=typed(str), prior=prior, covariate=_covariate, **sides)


def _covariate(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return [_one_covariate(item, f"{key}[{number}]") for number, item in enumerate(value, 1)]
    return _one_covariate(value, key)


def _one_covariate(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return read_table(value, key, {"look_back": parsed(parse_period)}, ["look_back"])["look_back"]
    return typed(str)(value, key)


def _prior(table: dict[str, Any], key: str) -> Any:
    has = table.keys()
    likeliest = "normal" if has & {"mean", "sd"} else "lift" if has & {"scale", "df"} else "beta"
    family = table.get("family", likeliest)
    if not isinstance(family, str) or family not in _PRIORS:
        raise InputError(f"{key}.family should be one of {', '.join(_PRIORS)}.")
    return build(_PRIORS[family], table, key, family=typed(str))


KEYS = tuple(_readers(Path(), None))
