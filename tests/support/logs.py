"""Generated exposure and event logs, and a plain-Python account of what a study of them should give."""

import random
import statistics
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

# New York's clocks go forward on the 8th.
FIRST = datetime(2026, 3, 3, tzinfo=UTC)
CONDITIONS = {
    None: lambda row: True,
    "amount > 20": lambda row: (row["amount"] or 0) > 20,
    "country <> 'FR'": lambda row: row["country"] not in ("FR", None),
}


def generate(seed, users=600):
    """Repeat exposures, ties, arm changes, early and late events, strangers and empty cells."""
    rng = random.Random(seed)
    exposures, events = [], []

    def sometimes(value, missing=0.03):
        return None if rng.random() < missing else value

    for user in range(2**53, 2**53 + users):
        arm, history = rng.choice(["control", "control", "b", "c"]), rng.lognormvariate(2, 0.7)
        first = FIRST + timedelta(hours=rng.randrange(10 * 24))
        for visit in range(rng.choice([1, 1, 2, 4])):
            exposures.append(
                {
                    "user_id": sometimes(user, 0.01),
                    "variant": sometimes(arm if rng.random() > 0.01 else "b", 0.01),
                    "seen": sometimes(first + timedelta(hours=visit * rng.randrange(30)), 0.01),
                    "session": f"s{rng.randrange(4)}",
                    "country": sometimes(rng.choice(["UK", "FR", "de"])),
                    "device": rng.choice(["phone", "desk"]),
                    "site": rng.choice(["north", "south"]),
                    "history": sometimes(history + visit, 0.1),
                    "bought": sometimes(int(rng.random() < 0.3)),
                    "amount": sometimes(rng.choice([0.0, round(history * rng.uniform(1, 4), 2)]), 0.1),
                    "pages": sometimes(rng.randrange(9)),
                }
            )
        for _ in range(rng.choice([0, 0, 1, 3, 8])):
            name = rng.choice(["purchase", "view", "view"])
            events.append(
                {
                    "user_id": user if rng.random() > 0.02 else -user,
                    "happened": first + timedelta(hours=rng.choice([0, 48, rng.randrange(-100, 100)])),
                    "session": sometimes(f"s{rng.randrange(6)}"),
                    "event": name,
                    "amount": sometimes(round(history * rng.uniform(1, 4), 2))
                    if name == "purchase"
                    else None,
                }
            )
    rng.shuffle(exposures)
    return exposures, events


@dataclass
class Unit:
    arm: str
    rows: list
    first: datetime | None
    events: list


