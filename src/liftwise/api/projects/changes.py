"""What is worth telling a team of a new result, given what it was told of the one before."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from math import inf
from statistics import fmean
from typing import Literal
from zoneinfo import ZoneInfo

from liftwise.core.messages import Message
from liftwise.core.wording import quoted
from liftwise.experiments.store import Stored
from liftwise.reporting import outline, tables
from liftwise.reporting.blocks import Record
from liftwise.reporting.records import primary
from liftwise.scan.study import Scope

Kind = Literal[
    "error",
    "failed_check",
    "guardrail_harmed",
    "verdict_withdrawn",
    "verdict",
    "stale_data",
    "past_end",
    "no_file",
    "recovered",
    "definition_changed",
]
Standing = dict[tuple[Kind, str], str]  # what holds of a test, by kind and subject, and how to say it

STALE_CHECK = "stale data"
STALE_AFTER = timedelta(days=2)  # whole days without data. Loads are often a day late


@dataclass(frozen=True, eq=False)
class Change(dict[str, str]):
    """It is its own JSON record too: `change["kind"]` is `change.kind`."""

    test: str
    kind: Kind
    message: str

    def __post_init__(self) -> None:
        self.update(vars(self))


def standing_of(record: Record, scope: Scope, moment: date) -> Standing:
    """All that is notable in a result. `moment` is the time that it is as of."""
    found: Standing = {}
    for check in record["checks"]:
        if check["status"] == "fail":
            found.setdefault(("failed_check", check["name"]), check["message"])
        if check["name"] == STALE_CHECK and check["status"] != "pass":
            found.setdefault(("stale_data", "events"), check["message"])
    verdict = record["verdict"]
    for metric in record["metrics"] if verdict["action"] != "invalid" else ():
        for arm in metric["arms"]:
            if arm.get("guardrail") == "harmful":
                harm = f"{quoted(arm['arm'])} harms {quoted(metric['name'])} by more than its margin."
                found["guardrail_harmed", harm] = f"Guardrail: {harm}"
    if verdict["action"] not in ("continue", "invalid"):
        title = outline.verdict(record).title
        found["verdict", title] = Message(f"{title}. ", verdict["reason"])
    return found | _timing(record, scope, scope.instant(moment))


def _timing(record: Record, scope: Scope, now: datetime) -> Standing:
    if ((end := scope.after(scope.end)) and end <= now) or _has_run_its_plan(record):
        return {("past_end", ""): "It is past its planned end. Record what was done with `liftwise decide`."}
    last, today = last_day(record), now.astimezone(ZoneInfo(scope.time_zone)).date()
    if last and today - last > STALE_AFTER and not (scope.enrol_until or scope.as_of):
        return {("stale_data", "all"): f"Its data stop on {last}. Is the export, or the test, still running?"}
    return {}


def _has_run_its_plan(record: Record) -> bool:
    rule, metric = record["rule"], primary(record) or record["metrics"][0]
    days, units = len(metric.get("timeline", ())), fmean(arm["units"] for arm in metric["arms"])
    is_through = days >= (rule.get("days") or inf) or units >= (rule["horizon"] or inf)
    return bool(rule["mode"] == "final" or (is_through and record["verdict"]["action"] != "continue"))


def changes_since(name: str, before: Stored | None, after: Stored, now: Standing) -> Iterator[Change]:
    """Each thing is told once, when it begins to hold."""
    told = {(kind, subject) for kind, subject in before.standing} if before else set()
    if before and before.definition != after.definition:
        yield Change(name, "definition_changed", "Its definition has changed since the last result.")
    new = {key: message for key, message in now.items() if key not in told}
    reached = next((key for key in new if key[0] == "verdict"), None)
    for kind, subject in sorted(told - now.keys()):
        if kind == "verdict" and reached:  # one change, which is graver if a ship no longer stands
            was_ship = before and before.record["verdict"]["action"] == "ship"
            message: str = Message(new.pop(reached), f" The verdict was {quoted(subject)}.")
            yield Change(name, "verdict_withdrawn" if was_ship else "verdict", message)
        elif kind == "verdict":
            action = tables.ACTIONS[after.record["verdict"]["action"]]
            message = f"The verdict was {quoted(subject)}, and is now {action}."
            yield Change(name, "verdict_withdrawn", message)
        elif kind == "failed_check":
            yield Change(name, "recovered", f"The check {quoted(subject)} no longer fails.")
    yield from (Change(name, key[0], message) for key, message in new.items())


def last_day(record: Record) -> date | None:
    days = (primary(record) or {}).get("timeline")
    return date.fromisoformat(days[-1]["day"]) if days else None
