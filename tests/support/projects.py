"""A small project whose experiments share users and differ in every way that a file allows."""

import json
import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import run

MARCH = np.datetime64("2026-03-01T00:00:00")
DAY = 86_400

TABLES = runpy.run_path(Path(__file__).parents[2] / "examples" / "generate.py")["TABLES"]

PROJECT = f"""\
format = 1

{TABLES}
[metrics.conversion]
kind = "binary"
table = "events"
event = "purchase"
value = 20

[metrics.revenue]
kind = "revenue"
table = "events"
event = "purchase"
column = "amount"

[metrics.errors]
kind = "binary"
table = "events"
event = "error"
lower_is_better = true
margin = "20%"

[stakes]
traffic = 1_000_000
currency = "£"
"""


def experiment(name, metrics='"conversion"', more=""):
    return f'format = 1\nname = "{name}"\nmetrics = [{metrics}]\n{more}'


def logs(lifts, *, units=4_000, days=14, users=None, errors=(), seed=0):
    """Exposures and events. Each test has `units` of its own, unless all draw from a pool of `users`."""
    rng = np.random.default_rng(seed)
    name = np.repeat(list(lifts), units)
    user = (
        np.concatenate([rng.choice(users, units, replace=False) for _ in lifts])
        if users
        else np.arange(len(name))
    )
    treated, seen = rng.random(len(name)) < 0.5, rng.integers(days * DAY, size=len(name))
    rates = {
        "purchase": 0.2 * (1 + treated * np.repeat(list(lifts.values()), units)),
        "error": np.where(treated & np.isin(name, errors), 0.3, 0.1),
        "view": 0.5,
    }
    actors = [np.flatnonzero(rng.random(len(name)) < rate) for rate in rates.values()]
    actor, event = np.concatenate(actors), np.repeat(list(rates), [*map(len, actors)])
    exposures = {
        "experiment": name,
        "user_id": user,
        "variant": np.where(treated, "b", "control"),
        "seen_at": MARCH + seen.astype("timedelta64[s]"),
        "country": np.array(["DE", "UK"])[user % 2],
    }
    at = np.minimum(seen[actor] + rng.integers(3_600, size=len(actor)), days * DAY - 1)
    events = {
        "user_id": user[actor],
        "at": MARCH + at.astype("timedelta64[s]"),
        "event": event,
        "amount": pa.array(rng.lognormal(3, 0.5, len(actor)).round(2), mask=event != "purchase"),
    }
    return {"exposures": pa.table(exposures), "events": pa.table(events)}


def write(folder, tables=(), project=PROJECT, **files):
    folder.mkdir(exist_ok=True)
    for name, table in dict(tables).items():
        pq.write_table(table, folder / f"{name}.parquet")
    for name, text in {"liftwise": project, **files}.items():
        (folder / f"{name}.toml").write_text(text, encoding="utf-8")
    return folder


def refreshed(folder, flags="--as-of 2026-03-14", status=0):
    found, out, err = run(f"refresh {folder} --json {flags}")
    assert found == status, err + out[:2_000]
    return json.loads(out)


def told(report):
    return sorted((change["test"], change["kind"]) for change in report["changes"])


def assert_same(ours, theirs, at=""):
    """Every key of `theirs`. Sums that were added in another order differ in their last digits."""
    if isinstance(theirs, dict):
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{at}.{key}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), (at, ours, theirs)
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{at}[{number}]")
    else:
        expected = pytest.approx(theirs, rel=1e-7, abs=1e-9) if isinstance(theirs, float) else theirs
        assert ours == expected, (at, ours, theirs)
