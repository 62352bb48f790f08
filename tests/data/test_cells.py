"""Labels, ids, numbers, flags and times, however they are written or stored."""

import csv
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot import exp
from support.reading import read

import liftwise as lw
from liftwise.sources.backends.registry import connect
from liftwise.sources.failures import UnreadableError
from liftwise.sources.spellings import settle_number, settle_time


@pytest.fixture(scope="module")
def column(tmp_path_factory):
    """Makes a CSV file whose column x holds these values, from row 2."""
    path = tmp_path_factory.mktemp("cells") / "cells.csv"

    def source(*values, separator=",", **options):
        with path.open("w", newline="", encoding="utf-8") as out:
            csv.writer(out, delimiter=separator).writerows([("row", "x"), *enumerate(values)])
        return lw.File(path, **options)

    return source


def micros(moment):
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def test_labels_are_text_as_written(column):
    labels = ["NA", "007", "1", "1.0", "true", "null"]
    assert read(column(*labels, " b\u00a0", ""), label="x") == [*labels, "b", None]


def test_flags(column):
    assert (
        read(column("TRUE", "false", "yes", "No", 1, 0, "1.0", " 0,0 ", "", "NA"), flag="x")
        == [1, 0] * 4 + [None] * 2
    )
    with pytest.raises(lw.InputError, match=r"cells\.csv, row 4: column 'x' has '2', which is not yes or no"):
        read(column(0, 1, 2), flag="x")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1.234", "1e3", " -5 ", "+.5", "N/A", "nan"], [1.234, 1000, -5, 0.5, None, None]),
        (["12,5", "1,234"], [12.5, 1.234]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["337,300.00", "1,234"], [337_300, 1234]),
        (["1,234,567", "1,234", "12,34,567"], [1_234_567, 1234, 1_234_567]),
        (["1.234", "1.234,5", "1,5E+03"], [1234, 1234.5, 1500]),
        (["1 234,5", "1\u202f000"], [1234.5, 1000]),
        (["1'234.5", "'7"], [1234.5, 7]),
        (["$1,234.50", "($5.00)", "-$2", "$-3", "−4", "0", "NULL"], [1234.5, -5, -2, -3, -4, 0, None]),
        (["12,50 EUR", "3 EUR"], [12.5, 3]),
        (["12.5%", "50 %"], [0.125, 0.5]),
    ],
)
def test_numbers_that_the_column_settles(column, written, expected):
    assert read(column(*written), number="x") == expected


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["7", "1,234"], "row 3: column 'x' has '1,234', where the mark could.*decimal="),
        (["1.5", "2,5"], "one decimal mark"),
        (["$1", "€1"], "one unit"),
        (["5%", "5"], "one unit"),
        *(
            (["1", bad], "row 3.*not a finite number")
            for bad in ("inf", "1e999", "1,2,3", "1 2", "-", "5k", "--1")
        ),
    ],
)
def test_numbers_that_it_does_not(column, written, message):
    with pytest.raises(lw.InputError, match=message):
        read(column(*written), number="x")


def test_counts_settle_thousands_unless_they_are_whole_either_way():
    assert settle_number(["10,000", "10,100"], None, whole=True).changes == ((",", ""),)
    assert settle_number(["4.717"], None, whole=True).changes == ((".", ""),)
    with pytest.raises(UnreadableError):
        settle_number(["10.000", "12.000"], None, whole=True)


def test_an_arm_with_an_invisible_character_is_no_third_arm():
    rows = pa.table({"arm": ["control", "con\u200btrol", "b"], "won": [0, 1, 1]})
    with pytest.raises(lw.InputError, match="spell it one way"):
        lw.analyze(rows, arm="arm", metrics=[lw.Binary("won")])


def test_a_point_in_a_semicolon_file_may_group_thousands(column):
    with pytest.raises(lw.InputError, match="decimal="):
        read(column("1.234", "56", separator=";"), number="x")
    assert read(column("1.234", "5.6", separator=";"), number="x") == [1.234, 5.6]
    assert read(column("1.234", "56", separator=";", decimal="."), number="x") == [1.234, 56]
    assert read(column("1.234", "56", decimal=","), number="x") == [1234, 56]
    with pytest.raises(lw.InputError, match='decimal mark ","'):
        read(column("1.5", decimal=","), number="x")


@settings(max_examples=15)
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_amounts_survive_any_locale(column, cents, marks):
    written = [f"{Decimal(amount) / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert read(column(*written), number="x") == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    "form",
    [
        *(
            "%Y-%m-%d %H:%M:%S",
            "%Y-%m-%dT%H:%M:%S.%f",
            "%Y/%m/%d %H:%M",
            "%d.%m.%Y %H:%M",
            "%m/%d/%y %I:%M %p",
        ),
        *("%d/%m/%Y, %H:%M:%S", "%d-%b-%Y %H:%M", "%B %d, %Y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S,%f"),
    ],
)
def test_naive_times_are_in_the_given_zone(column, form):
    moments = [datetime.fromisoformat(text) for text in ("2026-02-01T09:30+01:00", "2026-07-13T21:05+02:00")]
    written = column(*(moment.strftime(form) for moment in moments), "")
    assert read(written, timestamp="x", zone="Europe/Paris") == [*map(micros, moments), None]


