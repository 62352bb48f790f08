"""The 78 experiments of the ASOS Digital Experiments Dataset, replayed look by look.

LIFTWISE_DATA=folder/with/asos.parquet python evidence/asos.py
"""

import numpy as np
import pandas as pd
from common import first_verdict, print_table, public_data

import liftwise as lw

BINARY_METRIC = 1


def load(folder):
    """Totals of shape (looks, arms) by experiment and metric, the control first.

    An experiment's variants share one control. A metric with a variance missing is left out.
    """
    tests = {}
    for key, rows in pd.read_parquet(folder / "asos.parquet").groupby(["experiment_id", "metric_id"]):
        looks = rows.pivot(index="time_since_start", columns="variant_id")
        units, mean, variance = (
            np.column_stack([looks[f"{name}_c"].iloc[:, 0], looks[f"{name}_t"]])
            for name in ("count", "mean", "variance")
        )
        if key[1] == BINARY_METRIC:
            tests[key] = lw.BinaryTotals(mean * units, units)
        elif not np.isnan(variance).any():
            tests[key] = lw.NumericTotals(mean, np.sqrt(variance), units)
    return tests


def replay(totals):
    """For each way of deciding: the arm it chose or None, and the share of the units it had used."""
    units = totals.units.mean(axis=-1)
    arms = ["control", *map(str, range(1, totals.shape[-1]))]

    def run(rule, looks=slice(None)):
        # The data set does not say what split was planned.
        verdict = lw.compare(totals[looks], arms, split="any", rule=rule).verdict
        action, look = first_verdict(verdict.action)
        return verdict.arm[look] if action in ("ship", "keep_control") else None, units[looks][look] / units[
            -1
        ]

    final = lw.Rule(final=True)
    last = lw.compare(totals[-1], arms, split="any", rule=final)
    calls = {
        "naive peeking": run(final),
        "default rule": run(lw.Rule()),
        "fixed horizon, at half the units": run(final, [np.searchsorted(units, units[-1] / 2)]),
        "fixed horizon, at the last look": run(final, [-1]),
    }
    return calls, calls["fixed horizon, at the last look"][0], arms[last.mean.argmax()]


def summarise(tests):
    replays = [replay(totals) for totals in tests]
    for rule in replays[0][0]:
        stops = [(*calls[rule], last, leader) for calls, last, leader in replays if calls[rule][0]]
        yield {
            "rule": rule,
            "chooses an arm": f"{len(stops)} of {len(replays)}",
            "median share of units used": float(np.median([used for _, used, _, _ in stops])),
            "last look does not confirm": sum(arm != last for arm, _, last, _ in stops),
            "another arm ends ahead": sum(arm != leader for arm, _, _, leader in stops),
        }


if __name__ == "__main__":
    tests = load(public_data())
    for kind in "binary", "numeric":
        print_table(f"ASOS, {kind}", summarise([each for each in tests.values() if each.kind == kind]))
