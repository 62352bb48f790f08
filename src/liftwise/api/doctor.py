"""`doctor`: does an engine give the known answers to a small experiment, sent as literals?

Every expected value is written here, or worked out in plain Python. No table is read or made.
"""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from sqlglot import exp

from liftwise.api.analyze import analyze
from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.metrics.binary import Binary
from liftwise.metrics.numeric import Numeric
from liftwise.metrics.ratio import Ratio
from liftwise.metrics.revenue import Revenue
from liftwise.scan.study import Events, Scope
from liftwise.sources.backends.literals import Value, literal_rows
from liftwise.sources.backends.profile import Profile
from liftwise.sources.backends.registry import connect
from liftwise.sources.descriptions import Database
from liftwise.sources.failures import QueryError
from liftwise.sources.fragments import micros
from liftwise.sources.table import SourceTable

_ZONE = "America/New_York"  # whose clocks go forward on 8 March 2026, and back on 1 November
_UUID = "0b7e5c1a-9d3f-4e2b-8a6c-1f2e3d4c5b6a"
_WALLS = [
    datetime(2026, 3, 8, 1, 59, 59, 123456),
    datetime(2026, 3, 8, 3),
    datetime(2026, 11, 1, 1, 30, fold=1),
]
_INSTANTS = [wall.replace(tzinfo=ZoneInfo(_ZONE)).astimezone(UTC) for wall in _WALLS]

Comparison = tuple[str, object, object]  # what was asked, what was found, and what is right
Read = Callable[[SourceTable], exp.Expr]


def doctor(connection: Any, *, dialect: str | None = None, timeout: float | None = None) -> list[Check]:
    """One check for each thing that an analysis asks of an engine. `connection` is as for `Database`."""
    database = Database(connection, query="SELECT 1", dialect=dialect, timeout=timeout)
    with connect([database]) as engine:  # a failure to connect is the user's to mend, not a finding
        patient = _Patient(database, engine.profile)
    trials: dict[str, Callable[[], Iterator[Comparison]]] = {
        "text and ids": patient.text,
        "numbers": patient.numbers,
        "bad cells": patient.bad_cells,
        "times": patient.times,
        "filters": patient.filters,
        **{f"an experiment in {zone}": partial(patient.experiment, zone) for zone in ("UTC", _ZONE)},
    }
    return [_check(name, trial) for name, trial in trials.items()]


def _check(name: str, trial: Callable[[], Iterator[Comparison]]) -> Check:
    count = 0
    try:
        for asked, found, right in trial():
            count += 1
            if not _agree(found, right):
                return Check.failure(name, f"for {asked}, the engine gave {found}, where {right} is right.")
    except InputError as error:
        return Check.failure(name, error.message)
    return Check(name, "pass", f"All {count} answers are right.")


def _agree(found: object, right: object) -> bool:
    if isinstance(found, list) and isinstance(right, list):
        return len(found) == len(right) and all(map(_agree, found, right))
    if isinstance(found, int | float) and isinstance(right, float):
        return math.isclose(found, right, rel_tol=1e-9)
    return found == right


class _Unit(NamedTuple):
    id: str
    arm: str
    seen: datetime
    device: str
    before: float
    orders: list[tuple[datetime, float]]


def _units() -> list[_Unit]:
    """Ids that differ only in case are different units, in different arms."""
    units = []
    for n in range(24):
        seen = datetime(2026, 3, 6, 2, tzinfo=UTC) + timedelta(hours=5 * n)
        orders = [(seen + timedelta(hours=29 * k - 9), 3.25 + (n * 7 + k * 5) % 23 / 3) for k in range(n % 5)]
        device = "phone" if n // 2 % 2 else "desk"
        units.append(_Unit(f"{'uU'[n % 2]}{n // 2}", "ab"[n % 2], seen, device, n % 5 + n / 7, orders))
    return units