def test_times_with_their_own_offset_keep_it(column):
    written = [
        *(
            "2026-07-01T23:30:00Z",
            "2026-07-02T01:30:00+02:00",
            "2026-07-01 23:30:00.000 UTC",
            "2026-07-01 18:30:00-05",
        ),
        *("2026-07-02 01:30:00 +0200", "2026-07-02T01:30+02:00", "Wed, 01 Jul 2026 23:30:00 GMT"),
        *("1782948600", "1782948600000", "1782948600000000000"),
    ]
    times, days = read(column(*written), timestamp="x", day="x", zone="Asia/Tokyo")
    assert set(times) == {micros("2026-07-01T23:30Z")}
    assert set(days) == {(date(2026, 7, 2) - date(1970, 1, 1)).days}


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (["1.08.2019", "13.08.2019"], {}),
        (["8/1/2019", "8/13/2019"], {}),
        (["01/08/19"], {"day_first": True}),
        (["08/01/2019"], {"day_first": False}),
        (["20190801"], {}),
        (["43678"], {}),  # a spreadsheet's day number
    ],
)
def test_dates(column, written, options):
    assert read(column(*written, **options), timestamp="x")[0] == micros("2019-08-01T00:00Z")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["01/02/2024", "02/02/2024"], "row 2: column 'x' has '01/02/2024', where either.*day_first"),
        (["13/02/2024", "02/13/2024"], "one order"),
        (["26-03-01", "26-03-02"], "year may come first"),
        (["2024-02-01", "2024-02-30"], "row 3.*not a date"),
        (["13/02/2024", "31/02/2024"], "row 3.*not a date"),
        (["3"], "not a date"),
        (["201446"], "not a date"),
    ],
)
def test_dates_are_never_guessed(column, written, message):
    with pytest.raises(lw.InputError, match=message):
        read(column(*written), timestamp="x")


@settings(max_examples=300)
@given(st.lists(st.text("0123456789.,-+−/:$%()e TZ'", max_size=12), min_size=1, max_size=3))
def test_any_text_is_settled_or_refused_by_name(examples):
    for settle in (settle_number, settle_time):
        try:
            settle(examples, None)
        except UnreadableError as error:
            refused = error.value
            assert refused in examples


FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "lazy": pl.LazyFrame, "arrow": pa.table}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
class TestFrames:
    def test_nan_is_an_empty_cell(self, make):
        frame = make({"x": [1.0, float("nan"), None]})
        found = read(frame, number="x", flag="x", id="x", label="x")
        assert found == [[1, None, None]] * 3 + [["1.0", None, None]]

    def test_types_are_kept(self, make):
        at = datetime(2026, 1, 1, 9)
        frame = make({"id": [2**62 + 1], "Won": [True], "won": [False], "at": [at]})
        found = read(frame, id="id", flag="won", number="Won", timestamp="at", zone="Asia/Tokyo")
        assert found == [[2**62 + 1], [0], [1], [micros("2026-01-01T00:00Z")]]

    def test_bad_values_are_shown(self, make):
        frame = make({"x": [1.0, float("inf")], "id": [1.0, 2.0**60]})
        with pytest.raises(lw.InputError, match="row 2: column 'x' has 'inf'"):
            read(frame, number="x")
        with pytest.raises(lw.InputError, match="rounded"):
            read(frame, id="id")


def test_pandas_index_categories_and_mixed_objects():
    frame = pd.DataFrame(
        {
            "arm": pd.Categorical(["a", None]),
            5: [1, "2.5"],
            "won": pd.array([True, None]),
            "bin": pd.cut([1, 5], [0, 2, 9]),
        },
        index=pd.Index([7, 8], name="user"),
    )
    assert read(frame, id="user", label="arm", number="5", flag="won") == [
        [7, 8],
        ["a", None],
        [1, 2.5],
        [1, None],
    ]
    assert read(frame, label="bin") == ["(0, 2]", "(2, 9]"]
    late = pd.Series([0] * 50_000 + [12.5, None, float("nan")] + [0] * 777, dtype=object)
    assert sum(filter(None, read(late.to_frame("x"), number="x"))) == 12.5
    assert read(pd.DataFrame({"x": [True, None, pd.NA, float("nan")]}), label="x") == [
        "True",
        None,
        None,
        None,
    ]


def test_ids_of_different_types_join(column):
    left, right = column("007", "8.0", str(2**62 + 1), "x"), pa.table({"x": [7, 8, 2**62 + 1, 2**62]})
    with connect([left, right]) as engine:
        a, b = engine.open(left), engine.open(right)
        same = a.id("x", match=(b, "x")).eq(b.id("x", match=(a, "x")))
        found = engine.run(lambda: exp.select(b.id("x").as_("x")).from_(a.relation).join(b.relation, on=same))
    assert sorted(found["x"]) == [7, 8, 2**62 + 1]


