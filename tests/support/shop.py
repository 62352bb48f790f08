"""A shop's five tables, and a plain-Python account of each metric in them."""

import math
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import groupby

DAY = timedelta(days=1)
FIRST = datetime(2026, 3, 2, tzinfo=UTC)  # New York's clocks go forward on the 8th
ENROLLED, AS_OF = FIRST + 9 * DAY, FIRST + 12 * DAY


def generate(seed, users=500):
    """With events before exposure, under an alias, sent twice, and of people outside the test."""
    rng, tables = random.Random(seed), defaultdict(list)
    for user in range(1, users + 1):
        seen = FIRST + timedelta(seconds=rng.randrange(10 * 86_400))
        tables["exposures"].append({"user": f"u{user}", "arm": rng.choice(["control", "b"]), "at": seen})
        speed, past = rng.lognormvariate(6, 0.4), round(rng.uniform(0, 50), 2)
        if rng.random() < 0.95:
            plan = rng.choice(["free", "free", "pro", "team", None])
            tables["people"].append({"person": f"u{user}", "plan": plan, "past": past})
        logins = [f"login{user if rng.random() < 0.97 else user - 1}"] * (rng.random() < 0.5)
        tables["logins"] += [{"user": f"u{user}", "login": login} for login in logins]

        def event(seen=seen, ids=(f"u{user}", f"u{user}", *logins, "visitor")):
            return {"user": rng.choice(ids), "at": seen + timedelta(seconds=rng.randrange(-80_000, 400_000))}

        for name in rng.choices(["view", "cart", "pay"], [4, 2, 2], k=rng.randrange(14)):
            load = round(speed * rng.lognormvariate(0, 0.5), 3) if rng.random() < 0.97 else None
            tables["views"].append(event() | {"name": name, "page": f"p{rng.randrange(4)}", "ms": load})
        for _ in range(rng.choice([0, 0, 1, 3])):
            amounts = {"amount": round(past + rng.uniform(9, 40), 2), "refund": rng.choice([None, None, 4.5])}
            order = event() | {"order": len(tables["orders"])} | amounts
            tables["orders"] += [order] * rng.choice([1, 1, 1, 2])
        tables["tickets"] += [{"user": f"u{user}"}] * rng.choice([0, 0, 1, 2])
    return dict(tables)


class Shop:
    """Each enrolled user's own rows, as the data stood at `AS_OF`."""

    def __init__(self, tables):
        exposed = {row["user"]: row for row in tables["exposures"]}
        people = {row["person"]: row for row in tables["people"]}
        claims, owners = defaultdict(list), {user: user for user in exposed}
        for row in tables.get("logins", ()):
            claims[row["login"]].append(exposed[row["user"]])
        for login, rows in claims.items():
            if len({row["arm"] for row in rows}) == 1:
                owners[login] = min(rows, key=lambda row: row["at"])["user"]
        self.users = [
            row | {"plan": None, "past": None} | people.get(user, {})
            for user, row in exposed.items()
            if row["at"] < ENROLLED
        ]
        self._rows = defaultdict(list)
        for table in "views", "orders", "tickets":
            rows = (
                {row["order"]: row for row in tables[table]}.values() if table == "orders" else tables[table]
            )
            for row in rows:
                self._rows[table, owners.get(row["user"])].append(row)

    def rows(self, table, user, by=AS_OF, start=0, days=1000):
        """In order of time, within a window and before `by`."""
        rows = self._rows[table, user["user"]]
        if table == "tickets":
            return rows
        since, until = user["at"] + start * DAY, min(by, user["at"] + days * DAY)
        return sorted((row for row in rows if since <= row["at"] < until), key=lambda row: row["at"])

    def known(self, arm, by=AS_OF, days=0):
        """The users whose window of that many days had closed."""
        return [user for user in self.users if user["arm"] == arm and user["at"] + days * DAY < by]


def steps_taken(rows, steps):
    taken = 0
    for row in rows:
        taken += steps[taken : taken + 1] == [row["name"]]
    return taken


def bucket(value):
    """Of a value that is not negative."""
    return math.floor(math.log(value) / 0.00099) if value else -math.inf


class Buckets:
    """Quantiles as docs/shop.md gives them. A bucket spans what `everything`, of every arm, has in it."""

    def __init__(self, everything):
        self._spans = {at: list(own) for at, own in groupby(sorted(everything), bucket)}

    def quantile(self, values, level):
        """With the share of the values that are tied there."""
        rank, below = max(level, 1e-12) * len(values), 0
        for at, own in groupby(sorted(values), bucket):
            count, least, most = len(list(own)), self._spans[at][0], self._spans[at][-1]
            if below + count >= rank - 1e-10:
                return least + (most - least) * (rank - below) / count, (least == most) * count / len(values)
            below += count
        raise ValueError(level)

    def error(self, values, level, alike):
        """Woodruff's standard error, where `alike` rows count as one; None where it cannot be told."""
        independent, thin = len(values) / alike, min(level, 1 - level)
        if independent * thin < 10:
            return None
        of_share, (_, tie) = math.sqrt(level * (1 - level) / independent), self.quantile(values, level)
        reach = min(max(1.645 * of_share, 2 * tie), thin)
        (low, low_tie), (high, high_tie) = (self.quantile(values, level + side * reach) for side in (-1, 1))
        if max(tie, low_tie, high_tie) >= 0.05:
            return None
        rounding = tie**2 / 12 if round(tie * len(values)) > 1 else 0
        return (high - low) / (2 * reach) * math.sqrt(of_share**2 + rounding)


def design_effect(units, level):
    """How many rows count as one, from each unit's rows at or below the quantile's bucket."""
    rows = sorted(value for own in units for value in own)
    limit = bucket(rows[math.ceil(level * len(rows)) - 1])
    below = [sum(bucket(value) <= limit for value in own) for own in units]
    share = sum(below) / len(rows)
    spread = sum((count - share * len(own)) ** 2 for count, own in zip(below, units, strict=True))
    return max(spread / (len(rows) * share * (1 - share)), 1)
