"""Write made-up data into a folder: python examples/generate.py FOLDER

One experiment stands alone: its arm b truly converts at 12% against the control's 10%, and loads a little
more slowly. FOLDER/shop is a project, with a quarter of experiments up to 31 March 2026.
"""

import csv
import sys
from pathlib import Path

import duckdb
import numpy as np

USERS, DAYS = 20_000, 14
START, SECOND = np.datetime64("2026-03-01T00:00:00"), np.timedelta64(1, "s")

EXPERIMENT = """\
format = 1
name = "checkout"

[exposures]
source = "exposures.csv"
unit = "user_id"
arm = "variant"
time = "seen_at"

[events]
source = "events.csv"
unit = "user_id"
time = "at"
name = "event"

[[metrics]]
name = "purchase rate"
kind = "binary"
event = "purchase"

[[metrics]]
name = "revenue per user"
kind = "revenue"
event = "purchase"
column = "amount"

[[versions]]
start = 2026-03-01T00:00:00Z
split = { control = 50, b = 50 }
"""

TABLES = """\
[exposures]
source = "exposures.parquet"
test = "experiment"
unit = "user_id"
arm = "variant"
time = "seen_at"

[tables.events]
source = "events.parquet"
unit = "user_id"
time = "at"
name = "event"
"""

PROJECT = f"""\
format = 1
window = "3 days"

{TABLES}
[metrics.conversion]
kind = "binary"
table = "events"
event = "purchase"
value = 28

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
margin = "50%"

[rule]
days = 21

[stakes]
traffic = 500_000
currency = "£"
"""
# Each experiment's first day in the quarter, its true lift, and what the team did. Most ideas do nothing.
SHOP = {
    "free-delivery": (0, 0.2, 'ship = "b"'),
    "hero-video": (0, -0.12, "keep_control = true"),
    "guest-checkout": (7, 0.12, 'ship = "b"'),
    "countdown": (7, -0.08, "keep_control = true"),
    "bigger-photos": (14, 0.01, "keep_control = true"),
    "reviews-first": (21, 0.0, "keep_control = true"),
    "pop-up-offer": (28, -0.15, "keep_control = true"),
    "saved-cards": (35, 0.15, 'ship = "b"'),
    "new-menu": (42, -0.03, "keep_control = true"),
    "size-guide": (49, 0.0, "keep_control = true"),
    "checkout": (72, 0.35, None),
    "search": (76, 0.02, None),
    "new-basket": (76, 0.0, None),  # which trebles the errors
}
QUARTER, DAY, DAILY_USERS = np.datetime64("2026-01-01T00:00:00"), 86_400, 500


def write_csv(path, **columns):
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def generate(folder):
    # The legacy generator's stream is frozen, so the docs' figures hold under any NumPy.
    rng = np.random.RandomState(7)
    user = np.arange(USERS)
    ids = np.char.add("user-", user.astype(str))
    treated = rng.rand(USERS) < 0.5
    variant = np.where(treated, "b", "control")
    country = rng.choice(["DE", "FR", "UK", "US"], USERS, p=[0.2, 0.15, 0.25, 0.4])
    seen_at = START + np.sort(rng.randint(0, DAYS * 86_400 - 7_200, USERS)) * SECOND
    keenness = rng.gamma(1.0, 1.0, USERS)
    purchased = rng.rand(USERS) < keenness * np.where(treated, 0.12, 0.10)
    orders = purchased * (1 + rng.poisson(0.2 * keenness))
    sessions = 1 + rng.poisson(1.5 * keenness)
    buyer, viewer = user.repeat(orders), user.repeat(sessions)
    amount = rng.lognormal(3.2, 0.6, len(buyer)).round(2)

    folder.mkdir(parents=True, exist_ok=True)
    write_csv(
        folder / "users.csv",
        user_id=ids,
        variant=variant,
        day=seen_at.astype("datetime64[D]"),
        country=country,
        purchased=purchased.astype(int),
        revenue=np.bincount(buyer, amount, USERS).round(2),
        orders=orders,
        sessions=sessions,
        spend_before=(20 * keenness * rng.lognormal(0, 0.3, USERS)).round(2),
        load_ms=rng.gamma(16, np.where(treated, 50.3, 50)).round().astype(int),
    )
    write_csv(folder / "exposures.csv", user_id=ids, variant=variant, seen_at=seen_at, country=country)
    actor = np.concatenate([viewer, buyer])
    write_csv(
        folder / "events.csv",
        user_id=ids[actor],
        at=seen_at[actor] + rng.randint(1, 7_200, len(actor)) * SECOND,
        event=["page_view"] * len(viewer) + ["purchase"] * len(buyer),
        amount=[""] * len(viewer) + amount.tolist(),
    )
    (folder / "checkout.toml").write_text(EXPERIMENT)
    generate_project(folder / "shop")


def generate_project(folder):
    rng = np.random.RandomState(11)
    folder.mkdir(exist_ok=True)
    (folder / "liftwise.toml").write_text(PROJECT, encoding="utf-8")
    for name, (first, _, decision) in SHOP.items():
        metrics = '"conversion"' if decision else '"conversion", "revenue", "errors"'
        text = f'format = 1\nname = "{name}"\nmetrics = [{metrics}]\n'
        if decision:
            text += f"\n[decision]\nat = {(QUARTER + (first + 25) * DAY * SECOND)}Z\n{decision}\n"
        (folder / f"{name}.toml").write_text(text)

    first, lift, _ = map(np.array, zip(*SHOP.values(), strict=True))
    days = np.minimum(21, 90 - first)
    test = np.repeat(np.arange(len(SHOP)), days * DAILY_USERS)
    seen = (first[test] * DAY + rng.rand(len(test)) * days[test] * DAY).astype(int)
    treated = rng.rand(len(test)) < 0.5
    is_buggy = treated & (test == list(SHOP).index("new-basket"))
    buyer = np.flatnonzero(rng.rand(len(test)) < 0.1 * (1 + treated * lift[test]))
    unlucky = np.flatnonzero(rng.rand(len(test)) < np.where(is_buggy, 0.15, 0.05))
    actor = np.concatenate([buyer, unlucky])
    at = seen[actor] + rng.randint(1, 7_200, len(actor))
    amount = np.concatenate([rng.lognormal(3.2, 0.6, len(buyer)).round(2), np.zeros(len(unlucky))])
    with duckdb.connect() as db:
        db.register(
            "seen", {"id": np.arange(len(test)), "test": test, "b": treated, "time": QUARTER + seen * SECOND}
        )
        db.register("done", {"id": actor, "time": QUARTER + at * SECOND, "amount": amount})
        db.sql(
            f"SELECT {list(SHOP)}[test + 1] AS experiment, id AS user_id, IF(b, 'b', 'control') AS variant, "
            "time AS seen_at FROM seen"
        ).write_parquet(str(folder / "exposures.parquet"))
        db.sql(
            "SELECT id AS user_id, time AS \"at\", IF(amount > 0, 'purchase', 'error') AS event, "
            "NULLIF(amount, 0) AS amount FROM done"
        ).write_parquet(str(folder / "events.parquet"))


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
