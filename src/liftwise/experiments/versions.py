"""An experiment over time. A version starts the analysis afresh; a phase only changes the split."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date, datetime
from typing import Any, Literal, get_args

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.core.wording import listed
from liftwise.decisions.shares import planned_shares
from liftwise.scan.study import MAX_PHASES, Scope

Stickiness = Literal["user", "session", "page_view"]
MAX_VERSIONS = 1_000
EARLIEST = date(1900, 1, 1)


def checked_time(value: object) -> datetime | date:
    if not (isinstance(value, date) and EARLIEST.year < value.year < date.max.year):
        raise InputError(
            f"{value!s:.60} is not a date or time that can be used. Try 2026-03-01, or 2026-03-01T09:30:00Z."
        )
    return value


def _checked_split(split: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(split, Mapping) or len(split) < 2:
        raise InputError("the split needs two arms or more, each with a share, such as control 50 and b 50.")
    for arm in split:
        if not (isinstance(arm, str) and arm and arm == arm.strip()):
            raise InputError(
                f"the split has an arm named {arm!r:.60}. Give text with no space at either end."
            )
        require_text(arm=arm)
    planned_shares(split, list(split))
    return {str(arm): float(share) for arm, share in split.items()}


def require_text(**texts: object) -> None:
    for name, text in texts.items():
        if not isinstance(text, str):
            raise InputError(f"the {name} must be text; got {text!r:.60}.")
        if any("\ud800" <= letter <= "\udfff" for letter in text):  # undecodable bytes from a shell
            raise InputError(f"the {name} {text!r:.60} is not valid Unicode.")


@dataclass(frozen=True)
class Phase:
    """From `start`, units seen for the first time are shared out by `split`. The rest keep their arm."""

    split: Mapping[str, float]
    _: KW_ONLY
    start: datetime | date
    note: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "split", _checked_split(self.split))
        require_text(note=self.note)


@dataclass(frozen=True)
class Version:
    """The arms and their opening split, the control first. Only the first version may have no `start`.

    `stickiness` is what keeps its arm: as in the version before, or at first the user. `content`
    records what an arm shows.
    """

    split: Mapping[str, float]
    _: KW_ONLY
    start: datetime | date | None = None
    stickiness: Stickiness | None = None
    content: Mapping[str, str] = field(default_factory=dict)
    note: str = ""
    phases: Sequence[Phase] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "split", _checked_split(self.split))
        if self.stickiness not in (None, *get_args(Stickiness)):
            raise InputError(f"the stickiness is {self.stickiness!r:.60}. Give user, session or page_view.")
        if not isinstance(self.content, Mapping) or not set(self.content) <= set(self.split):
            raise InputError(f"the content must be text by arm, and the arms are {listed(self.arms)}.")
        for text in self.content.values():
            require_text(content=text)
        require_text(note=self.note)
        if len(self.phases) >= MAX_PHASES:
            raise InputError(f"a version can have at most {MAX_PHASES:,} phases. Start a new version.")
        for number, phase in enumerate(self.phases, 1):
            # An arm that sat out a phase cannot be compared with the others over the same days.
            if not isinstance(phase, Phase) or set(live_arms(phase.split)) != set(live_arms(self.split)):
                raise InputError(
                    f"phases[{number}] needs a split that gives traffic to {listed(live_arms(self.split))}, "
                    "and to no other arm. To add or drop an arm, start a new version."
                )

    @property
    def arms(self) -> tuple[str, ...]:
        return tuple(self.split)

    @property
    def splits(self) -> list[dict[str, float]]:
        """The opening split and then each phase's, with the arms in one order."""
        parts = [self.split, *(phase.split for phase in self.phases)]
        return [{arm: split.get(arm, 0.0) for arm in self.split} for split in parts]


def live_arms(split: Mapping[str, float]) -> list[str]:
    return [arm for arm, share in split.items() if share]


def settle(versions: Sequence[Version], scope: Scope, stickiness: Stickiness) -> tuple[Version, ...]:
    """Check the order of `versions`, and return them with times in UTC and each stickiness filled in."""
    if not isinstance(versions, Sequence) or not all(isinstance(each, Version) for each in versions):
        raise InputError('versions must be a list such as [Version({"control": 50, "b": 50})].')
    if len(versions) > MAX_VERSIONS:
        raise InputError(f"there are over {MAX_VERSIONS:,} versions. Start a new experiment.")
    settled: list[Version] = []
    start = None
    for number, version in enumerate(versions, 1):
        key = f"versions[{number}]"
        if version.start is None and number > 1:
            raise InputError(f"{key}.start is missing. Only the first version can go without one.")
        if version.start is not None:
            start = _after(start, version.start, key, scope)
        phases, latest = [], start
        for count, phase in enumerate(version.phases, 1):
            latest = _after(latest, phase.start, f"{key}.phases[{count}]", scope)
            phases.append(replace(phase, start=latest))
        stickiness = version.stickiness or stickiness
        settled.append(replace(version, start=start, stickiness=stickiness, phases=tuple(phases)))
    return tuple(settled)


def _after(previous: datetime | None, start: datetime | date, key: str, scope: Scope) -> datetime:
    moment = scope.instant(checked_time(start))
    if previous and moment <= previous:
        raise InputError(
            f"{key}.start is {stamp(moment)}, which is not after {stamp(previous)}, the start before it. "
            "Versions and phases go in order of time."
        )
    if (end := scope.after(scope.end)) and moment >= end:
        cause = f"{key}.start is {stamp(moment)}, but the experiment ends at {stamp(end)}."
        raise InputError(f"{cause} Remove ", Option("end"), ", or make it later.")
    return moment


def stamp(moment: datetime | date) -> str:
    """RFC 3339, as both TOML and JSON write it."""
    return moment.isoformat().replace("+00:00", "Z")


def version_record(number: int, version: Version, end: datetime | None) -> dict[str, Any]:
    return {
        "number": number,
        "start": version.start and stamp(version.start),
        "end": end and stamp(end),
        "note": version.note or None,
        "split": dict(version.split),
        "stickiness": version.stickiness,
        "content": dict(version.content),
        "phases": [
            {"start": stamp(phase.start), "split": split, "note": phase.note or None}
            for phase, split in zip(version.phases, version.splits[1:], strict=True)
        ],
    }
