"""Experiments for tests: a small file to vary, and generated traffic."""

import re
import runpy
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

import liftwise as lw

_EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples" / "generate.py")["EXPERIMENT"]
CHECKOUT = _EXAMPLE.replace("[[versions]]", "[[versions]]  # a comment, which every change must keep")
HEAD, TABLES, VERSION = re.split(r"(?=\n\[exposures]|\n\[\[versions]])", CHECKOUT)
EVEN = {"control": 50, "b": 50}


def march(day, hour=0):
    return datetime(2026, 3, day, hour, tzinfo=UTC)


def write(folder, text=CHECKOUT, **files):
    for name, content in files.items():
        (folder / f"{name}.csv").write_text(content)
    path = folder / "checkout.toml"
    path.write_bytes(text.encode())
    return path


def experiment(*versions, name="checkout", rows="absent.csv", metrics=None, scope=None, **options):
    """An experiment on rows of id, arm, seen and bought."""
    rows = lw.Exposures(rows, unit="id", arm="arm", time="seen")
    study = lw.Study(rows, metrics or [lw.Binary("bought")], scope=scope or lw.Scope())
    return lw.Experiment(name, study, versions=versions, **options)


def traffic(rng, splits, rates, daily):
    """New units from 1 March on, with a split and each arm's rate for each day."""
    arms = list(splits[0])
    shares = np.array([[split[arm] for arm in arms] for split in splits], dtype=float)
    arm = np.concatenate([rng.choice(len(arms), daily, p=row / row.sum()) for row in shares])
    day = np.repeat(np.arange(len(shares)), daily)
    seconds = day * 86_400 + rng.integers(86_400, size=day.size)
    return pa.table(
        {
            "id": np.arange(day.size),
            "arm": np.array(arms)[arm],
            "seen": np.datetime64("2026-03-01T00:00:00") + seconds.astype("timedelta64[s]"),
            "bought": rng.random(day.size) < np.broadcast_to(rates, shares.shape)[day, arm],
        }
    )
