"""Write a made-up checkout experiment into a folder: python examples/generate.py FOLDER

Arm b truly converts at 12% against the control's 10%, and loads a little more slowly.
"""

import csv
import sys
from pathlib import Path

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


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
