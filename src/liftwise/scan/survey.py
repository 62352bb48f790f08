"""Which tests a table of exposures holds, and when each last had a row."""

from datetime import UTC, datetime, timedelta

from sqlglot import exp, select

from liftwise.scan.study import Rows, Scope
from liftwise.sources.backends.engine import Engine
from liftwise.sources.backends.registry import connect
from liftwise.sources.descriptions import Progress
from liftwise.sources.fragments import micros

MOST_TESTS = 10_000
_EPOCH = datetime.fromtimestamp(0, UTC)


def last_seen(
    rows: Rows, scope: Scope, progress: Progress | None = None
) -> dict[str | None, datetime | None]:
    """By test, or under None where the rows name none. Rows after the scope's `as_of` are left out."""
    with connect([rows.source], progress=progress) as engine:
        return last_seen_in(engine, rows, scope)


def last_seen_in(
    engine: Engine, rows: Rows, scope: Scope, copy: exp.Table | None = None
) -> dict[str | None, datetime | None]:
    table = engine.open(rows.source, [column for column in (rows.arm, rows.test, rows.time) if column])

    def build() -> exp.Query:
        test = table.label(rows.test) if rows.test else exp.cast(exp.null(), "text")
        time = table.timestamp(rows.time, scope.time_zone) if rows.time else exp.cast(exp.null(), "bigint")
        kept = select(test.as_("test_name"), time.as_("seen_at")).from_(table.relation_as(copy))
        kept = kept.where(table.filter(rows.where, scope.time_zone)) if rows.where else kept
        tests = select("test_name", "MAX(seen_at) AS seen_at").from_(kept.subquery("kept"))
        if rows.time and (cutoff := scope.after(scope.as_of)):
            tests = tests.where(f"seen_at < {micros(cutoff)}")
        return tests.group_by("test_name").order_by("test_name").limit(MOST_TESTS)

    return {
        name: _EPOCH + timedelta(microseconds=int(time)) if time is not None and time == time else None
        for name, time in zip(*engine.run(build).values(), strict=True)
    }
