"""The 78 experiments of the ASOS Digital Experiments Dataset, replayed look by look.

LIFTWISE_DATA=folder/with/asos.parquet python evidence/asos.py
"""

import numpy as np
import pandas as pd
from common import first_verdict, gbstats_stops, print_table, public_data, sums_of

import liftwise as lw

BINARY_METRIC = 1


def load(folder):
    """Totals of shape (looks, arms), the control first, and each look's day, by experiment and metric.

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
            tests[key] = lw.BinaryTotals(mean * units, units), looks.index.to_numpy()
        elif not np.isnan(variance).any():
            tests[key] = lw.NumericTotals(mean, np.sqrt(variance), units), looks.index.to_numpy()
    return tests


def replay(totals, days):
    """For each way of deciding: the look at which it stops, and the arm it chose there or -1."""
    units, final = totals.units.mean(axis=-1), lw.Rule(final=True)

    def run(rule, first=0, last=None):
        verdict = _compare(totals[first:last], rule).verdict
        _, look = first_verdict(verdict.action, early_stops=rule.planned)
        return first + look, int(verdict.arm[look] or -1)

    half, week = np.searchsorted(units, units[-1] / 2), min(np.searchsorted(days, 7), len(days) - 1)
    return {
        "naive peeking": run(final),
        "no plan": run(lw.Rule(), week),
        "planned": run(lw.Rule(horizon=units[-1]), week),
        "one look, at half the units": run(final, half, half + 1),
        "one look, at the end": run(final, len(days) - 1),
    }


def _compare(totals, rule):
    # The data set does not say what split was planned.
    return lw.compare(totals, map(str, range(totals.shape[-1])), control=0, split="any", rule=rule)


def stops_by_rule(tests, *, peer=True):
    replays = [replay(*test) for test in tests]
    stops = {rule: np.array([each[rule] for each in replays]).T for rule in replays[0]}
    if peer:
        stops["gbstats, default tuning"] = gbstats_stops([totals for totals, _ in tests])[:2]
    return stops


def verdicts(tests, stops):
    _, last = stops["one look, at the end"]
    leaders = np.array([totals.observed[-1].argmax() for totals, _ in tests])
    for rule, (looks, arms) in stops.items():
        stopped = list(zip(tests, looks, strict=True))
        used = [totals.units[look].sum() / totals.units[-1].sum() for (totals, _), look in stopped]
        yield {
            "rule": rule,
            "ships": int((arms > 0).sum()),
            "keeps the control": int((arms == 0).sum()),
            "mean share of units used": float(np.mean(used)),
            "mean days": f"{np.mean([days[look] for (_, days), look in stopped]):.0f}",
            "last look does not confirm": int(((arms >= 0) & (arms != last)).sum()),
            "another arm ends ahead": int(((arms >= 0) & (arms != leaders)).sum()),
        }


def forecasts(tests, stops):
    """Mean lifts of the arms that were shipped with at least a fifth of the metric's total still to come."""
    for rule in "no plan", "planned":
        lifts = []
        for (totals, _), look, arm in zip(tests, *stops[rule], strict=True):
            share = sums_of(totals)[look, :, 1].sum() / sums_of(totals)[-1, :, 1].sum()
            if arm > 0 and share <= 0.8:
                then, whole = totals.observed[[look, -1], arm] / totals.observed[[look, -1], 0] - 1
                forecast = _compare(totals[look], lw.Rule()).forecast_lift[arm]
                lifts.append((then, forecast, (whole - share * then) / (1 - share)))
        names = "lift as measured", "`forecast_lift`", "lift in the later data"
        means = (f"{mean:+.2%}" for mean in np.mean(lifts, axis=0))
        yield {"rule": rule, "ships": len(lifts), **dict(zip(names, means, strict=True))}


if __name__ == "__main__":
    everything = load(public_data()).values()
    for kind in "binary", "numeric":
        tests = [test for test in everything if test[0].kind == kind]
        stops = stops_by_rule(tests)
        print_table(f"ASOS, {len(tests)} {kind} metrics", verdicts(tests, stops))
        print_table("Their forecasts", forecasts(tests, stops))
