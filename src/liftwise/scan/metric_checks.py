"""Checks on one metric's cells. Each comes with the number of its test."""

from collections.abc import Iterator

import numpy as np
from scipy.special import betaln

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.inference.arrays import Floats
from liftwise.metrics.metric import Metric
from liftwise.scan.cells import Cells
from liftwise.scan.findings import counted
from liftwise.scan.query import KEPT

UNEVEN = 1_000  # a Bayes factor, so that it is safe at every look


def empty_cells(metric: Metric, cells: Cells, kept: Floats, lost: Floats) -> Iterator[tuple[int, Check]]:
    """Who has no value. `kept` and `lost` are units, by test and arm."""
    of_totals = bool(cells.plan.study.rows.count)
    # A share lost for each arm, against one for all, with flat priors.
    evidence = betaln(1 + lost, 1 + kept).sum(axis=-1) - betaln(1 + lost.sum(axis=-1), 1 + kept.sum(axis=-1))
    for test in np.flatnonzero(lost.sum(axis=-1) > 0.5).tolist():
        why = "in rows with an empty cell" if of_totals else "with no value"
        message = f'Left out of "{metric.name}": {counted(lost[test].sum(), "unit")} {why} for it.'
        if evidence[test] > np.log(UNEVEN) and not of_totals:  # whole rows are not lost independently
            shares = lost[test] / (lost[test] + kept[test])
            most, least = (
                f'{formats.percent(shares[arm])} of arm "{cells.arms[test][arm]}"'
                for arm in (np.nanargmax(shares), np.nanargmin(shares))
            )
            message += (
                f" That is {most} but {least}, so the units left are not alike, "
                "and a difference in this metric may come from that alone."
            )
        yield test, Check("empty cells", "warn", message)


def doubts(metric: Metric, cells: Cells) -> Iterator[tuple[int, Check]]:
    """Where the columns may not mean what the metric takes them to."""
    series, side = cells.plan.series[metric.name][0], metric.sides[0]
    blanks = cells.by_test(f"{series.name}_blank", KEPT)
    for test in np.flatnonzero(blanks).tolist():
        message = (
            f'In "{metric.name}", an empty "{side.name}" is taken as 0 for {counted(blanks[test], "unit")}. '
            "If it means unknown, leave those rows out with a filter (`where`)."
        )
        yield test, Check("empty numerators", "warn", message)
    if side.per and series.kind == "ratio":
        message = (
            f'No unit has more than one "{side.per}", so "{metric.name}" is in effect per unit. '
            "`per` is for something finer than the unit, such as a session; for groups of units, use `by`."
        )
        for test in np.flatnonzero(cells.greatest(f"{series.name}_max1") == 1).tolist():
            yield test, Check("per", "warn", message)
    if series.kind == "binary" and series.weight:
        message = (
            f'"{side.column}" holds only 0 and 1, and is read as how many of a row\'s units converted. '
            "If it says whether they all did, multiply it by the count."
        )
        rows, arms = cells.by_test("lines", KEPT), np.array([*map(len, cells.arms)])
        is_flag = (cells.greatest(f"{series.name}_most") == 1) & (cells.greatest("largest") > 1)
        for test in np.flatnonzero(is_flag & (rows > arms)).tolist():
            yield test, Check("conversions", "warn", message)