@dataclass(frozen=True)
class _Patient:
    database: Database
    profile: Profile

    def text(self) -> Iterator[Comparison]:
        labels = ["it's", " a\\b ", "100%%", "é", "", None]
        yield "labels", self._read(labels, lambda t: t.label("x")), ["it's", "a\\b", "100%%", "é", None, None]
        ids = ["u1", "U1", "7.0", "1.0000981E7", "NULL", "{" + _UUID.upper() + "}"]
        yield "ids", self._read(ids, lambda t: t.id("x")), ["u1", "U1", "7", "10000981", None, _UUID]
        yield "long ids", self._read([2**62 + 1], lambda t: t.id("x")), [2**62 + 1]
        documents = ['{"cart": {"total": 2.5}}', "{}", ""]
        yield "JSON", self._read(documents, lambda t: t.number("x.cart.total")), [2.5, None, None]

    def numbers(self) -> Iterator[Comparison]:
        yield (
            "numbers as text",
            self._read([" 1e3 ", "-.5", "NA"], lambda t: t.number("x")),
            [1e3, -0.5, None],
        )
        yield "decimal commas", self._read(["1.234,5", "7"], lambda t: t.number("x")), [1234.5, 7.0]
        yield "division", self._read([3, 0], lambda t: t.number("1 / x")), [1 / 3, None]
        yield "flags", self._read(["Yes", "FALSE", ""], lambda t: t.flag("x")), [1, 0, None]
        yield "booleans", self._read([True, False, None], lambda t: t.flag("x")), [1, 0, None]

    def bad_cells(self) -> Iterator[Comparison]:
        cases: list[tuple[Sequence[Value], Read]] = [
            (["1", "12x"], lambda t: t.number("x")),
            ([1, 2], lambda t: t.flag("x")),
            (["1", "1.23457E+18"], lambda t: t.id("x")),
        ]
        for values, read in cases:
            try:
                found: object = self._read(values, read)
            except InputError as error:
                is_named = str(values[-1]) in error.message and not isinstance(error, QueryError)
                found = "a refusal" if is_named else error.message
            yield f"the cell {values[-1]!r}", found, "a refusal"

    def times(self) -> Iterator[Comparison]:
        right = list(map(micros, _INSTANTS))
        forms: dict[str, Sequence[Value]] = {
            "text": [wall.isoformat() for wall in _WALLS],
            "text with offsets": [
                time.astimezone(ZoneInfo("Asia/Kolkata")).isoformat() for time in _INSTANTS
            ],
            **{kind: _INSTANTS if kind == "instant" else _WALLS for kind in self.profile.time_literals},
        }
        for form, values in forms.items():
            yield f"times as {form}", self._read(values, lambda t: t.timestamp("x", _ZONE)), right
            within = self._kept(values, lambda t: t.during("x", _INSTANTS[1], _INSTANTS[2], _ZONE))
            yield f"bounds on times as {form}", within, [1]
        midnight = micros(datetime(2026, 7, 1, 4, tzinfo=UTC))
        yield "dates", self._read([date(2026, 7, 1)], lambda t: t.timestamp("x", _ZONE)), [midnight]

    def filters(self) -> Iterator[Comparison]:
        cases: list[tuple[Sequence[Value], str, list[int]]] = [
            (["a_b", "A_b", "axb"], "x like 'a!_%' escape '!'", [0]),
            (["UK", "uk", "É"], "x = 'UK' or lower(x) = 'é'", [0, 2]),
            ([7, -7, 8], "x / 2 = 3.5 or x % 2 = -1", [0, 1]),
            ([time.isoformat() for time in _INSTANTS], "hour(x) = 1 and month(x) = 11", [2]),
        ]
        for values, condition, right in cases:
            yield (
                condition,
                self._kept(values, partial(SourceTable.filter, condition=condition, zone=_ZONE)),
                right,
            )

    def experiment(self, zone: str) -> Iterator[Comparison]:
        units, kind = _units(), self.profile.time_literals[0]

        def stored(time: datetime) -> datetime:
            return time if kind == "instant" else time.astimezone(ZoneInfo(zone)).replace(tzinfo=None)

        # Everyone comes back later on a tablet, which must not change their segment.
        visits = [
            (u.id, u.arm, stored(u.seen + timedelta(hours=6)), "tablet", 0.0, u.seen.day % 2) for u in units
        ]
        visits += [(u.id, u.arm, stored(u.seen), u.device, u.before, u.seen.day % 2) for u in units]
        orders = [(u.id, stored(time), amount) for u in units for time, amount in u.orders]
        analysis = analyze(
            self._rows(_columns("id arm seen device before site", visits)),
            arm="arm",
            unit="id",
            time="seen",
            by=["device", "site"],
            events=Events(self._rows(_columns("id paid amount", orders)), unit="id", time="paid"),
            scope=Scope(time_zone=zone),
            control="a",
            metrics=[
                Binary(name="bought"),
                Numeric("amount", name="spend"),
                Ratio(Numeric("amount"), Numeric(), name="order value"),
                Revenue("amount", name="capped", cap=0.8),
            ],
        )
        spends = {u.id: [amount for time, amount in u.orders if time >= u.seen] for u in units}
        cap = statistics.quantiles([sum(own) for own in spends.values() if own], n=5, method="inclusive")[-1]
        totals: dict[str, Any] = {name: result.totals for name, result in analysis.items()}
        for at, arm in enumerate("ab"):
            own = [spends[u.id] for u in units if u.arm == arm]
            sums = [float(sum(amounts)) for amounts in own]
            yield "units", totals["bought"].units[at], len(own)
            yield "buyers", totals["bought"].conversions[at], sum(map(bool, own))
            yield "a mean", totals["spend"].mean[at], statistics.mean(sums)
            yield "a standard deviation", totals["spend"].sd[at], statistics.stdev(sums)
            yield (
                "a correlation",
                totals["order value"].correlation[at],
                statistics.correlation(sums, [*map(len, own)]),
            )
            yield "a capped sum", totals["capped"].revenue[at], sum(min(each, cap) for each in sums)
        devices = {
            (r["segment"], r["arm"]): r["units"] for r in analysis.segments("bought") if r["by"] == "device"
        }
        yield "units by segment", devices, dict(Counter((u.device, u.arm) for u in units))
        days = [row for row in analysis.timeline("bought") if row["arm"] == "a"]
        firsts = [u.seen.astimezone(ZoneInfo(zone)).date().isoformat() for u in units if u.arm == "a"]
        right = [sum(first <= str(row["day"]) for first in firsts) for row in days]
        yield "units by day", [str(days[0]["day"]), *(row["units"] for row in days)], [min(firsts), *right]

    def _rows(self, columns: Mapping[str, Sequence[Value]]) -> Database:
        return replace(self.database, query=literal_rows(self.profile, columns))

    def _kept(self, values: Sequence[Value], condition: Read) -> list[int]:
        kept = self._read(values, lambda table: exp.case().when(condition(table), "1").else_("0"))
        return [at for at, is_kept in enumerate(kept) if is_kept]

    def _read(self, values: Sequence[Value], read: Read) -> list[object]:
        source = self._rows({"n": list(range(len(values))), "x": values})
        with connect([source]) as engine:
            table = engine.open(source)
            found = engine.run(
                lambda: exp.select(table.id("n").as_("place"), read(table).as_("found")).from_(table.relation)
            )
        ordered = found["found"][found["place"].argsort()].tolist()
        return [None if value != value else value for value in ordered]


def _columns(names: str, rows: Sequence[Sequence[Value]]) -> dict[str, Sequence[Value]]:
    return dict(zip(names.split(), zip(*rows, strict=True), strict=True))