@pytest.mark.parametrize(
    ("written", "where", "rows"),
    [
        (["9", "10", "1,000.5"], "X > 9", [1, 2]),
        (["9", "10"], "x > row + 8.5 and x in (9, 11) or x between 20 and 30", [0]),
        ([" UK", "uk", "007"], "x in ('UK', '7')", [0]),
        (["yes", "no", ""], "x", [0]),
        (["yes", "no", ""], "x = false or x is null", [1, 2]),
        (["9.02.2026", "13.02.2026"], "x >= '2026-02-10'", [1]),
        (["ab", "b"], "lower(x) like 'a%'", [0]),
        ([str(2**62), str(2**62 + 1)], f"x <> {2**62}", [1]),
    ],
)
def test_filters_compare_values_not_text(column, written, where, rows):
    assert read(column(*written), number="row", where=where) == rows


@pytest.mark.parametrize(
    "where",
    [
        *("x >", "x; drop table t", "x in (select 1)", "", "sum(x) > 1", "random() < 0.5", "x < now()"),
        *(r"x like 'a\_b'", "x like x", r"x ~ '\w'", "getenv('HOME') = x", "refuse('a', x) = 1", "x + 1"),
        *(
            "x + 1 = 'a'",
            "x > '2026-02-30'",
            "extract(week from x) = 1",
            "x > 1e999",
            " or ".join(["x"] * 600),
            "round(" * 20 + "x" + ")" * 20 + " = 1",
        ),
    ],
)
def test_bad_filters(column, where):
    with pytest.raises(lw.InputError, match="the filter"):
        read(column(1), number="x", where=where or " ")


@pytest.mark.parametrize(
    ("role", "written"),
    [
        ("number", ["9x", "1x", "5x"]),
        ("timestamp", ["9x", "1x", "5x"]),
        ("flag", ["oui", "non"]),
        ("number", "zay"),
    ],
)
def test_a_column_of_bad_cells_is_named_by_its_first(column, role, written):
    with pytest.raises(lw.InputError, match=f"row 2: column 'x' has '{written[0]}'"):
        read(column(*written), **{role: "x"})


def test_a_code_that_is_not_yes_or_no_is_offered_as_the_success(column):
    with pytest.raises(lw.InputError, match='success="2"'):
        read(column(1, 2), flag="x")


def test_ids_that_were_once_floats(column):
    ids = np.random.default_rng(0).integers(10**8, 2 * 10**8, 50)
    assert read(pa.table({"x": ids.astype(float)}), id="x") == ids.tolist()
    assert read(column(*(f"{id}.0" for id in ids)), id="x") == list(map(str, ids))
    assert read(pa.table({"x": np.float32([7, 2**24 - 1])}), id="x") == [7, 2**24 - 1]
    single = ids.astype(np.float32)
    for make in (
        lambda: pa.table({"x": single}),
        lambda: pa.table({"x": single.astype(float)}),
        lambda: column(*(f"{float(id):.1f}" for id in single)),
        lambda: column(
            *(np.format_float_scientific(id).replace("e+0", "E") for id in single)
        ),  # as Java writes
        lambda: column(*(f"{id:.5E}" for id in ids)),
    ):
        with pytest.raises(lw.InputError, match="has been rounded"):
            read(make(), id="x")


@given(st.lists(st.text("abcXYZ019-_@", min_size=1, max_size=40), min_size=1))
def test_other_ids_are_only_trimmed(ids):
    ids = [id for id in ids if id != "-" and len(id) != 36] or ["a"]
    assert read(pa.table({"x": [*ids, *(f" {id} " for id in ids)]}), id="x") == ids * 2


def test_a_column_wins_over_arithmetic_and_a_missing_operand_is_named():
    rows = pa.table({"amount": [5], "refund": [1], "amount - refund": [9]})
    assert read(rows, number="amount - refund") == [9]
    assert read(rows, number='"amount - refund" - refund') == [8]
    with pytest.raises(lw.InputError, match=r"no column 'refnd'\. Did you mean 'refund'"):
        read(rows, number="amount - refnd")
    with pytest.raises(lw.InputError, match="no column 'order-value'"):
        read(rows, number="order-value")
    with pytest.raises(lw.InputError, match=r"the formula .* has RANDOM"):
        read(rows, number="amount * random()")


NUMBERS = st.recursive(
    st.sampled_from(["a", "b", "0", "2", "0.5"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner)
        | st.builds("abs({})".format, inner)
    ),
    max_leaves=6,
)


@given(NUMBERS, st.sampled_from(["<", ">=", "!="]), NUMBERS)
def test_a_filter_on_text_keeps_the_rows_that_python_would(left, sign, right):
    rows = [(a, b) for a in (-3.0, 0.0, 10.0) for b in (0.0, 0.25, 9.0)]

    def is_kept(a, b):
        try:
            return eval(f"{left} {sign} {right}", {"a": a, "b": b})
        except ZeroDivisionError:
            return False

    table = pa.table({"n": range(9), "a": [f"{a:g}" for a, _ in rows], "b": [b for _, b in rows]})
    found = read(table, id="n", where=f"{left} {sign} {right} + 0")
    assert found == [n for n, row in enumerate(rows) if is_kept(*row)]
