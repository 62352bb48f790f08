"""How far each peer's figures are from ours on the same two-arm tests, and how long each takes."""

import numpy as np
from harness import ask_peer, fresh_rng, heading, report, seconds

import liftwise as lw

TESTS = 200
CASES = [("binary", 50_000), ("binary", 200), ("numeric", 50_000), ("numeric", 20), ("ratio", 50_000)]


def simulate(rng, kind, units):
    """Each arm's sums of y, x and their products, and the same as our totals."""
    x = 1.0 + rng.poisson(1.0, (TESTS, 2, units))
    y = (rng.random(x.shape) < 0.05) * 1.0 if kind == "binary" else x * rng.gamma(4, 10, x.shape)
    sums = {"y": y, "x": x, "yy": y * y, "xx": x * x, "xy": x * y}
    sums = {name: values.sum(axis=-1) for name, values in sums.items()}
    top, bottom = (lw.NumericTotals(side.mean(axis=-1), side.std(axis=-1, ddof=1), units) for side in (y, x))
    covariance = (sums["xy"] - sums["x"] * sums["y"] / units) / (units - 1)
    totals = lw.BinaryTotals(sums["y"], units) if kind == "binary" else top
    if kind == "ratio":
        totals = lw.RatioTotals(top, bottom, covariance / top.sd / bottom.sd)
    tests = [
        [{"n": units} | {name: values[test, arm] for name, values in sums.items()} for arm in (0, 1)]
        for test in range(TESTS)
    ]
    return tests, totals


def figures(totals):
    result = lw.compare(totals)
    return {
        "chance": result.chance_to_beat[:, 1],
        "loss": result.expected_loss[:, 1],
        "diff": np.stack([result.diff_low[:, 1], result.diff_high[:, 1]], axis=-1),
        "lift": np.stack([result.lift_low[:, 1], result.lift_high[:, 1]], axis=-1),
    }


def ask(peer, kind, tests):
    if peer != "bayesian-testing":
        reply = ask_peer(peer, {"kind": kind, "tests": tests})
        return {name: [answer[name] for answer in reply["answers"]] for name in reply["answers"][0]}, reply
    fields = ("n", "y") if kind == "binary" else ("n", "y", "yy")
    reply = ask_peer(peer, {"kind": kind, "tests": [[[arm[f] for f in fields] for arm in t] for t in tests]})
    return {
        "chance": np.array(reply["prob_best"])[:, 1],
        "loss": np.array(reply["expected_loss"])[:, 1],
    }, reply


def distances(ours, theirs):
    """The largest gaps: in probability, and in shares of our interval's width."""
    widths = {
        "loss": np.ptp(ours["diff"], axis=-1),
        **{n: np.ptp(ours[n], axis=-1)[:, None] for n in ("diff", "lift")},
    }
    gaps = {name: np.nanmax(abs(ours[name] - theirs[name]) / widths.get(name, 1)) for name in theirs}
    return ", ".join(f"{name} {gap:.1g}" for name, gap in gaps.items())


def main():
    rng = fresh_rng()
    heading(f"Agreement: the largest gap over {TESTS} two-arm tests")
    for kind, units in CASES:
        tests, totals = simulate(rng, kind, units)
        ours, our_time = figures(totals), seconds(lambda totals=totals: figures(totals), budget=0.3)
        for peer in ("gbstats", "tea-tasting", "bayesian-testing")[: 2 if kind == "ratio" else 3]:
            theirs, reply = ask(peer, kind, tests)
            report(
                f"{kind}, {units:,} an arm", our_time, peer, reply["seconds"], notes=distances(ours, theirs)
            )


if __name__ == "__main__":
    main()
