"""No column of a frame stands in the way of the others."""

from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from support.reading import read

import liftwise as lw

HALVES = pa.table({"id": [1, 2], "x": pa.array([3, 4], pa.float16())})
ODD = {
    "pandas, long double": pd.DataFrame({"id": [1, 2], "x": np.array([3, 4], np.longdouble)}),
    "pandas, big-endian": pd.DataFrame({"id": [1, 2], "x": np.array([3, 4], ">f8")}),
    "pandas, Arrow's half": HALVES.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, index and column": pd.DataFrame({"id": [1, 2], "x": [3, 4]}).set_index("id", drop=False),
    "pandas, one level is a column": pd.DataFrame({"id": [1, 2], "x": [3, 4]})
    .set_index("id", drop=False)
    .set_index("x", append=True),
    "Polars, Int128": pl.DataFrame({"id": [1, 2], "x": pl.Series([3, 4], dtype=pl.Int128)}),
    "Polars, lazy half": pl.LazyFrame({"id": [1, 2], "x": pl.Series([3, 4], dtype=pl.Float16)}),
    "Polars, list": pl.DataFrame(
        {"id": [1, 2], "x": [3, 4], "y": pl.Series([[1], []], dtype=pl.List(pl.Int128))}
    ),
    "Arrow, half": HALVES,
    "Arrow, data set": pyarrow.dataset.dataset(HALVES),
    "Arrow, wide decimal": HALVES.set_column(1, "x", pa.array(map(Decimal, "34"), pa.decimal256(50, 2))),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_columns(name):
    assert read(ODD[name], id="id") == [1, 2]
    assert read(ODD[name], number="x") == [3, 4]


def test_an_index_that_differs_from_the_column_of_its_name_is_not_chosen_between():
    with pytest.raises(lw.InputError, match="2 columns named 'id'"):
        read(pd.DataFrame({"id": [1, 2]}, pd.Index([5, 6], name="id")), id="id")


def test_a_column_of_dicts():
    values = [None, {"total": 2.5, "by": {"name": "it's"}, "gift": True}, {"total": float("nan"), "by": None}]
    in_pandas = pd.DataFrame({"cart": values})
    for frame in (in_pandas, pl.DataFrame({"cart": pl.Series(values, dtype=pl.Object)})):
        found = read(frame, number="cart.total", label="cart.by.name", flag="cart.gift")
        assert found == [[None, 2.5, None], [None, "it's", None], [None, 1, None]]
    assert in_pandas["cart"][1] is values[1]


def test_objects_in_polars_are_read_by_value():
    frame = pl.DataFrame({"id": pl.Series([UUID(int=1), UUID(int=1)], dtype=pl.Object)})
    assert read(frame, id="id") == [str(UUID(int=1))] * 2


def test_columns_of_two_levels():
    totals = pd.DataFrame({"arm": list("aab"), "spend": [1, 2, 4]}).groupby("arm").agg({"spend": ["sum"]})
    assert read(totals, label="arm", number="spend_sum") == [["a", "b"], [3, 4]]