class Reference:
    """One test, worked out unit by unit."""

    def __init__(self, study, rows, events):
        self.study, self.scope, spec = study, study.scope, study.rows
        self.zone = ZoneInfo(self.scope.time_zone)
        self.time = "happened" if study.events else spec.time
        times = [row["seen"] for row in rows if row["seen"]] + [row["happened"] for row in events]
        self.now = self.scope.until or max(times)
        rows = [row for row in rows if CONDITIONS[spec.where](row)]
        needed = [column for column in (spec.arm, spec.unit, spec.time) if column]
        complete = [row for row in rows if all(row[column] is not None for column in needed)]
        by_id, logged = defaultdict(list), defaultdict(list)
        for number, row in enumerate(complete):
            if not spec.time or (
                (self.scope.since or FIRST) <= row["seen"] and self._before_end(row["seen"])
            ):
                by_id[row[spec.unit] if spec.unit else number].append(row)
        for event in events if study.events else rows:
            logged[event["user_id"]].append(event)
        self.visits = defaultdict(list)
        for row in rows:
            self.visits[row["user_id"]].append(row)
        self.enrolled, self.conflicts = [], 0
        for key, own in by_id.items():
            first = min(row["seen"] for row in own) if spec.time else None
            self.conflicts += len({row["variant"] for row in own}) > 1
            arm, *rivals = {row["variant"] for row in own if first in (None, row["seen"])}
            if not rivals:
                self.enrolled.append(Unit(arm, own, first, logged[key] if spec.unit and first else own))
        window = self.scope.window
        self.units = [unit for unit in self.enrolled if not window or unit.first + window <= self.now]
        self.arms = sorted({unit.arm for unit in self.units})

    def _before_end(self, moment):
        return self.scope.until is None or moment < self.scope.until

    def end_of(self, day):
        return datetime.combine(day + timedelta(days=1), time(), self.zone)

    def segment(self, unit, column):
        labels = {row[column] or "(empty)" for row in self._first_rows(unit)}
        return min(labels) if unit.first or len(labels) == 1 else "(several)"

    def phase(self, unit):
        return sum(unit.first >= self.scope.instant(start) for start in self.scope.phases)

    def known_by(self, moment):
        """The units that could be counted just before `moment`."""
        wait = self.scope.window or timedelta(microseconds=1)
        return [unit for unit in self.units if unit.first + wait <= moment]

    def _first_rows(self, unit):
        return [row for row in unit.rows if not unit.first or row["seen"] == unit.first]

    def _during(self, unit, rows, column, by, back):
        if not unit.first:
            return rows
        start, end = unit.first, by
        if back:
            start, end = unit.first - back, unit.first
        elif self.scope.window:
            end = unit.first + self.scope.window
        rows = [
            row for row in rows if row[column] and start <= row[column] and (not end or row[column] < end)
        ]
        return [row for row in rows if self._before_end(row[column])]

    def values(self, metric, unit, by=None, back=None):
        rows = self._during(unit, unit.events, self.time, by, back)
        if not self.study.events and not back:
            rows = [row for row in rows if row["variant"]]
        side = metric.sides[0]
        if not side.per:
            values = [self._value(side, rows) for side in metric.sides]
            if len(values) == 2 and not values[0]:  # a ratio with nothing on top
                return [0, values[1] or 0]
            return values
        visits = self.visits[unit.rows[0]["user_id"]] if self.study.events else []
        sessions = {row[side.per] for row in rows + self._during(unit, visits, "seen", by, back)} - {None}
        if side.kind != "binary":
            return [self._value(side, rows), len(sessions)]
        return [
            sum(self._value(side, [row for row in rows if row[side.per] == s]) for s in sessions),
            len(sessions),
        ]

    def _value(self, side, rows):
        def counts(row):
            return side.event in (None, row.get("event")) and CONDITIONS[side.where](row)

        cells = [row[side.column] if side.column else 1 for row in rows if counts(row)]
        filled = [cell for cell in cells if cell is not None]
        if side.kind == "binary":
            return int(any(filled))
        if getattr(side, "mean", False):
            return statistics.fmean(filled) if filled else None
        is_empty = side.kind == "numeric" and not self.study.events and not filled and len(cells) == len(rows)
        return None if is_empty else sum(filled)

    def _covariates(self, metric, unit):
        if isinstance(metric.covariate, timedelta):
            values = self.values(metric, unit, back=metric.covariate)
            return [value or 0 for value in values]
        filled = [
            row[metric.covariate] for row in self._first_rows(unit) if row[metric.covariate] is not None
        ]
        return [(min(filled) if unit.first else statistics.fmean(filled)), 0] if filled else [0, 1]

    def caps(self, metric):
        sides = zip(*(self.values(metric, unit) for unit in self.units), strict=True)
        return [np.quantile([value for value in side if value], metric.cap) for side in sides]

    def figures(self, metric, units, by=None):
        """By arm: the units, the metric's value, and for one phase what describes its spread."""
        measured = [(unit, self.values(metric, unit, by)) for unit in units]
        units = [unit for unit, values in measured if None not in values]
        values = np.array([values for _, values in measured if None not in values], dtype=float)
        arm = np.array([unit.arm for unit in units])
        if metric.cap:
            values = np.minimum(values, self.caps(metric))
        inflation = 1
        if metric.covariate:
            covariates = np.array([self._covariates(metric, unit) for unit in units], dtype=float)
            design = np.column_stack([covariates, arm[:, None] == np.unique(arm)])
            slopes, _, rank, _ = np.linalg.lstsq(design, values)
            values = values - (covariates - covariates.mean(axis=0)) @ slopes[: covariates.shape[1]]
            inflation = np.sqrt((len(arm) - len(set(arm))) / (len(arm) - rank))
        if self.scope.phases:
            return self._stratified(values, arm, np.array([self.phase(unit) for unit in units]))
        figures = {}
        for name in self.arms:
            own = values[arm == name]
            means, sds = own.mean(axis=0), own.std(axis=0, ddof=1) * inflation
            figures[name] = {"units": len(own), "observed": means[0]}
            if own.shape[1] == 2:
                ratio = means[0] / means[1]
                linear = (own[:, 0] - ratio * own[:, 1]) / means[1]
                figures[name] |= {"observed": ratio, "unit_variance": linear.var(ddof=1) * inflation**2}
            elif metric.kind == "numeric" or metric.covariate:
                figures[name]["sd"] = sds[0]
            elif metric.kind == "revenue":
                spends = [sample[sample > 0] for sample in (own, values)]
                cvs = [spend.std(ddof=1) / spend.mean() for spend in spends if len(spend) > 1]
                figures[name] |= {"buyers": len(spends[0]), "cv": max(cvs, default=2)}
        return figures

    def _stratified(self, values, arm, phase):
        cells = [[values[(arm == name) & (phase == p)] for name in self.arms] for p in np.unique(phase)]
        sizes = np.array([[len(cell) for cell in row] for row in cells])
        weights = 1 / (1 / sizes).sum(axis=1)
        weights /= weights.sum()
        figures = {}
        for i, name in enumerate(self.arms):
            means = sum(weight * row[i].mean(axis=0) for weight, row in zip(weights, cells, strict=True))
            observed = means[0] / means[1] if len(means) == 2 else means[0]
            figures[name] = {"units": 1 / sum(weights**2 / sizes[:, i]), "observed": observed}
        return figures
