"""Reading the experiment file. Every file that format 1 has ever allowed must go on opening."""

import glob
import os
import re
import tomllib
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any

from liftwise.core.errors import InputError, under
from liftwise.core.periods import as_time, parse_period
from liftwise.decisions.rule import Rule, Stakes
from liftwise.experiments.connection import NO_PASSWORDS, Connection
from liftwise.experiments.definition import Definition
from liftwise.experiments.keys import (
    Reader,
    UnknownKeyError,
    build,
    each,
    field_readers,
    parsed,
    read_table,
    typed,
)
from liftwise.experiments.prior_file import load_prior
from liftwise.experiments.versions import Phase, Stickiness, Version, checked_time
from liftwise.inference.priors import BetaPrior, LiftPrior, NormalPrior
from liftwise.metrics import KINDS, PLAIN
from liftwise.metrics.metric import Metric
from liftwise.scan.study import Events, Exposures, Rows, Scope, Study, Visitors
from liftwise.sources import Database, File

FORMAT = 1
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


def parse(text: str, folder: Path) -> Definition:
    """The experiment that `text` declares, with paths taken from `folder`. No other file is opened."""
    values = _read(parse_toml(text), folder)

    def take(*names: str) -> dict[str, Any]:
        return {name: values[name] for name in names if name in values}

    if len(rows := take("exposures", "rows")) != 1:
        raise InputError("give either [exposures], or [rows] for one table that holds the metrics too.")
    scope = Scope()
    for name, value in take("time_zone", "window", "end").items():
        with under(name):
            scope = replace(scope, **{name: value})
    study = Study(
        rows.popitem()[1],
        values["metrics"],
        by=values.get("segments", ()),
        scope=scope,
        **take("events", "visitors", "memory_limit"),
    )
    return Definition(
        values["name"], study, **take("versions", "stickiness", "ids", "rule", "stakes", "level")
    )


def resolve(study: Study) -> Study:
    """`study` with what the file only named: its database connection and its saved priors."""

    def connected(table: Any) -> Any:
        source = table and table.source
        if not (isinstance(source, Database) and isinstance(source.connection, Connection)):
            return table
        return replace(table, source=replace(source, connection=source.connection.open()))

    def with_prior(metric: Any) -> Any:
        if not isinstance(metric.prior, Path):
            return metric
        return replace(metric, prior=load_prior(metric.prior))

    return replace(
        study,
        metrics=[with_prior(metric) for metric in study.metrics],
        **{name: connected(getattr(study, name)) for name in ("rows", "events", "visitors")},
    )


def _read(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    if "format" not in document:
        raise InputError(f"format is missing. An experiment file begins with: format = {FORMAT}")
    if (declared := typed(int)(document["format"], "format")) != FORMAT:
        cure = "Upgrade liftwise to open it." if declared > FORMAT else f"Write: format = {FORMAT}"
        raise InputError(f"format is {declared}, but this liftwise reads format {FORMAT}. {cure}")
    readers = _readers(folder, None)
    try:
        if "connection" in document:
            readers = _readers(folder, readers["connection"](document["connection"], "connection"))
        return read_table(document, "", readers, required=("name", "metrics"))
    except UnknownKeyError as error:
        name = error.key.rpartition(".")[2]
        if name.lower() in ("password", "pass", "pwd", "token"):
            raise InputError(f"{error.key}: {NO_PASSWORDS}") from None
        if name in readers:
            raise InputError(
                f"{error.key} is an unknown key. Move {name} to the top of the file, above every [table]."
            ) from None
        raise InputError(str(error)) from None


def _readers(folder: Path, connection: Connection | None) -> dict[str, Reader]:
    table = partial(_table, folder=folder, connection=connection)
    phase = partial(build, Phase, start=parsed(parse_time))
    return {
        "format": typed(int),
        "name": typed(str),
        "stickiness": typed(Stickiness),
        "time_zone": typed(str),
        "window": parsed(parse_period),
        "end": parsed(parse_time),
        "segments": typed(list[str]),
        "level": typed(float),
        "memory_limit": typed(str),
        "connection": partial(build, Connection),
        "exposures": partial(table, Exposures),
        "rows": partial(table, Rows),
        "events": partial(table, Events),
        "visitors": partial(table, Visitors),
        "ids": partial(read_table, readers=dict.fromkeys(("user", "session", "page_view"), typed(str))),
        "metrics": each(partial(_metric, folder=folder)),
        "rule": partial(build, Rule),
        "stakes": partial(build, Stakes),
        "versions": each(partial(build, Version, start=parsed(parse_time), phases=each(phase))),
    }


def parse_time(value: Any) -> datetime | date:
    """A TOML date or time, or the same as text."""
    return checked_time(as_time(value))


def _table(kind: type, table: Any, key: str, *, folder: Path, connection: Connection | None) -> Any:
    """A table of exposures, events, rows or visitors. Its `read` key holds the options for its files."""
    table = dict(typed(dict)(table, key))
    known = field_readers(File, path=typed(str))
    del known["path"]
    options = read_table(table.pop("read", {}), f"{key}.read", known)
    with under(f"{key}.read"):
        like = File("", **options)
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
            return _database(text, connection) if connection else replace(like, path=_path(text, folder))

    return build(kind, table, key, source=source, read=typed(dict))


def _database(text: str, connection: Connection) -> Database:
    if _QUERY.match(text):
        return Database(connection, query=text, timeout=connection.timeout)
    return Database(connection, table=text, timeout=connection.timeout)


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


def _metric(table: Any, key: str, *, folder: Path, kind: str | None = None) -> Metric:
    name = typed(dict)(table, key).get("kind", kind)
    if not isinstance(name, str) or name not in KINDS:
        problem = "missing" if name is None else f"{name!r:.60}"
        raise InputError(f"{key}.kind is {problem}. Give one of {', '.join(KINDS)}.")

    def side(value: Any, key: str) -> Any:
        if not isinstance(value, dict):
            return typed(str)(value, key)
        return _metric(value, key, folder=folder, kind=PLAIN.name)

    def prior(value: Any, key: str) -> Any:
        if isinstance(value, str):
            return folder / value  # `resolve` loads it
        if typed(dict)(value, key) and all(isinstance(item, dict) for item in value.values()):
            return {arm: _prior(item, f"{key}.{arm}") for arm, item in value.items()}
        return _prior(value, key)

    sides = dict.fromkeys(KINDS[name].metric.parts, side)
    return build(KINDS[name].metric, table, key, kind=typed(str), prior=prior, covariate=_covariate, **sides)


def _covariate(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return read_table(value, key, {"look_back": parsed(parse_period)}, ["look_back"])["look_back"]
    return typed(str)(value, key)


def _prior(table: dict[str, Any], key: str) -> Any:
    likeliest = (
        "normal" if {"mean", "sd"} & set(table) else "lift" if {"scale", "df"} & set(table) else "beta"
    )
    family = table.get("family", likeliest)
    if not isinstance(family, str) or family not in _PRIORS:
        raise InputError(f"{key}.family should be one of {', '.join(_PRIORS)}.")
    return build(_PRIORS[family], table, key, family=typed(str))
