"""A query as a chain of named steps, and the keys that tell one cell from another."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlglot import exp, parse_one

from liftwise.metrics.aggregates import Sql
from liftwise.scan.reading import Reader
from liftwise.sources.backends.profile import Profile
from liftwise.sources.fragments import micros

# A unit's status. The last two are for an alias that two arms claim, and for arms like "undefined".
KEPT, INCOMPLETE, CONFLICTED, LATE, CONTESTED, STRAY = range(6)
NO_DAY = "CAST(NULL AS INT)"

Branch = tuple[str, Sql]  # a step that is grouped into cells, and what is summed of it


class Merge(NamedTuple):
    """How a unit's rows come to one figure."""

    function: str
    of_row: str


def counts(condition: str) -> Merge:
    return Merge("COUNT", f"CASE WHEN {condition} THEN 1 END")


def grouped(merges: Mapping[str, Merge]) -> Sql:
    return {alias: f"{function}({of_row})" for alias, (function, of_row) in merges.items()}


class Gates:
    """When each metric's window closes. Metrics with the same wait and reach share a column.

    It holds the day on which the unit's window closed, or NULL while that is open.
    """

    def __init__(self, reader: Reader) -> None:
        waits = {name: reader.recipe.wait(name) for name in reader.recipe.stages}
        own = {name: (micros(wait), reader.reach[name]) for name, wait in waits.items() if wait}
        self.columns = {f"ready{number}": gate for number, gate in enumerate(dict.fromkeys(own.values()))}
        aliases = {gate: alias for alias, gate in self.columns.items()}
        self.of = {name: aliases[gate] for name, gate in own.items()}


class Steps:
    """A method that adds a step takes the name of the one before, and returns that of the new one."""

    def __init__(self, reader: Reader, profile: Profile) -> None:
        self.reader, self.recipe, self.study = reader, reader.recipe, reader.recipe.study
        self.profile = profile
        self.steps: dict[str, exp.Query] = {}
        self.gates = Gates(reader)
        rows, scope = self.study.rows, self.study.scope
        self.test = ["test_name"] if rows.test else []
        self.unit = [*self.test, "unit_key"]
        self.segments = [f"by{number}" for number in range(len(self.study.by))]
        # Beyond its test, arm and segments, what tells one cell from another.
        self.places = [
            *(["status"] if rows.unit or rows.time or rows.count or self.study.visitors else []),
            *(["rival"] if rows.unit else []),
            *(["phase"] if scope.phases else []),
            *(["arrived"] if rows.time else []),
            *(["since"] if self.recipe.timeline else []),
            *self.gates.columns,
        ]
        self.changing = bool(self.recipe.growing)

    def add(self, name: str, step: exp.Query) -> str:
        # Prefixed, so as not to hide a user's table of the same name.
        self.steps[f"lw_{name}"] = step
        return f"lw_{name}"

    def extend(self, name: str, step: str, columns: Sql) -> str:
        return self.add(name, pick(step, "*", *named(columns))) if columns else step

    def finish(self, query: exp.Select) -> exp.Select:
        for name, step in self.steps.items():
            query.with_(name, step, copy=False)
        return query

    def day(self, time: str) -> exp.Expr:
        return self.reader.engine.day(parse_one(time), self.study.scope.time_zone)

    def closed(self, metric: str) -> list[str]:
        """The conditions under which a metric counts a unit."""
        gate = self.gates.of.get(metric)
        kept = f"status = {KEPT}" if "status" in self.places else "arm IS NOT NULL"
        return [kept, *([f"{gate} IS NOT NULL"] if gate else [])]


def pick(step: str, *columns: str | exp.Expr) -> exp.Select:
    """Text is parsed in one go, which is quicker than a column at a time. Expression trees come after it."""
    texts = ", ".join(column for column in columns if isinstance(column, str))
    query = parse_one(f"SELECT {texts} FROM {step}", into=exp.Select)
    return query.select(*(column for column in columns if not isinstance(column, str)), copy=False)


def merged(parts: Iterable[Sql]) -> Sql:
    return {alias: sql for part in parts for alias, sql in part.items()}


def named(columns: Sql) -> list[str]:
    return [sql if sql == alias else f"{sql} AS {alias}" for alias, sql in columns.items()]


def alike(left: str, right: str, keys: Iterable[str]) -> str:
    return " AND ".join(f"{left}.{key} = {right}.{key}" for key in keys)


def counting(condition: str) -> str:
    return f"COUNT(CASE WHEN {condition} THEN 1 END)"
