"""Cells, filters and formulas mean the same on every engine. Each test asks much in one query."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from sqlglot import exp
from support.engines import ENGINES, on
from support.logs import generate

import liftwise as lw
from liftwise.sources.backends.registry import connect

UUID = "0b7e5c1a-9d3f-4e2b-8a6c-1f2e3d4c5b6a"
NIL = "00000000-0000-0000-0000-000000000000"


def evaluate(site, columns, expressions):
    """For each expression that `expressions(table)` gives by name, its value in each row."""
    size = max(map(len, columns.values()))
    padded = {
        name: [*v, *[None] * (size - len(v))] if isinstance(v, list) else v for name, v in columns.items()
    }
    source = site.load(pa.table({"n": range(size), **padded}))
    with connect([source]) as engine:
        table = engine.open(source)

        def build():
            values = (value.as_(f"c{at}") for at, value in enumerate(expressions(table).values()))
            return exp.select(table.id("n").as_("place"), *values).from_(table.relation).order_by("place")

        _, *found = engine.run(build).values()
        names = expressions(table)
    return {
        name: [None if v != v else v for v in own.tolist()] for name, own in zip(names, found, strict=True)
    }


def kept(site, columns, conditions):
    def cases(table):
        return {name: exp.case().when(test, "1").else_("0") for name, test in conditions(table).items()}

    return {name: np.flatnonzero(own).tolist() for name, own in evaluate(site, columns, cases).items()}


def micros(moment):
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


CELLS = [
    (
        "label",
        [" NA ", "007", "", "it's 100%", "a\\b", "$x {0}"],
        ["NA", "007", None, "it's 100%", "a\\b", "$x {0}"],
    ),
    ("label", [1], ["1"]),
    ("label", [1.5], ["1.5"]),
    ("id", [7.0, 1e15], [7, 10**15]),
    (
        "id",
        ["7.0", " a ", "1.0000981E7", "1.0E7", "1e+05", "1e5"],
        ["7", "a", "10000981", "10000000", "100000", "1e5"],
    ),
    ("id", ["NULL", "NaN", " None ", "N/A", "undefined", "\\N", "[object Object]", NIL], []),
    ("id", [UUID.upper(), "{" + UUID.upper() + "}", f" {UUID}", "A.b+c@x.io"], [UUID] * 3 + ["A.b+c@x.io"]),
    ("number", [True, False], [1, 0]),
    ("number", ["1e3", " 2 ", "NA", "9.99", "+.5"], [1000, 2, None, 9.99, 0.5]),
    ("number", ["1.234,5 €", "-3"], [1234.5, -3]),
    ("flag", [True, False], [1, 0]),
    ("flag", [1, 0], [1, 0]),
    ("flag", ["Yes", "FALSE", "1.0", ""], [1, 0, 1]),
]


def test_cells_read_as_in_files(site):
    columns = {f"x{at}": values for at, (_, values, _) in enumerate(CELLS)}
    found = evaluate(
        site,
        columns,
        lambda table: {at: getattr(table, role)(f"X{at}") for at, (role, *_) in enumerate(CELLS)},
    )
    assert found == {at: [*right, *[None] * (8 - len(right))] for at, (*_, right) in enumerate(CELLS)}


def test_success_formulas_and_json(site):
    key = "a key" if site.name == "spark" else "it's a key"  # Spark's paths cannot hold a quote
    columns = {"said": [" OUI ", "non", "", "2.0"], "code": [2, 1, None, 2], "won": [True, False, None, True]}
    columns |= {"amount": [9, 4, None, 0], "refund": ["1.5", "", "2", "0"]}
    columns["doc"] = ['{"cart": {"total": 2.5}}', "", f'{{"{key}": "a"}}', '{"cart": {"total": null}}']
    right = {
        "words": (lambda t: t.flag("said", ["oui", "si"]), [1, 0, None, 0]),
        "a number in text": (lambda t: t.flag("said", 2), [0, 0, None, 1]),
        "a number as typed": (lambda t: t.flag("code", "2"), [1, 0, None, 1]),
        "false": (lambda t: t.flag("won", False), [0, 1, None, 0]),
        "difference": (lambda t: t.number("amount - refund"), [7.5, None, None, 0]),
        "blank is 0": (lambda t: t.number("2 * (amount - refund)", blank_is_zero=True), [15, 8, -4, 0]),
        "quotient": (lambda t: t.number("amount / refund", blank_is_zero=True), [6, None, None, None]),
        "integers": (lambda t: t.number("code / 3"), [2 / 3, 1 / 3, None, 2 / 3]),
        "greatest": (lambda t: t.number("greatest(amount, refund)"), [9, 4, 2, 0]),
        "nested": (lambda t: t.number("doc.cart.total"), [2.5, None, None, None]),
        "odd key": (lambda t: t.label(f"doc.{key}"), [None, None, "a", None]),
        "misspelt": (lambda t: exp.convert(int(t.has("doc.cart.totl"))), [0] * 4),
    }
    found = evaluate(site, columns, lambda table: {name: read(table) for name, (read, _) in right.items()})
    assert found == {name: values for name, (_, values) in right.items()}


@pytest.mark.parametrize("zone", ["CET", "America/Los_Angeles"])
def test_times_and_their_bounds_ignore_the_sessions_zone(site, zone):
    """With hours that the clocks skip, and hours that they show twice, which are read as the later."""
    texts = ["03-08 02:30:00.123456", "03-29 02:30", "07-01 23:30", "10-25 02:30", "11-01 01:30"]
    walls = [datetime.fromisoformat(f"2026-{text}") for text in texts]
    instants = [
        max(w.replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC) for fold in (0, 1)) for w in walls
    ]
    days = [wall.date() for wall in walls]
    columns = {
        "instant": instants,
        "text": [wall.isoformat() for wall in walls],
        "zulu": [time.isoformat().replace("+00:00", "Z") for time in instants],
        "offset": [time.astimezone(ZoneInfo("America/St_Johns")).isoformat() for time in instants],
        "unix": list(map(micros, instants)),
        "day": [*days, None],
    } | ({} if site.name in ("clickhouse", "spark") else {"naive": walls})  # where Arrow's become instants

    def times(table):
        bounds = {name: table.during(name, instants[1], instants[4], zone) for name in columns}
        within = {f"{name} within": exp.case().when(test, "1").else_("0") for name, test in bounds.items()}
        return {name: table.timestamp(name, zone) for name in columns} | within

    found = evaluate(site, columns, times)
    midnights = [datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(zone)) for day in days]
    for name in columns:
        right = midnights if name == "day" else instants
        assert found[name] == [*map(micros, right), None], name
        assert found[f"{name} within"] == [*(instants[1] <= time < instants[4] for time in right), True], name


FILTERS = {
    "text = 'UK'": [0],
    "text <> 'uk' and text >= 'a'": [2, 3],
    "text ilike 'u_' or upper(text) = 'É_1'": [0, 1, 3],
    "text = 'a\\b'": [2],
    "text like '%!_%' escape '!'": [3],
    "text not like 'U%'": [1, 2, 3],
    "contains(text, '\\') or starts_with(text, 'U') or ends_with(text, '.')": [0, 2],
    "text ~ '_\\d$'": [3],
    "length(text) = 3 and left(text, 1) || right(text, 1) = 'é1'": [3],
    "whole / 2 = 3.5": [0],
    "1 / whole is null": [2, 4],
    "whole % 2 = -1 or price % 2 = 0.5": [1, 2],
    "whole not in (7, 0)": [1, 3],
    f"whole = {2**62 + 1} or whole = '7'": [0, 3],
    f"whole = {2**62}": [],
    "price >= 9.99": [0, 3],
    "price = 9.99 or price between 0.1 and 0.2": [0, 1],
    "round(price) = 3": [2],
    "digits > 9": [1, 3],
    "coalesce(digits, 0) < price": [0, 2],
    "won": [0, 2],
    "won is not true": [1, 3, 4],
    "case when won then whole else digits end = 10": [1],
    "text is distinct from 'UK'": [1, 2, 3, 4],
    "extract(hour from seen) = 8": [0],
    "seen::date = '2026-07-02'": [0, 1],
    "dayofweek(seen) = 0 and isodow(seen) = 7 and day(seen) = 1 and month(seen) = 2 and year(seen) = 2026": [
        2
    ],
    "seen >= '2026-07-02 09:00'": [1, 3],
    "seen >= joined + interval 1 day": [1],
}


def test_filters_keep_the_same_rows(site):
    times = ["2026-07-01T23:30Z", "2026-07-02T14:59Z", "2026-01-31T15:00Z", "2026-07-02T15:00Z"]
    columns = {
        "text": ["UK", "uk", "a\\b", "é_1"],
        "whole": [7, -7, 0, 2**62 + 1],
        "price": pa.array([9.99, 0.1, 2.5, 100, None], pa.float32()),
        "digits": ["9", "10", "", "1e2"],
        "won": [True, False, True, False],
        "seen": list(map(datetime.fromisoformat, times)),
        "joined": [date(2026, 7, 2), date(2026, 7, 1)],
    }
    if site.name in ("snowflake", "bigquery"):  # which have no 32-bit floats
        columns["price"] = [9.99, 0.1, 2.5, 100, None]
    assert (
        kept(site, columns, lambda table: {text: table.filter(text, "Asia/Tokyo") for text in FILTERS})
        == FILTERS
    )


BAD = {"flag": [1, 2], "words": ["1", "many"], "doubt": ["1", "1,234"], "id": ["1", "1.23457E+18"]}
BAD |= {"time": ["2026-02-01", "2026-02-30"], "huge": [1.0, 1e200]}


@pytest.mark.parametrize(
    ("role", "column", "message"),
    [
        ("flag", "flag", "has '2', which is not yes or no"),
        ("number", "words", "has 'many', which is not a finite number"),
        ("number", "doubt", "decimal mark"),
        ("number", "huge", "not a finite number"),
        ("id", "id", "has been rounded"),
        ("timestamp", "time", "2026-02-30"),
    ],
)
def test_bad_cells_are_shown(site, role, column, message):
    with pytest.raises(lw.InputError, match=message):
        evaluate(site, BAD, lambda table: {"x": getattr(table, role)(column)})


def test_a_bad_cell_counts_only_where_it_is_reached(site):
    source = site.load(pa.table(BAD))
    with connect([source]) as engine:
        table = engine.open(source)

        def rows(where):
            return exp.select(table.number("words").as_("x")).from_(table.relation).where(table.filter(where))

        assert engine.run(lambda: rows("flag = 1"))["x"].tolist() == [1]
        with pytest.raises(lw.InputError, match="has 'many'"):  # though no row comes back to say so
            engine.run(lambda: rows("words > 5"))


def test_ids_of_different_types_join(site):
    sources = [
        site.load(pa.table({"x": ids}))
        for ids in (["007", "8.0", str(2**62 + 1), "x"], [7, 8, 2**62 + 1, 2**62])
    ]
    with connect(sources) as engine:
        a, b = map(engine.open, sources)
        same = a.id("x", match=(b, "x")).eq(b.id("x", match=(a, "x")))
        found = engine.run(
            lambda: exp.select(b.id("x").as_("id")).from_(a.relation).join(b.relation, on=same)
        )
    assert sorted(found["id"]) == [7, 8, 2**62 + 1]


@on(*ENGINES[1:])
@pytest.mark.parametrize(
    "metrics",
    [
        [lw.Funnel(["view", "purchase"]), lw.Binary(event="view", window=("1 day", "2 days"))],
        [
            lw.Quantile("amount", 0.6, event="purchase"),
            lw.Numeric("amount", max=True, name="largest"),
            lw.Numeric("session", distinct=True),
        ],
    ],
    ids=["funnel and retention", "quantile, greatest and distinct"],
)
def test_timelines_in_another_zone_are_duckdbs(site, metrics):
    def timelines(load):
        exposures, events = (load(pa.Table.from_pylist(rows)) for rows in generate(seed=7))
        log = lw.Events(events, unit="user_id", time="happened", name="event")
        options = {"arm": "variant", "unit": "user_id", "time": "seen", "events": log}
        analysis = lw.analyze(
            exposures, metrics=metrics, scope=lw.Scope(time_zone="America/New_York"), **options
        )
        rows = [row for name in analysis for row in analysis.timeline(name)]
        return np.array([(row["units"], row["mean"]) for row in rows], dtype=float).ravel()

    expected = timelines(lambda table: table)
    assert len(np.unique(expected)) > 50
    assert timelines(site.load) == pytest.approx(expected, rel=1e-9, nan_ok=True)


def test_running_totals_end_at_their_last_row(site):
    rows = [
        {"day": date(2026, 3, day), "arm": arm, "visitors": 100 * day, "buyers": rate * day}
        for day in range(1, 7)
        for arm, rate in (("a", 7), ("b", 9))
    ]
    options = {"arm": "arm", "count": "visitors", "time": "day", "running": True}
    totals = lw.analyze(
        site.load(pa.Table.from_pylist(rows)), metrics=[lw.Binary("buyers")], **options
    ).primary.totals
    assert (totals.units.tolist(), totals.conversions.tolist()) == ([600, 600], [42, 54])


def test_a_damaged_log_is_told_alike(site):
    """Of b's 200 orders, 40 each have a tab after the id, a capital in it, a new name, 1970 and a copy."""
    noon = datetime(2026, 3, 2, 12, tzinfo=UTC)
    seen = [{"id": f"u{at}", "arm": "ab"[at % 2], "at": noon} for at in range(400)]
    done = [{"id": row["id"], "at": noon + timedelta(seconds=61), "name": "buy", "paid": 5.0} for row in seen]
    for at in range(1, 400, 10):
        done[at]["id"] += "\t"
        done[at + 2]["id"] = f"U{at + 2}"
        done[at + 4]["name"] = "buy_v2"
        done[at + 6]["at"] = datetime(1970, 1, 2, tzinfo=UTC)
        done.append(done[at + 8] | {"at": noon + timedelta(seconds=62)})
    exposures, events = (site.load(pa.Table.from_pylist(rows)) for rows in (seen, done))
    analysis = lw.analyze(
        exposures,
        arm="arm",
        unit="id",
        time="at",
        events=lw.Events(events, unit="id", time="at", name="name"),
        metrics=[lw.Revenue("paid", event="buy")],
        scope=lw.Scope(start="2026-03-01"),
    )
    lines = {
        (line["reason"], line["arm"]): line["rows"] for line in analysis.ledger if line["source"] == "events"
    }
    assert lines == {
        ("counted", "a"): 200,
        ("counted", "b"): 120,
        ("no time", "b"): 40,
        ("unit not in the test", None): 40,
        ("another event", None): 40,
    }
    failed = {check.name for check in analysis.checks if check.status == "fail"}
    assert failed == {"ids", "event names", "incomplete events", "repeated rows"}
