"""All that an experiment declares, and what each of its versions comes to."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from typing import Any, get_args

from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.core.messages import Option
from liftwise.core.validation import require_probability
from liftwise.decisions.rule import Rule, Stakes
from liftwise.experiments.decision import Decision
from liftwise.experiments.versions import EARLIEST, Stickiness, Version, settle, version_record
from liftwise.metrics.metric import Metric
from liftwise.scan.study import Events, Rows, Study


@dataclass(frozen=True)
class Definition:
    """The experiment file's content. `study` is the whole experiment's; `study_of` narrows it."""

    name: str
    study: Study
    _: KW_ONLY
    versions: Sequence[Version] = ()
    stickiness: Stickiness = "user"  # until a version says otherwise
    ids: Mapping[Stickiness, str] = field(default_factory=dict)
    rule: Rule = field(default_factory=Rule)
    stakes: Stakes | None = None
    level: float = 0.9
    owner: str = ""
    hypothesis: str = ""
    tags: Sequence[str] = ()
    decision: Decision | None = None
    all_rows: Rows | None = None  # those of every test, where the study's are picked from among them

    def __post_init__(self) -> None:
        # A line break in the name would let two experiments share an assignment key.
        if not (isinstance(self.name, str) and self.name.strip() and self.name.isprintable()):
            raise InputError(f"name is {self.name!r:.60}. Give the experiment a name of one line.")
        if not isinstance(self.study, Study):
            raise InputError(
                "an experiment needs a Study: Study(Exposures(...), metrics, events=Events(...))."
            )
        if self.study.rows.test:
            cause = "an experiment is one test, so its rows name no column of tests."
            raise InputError(f"{cause} Pick them with ", Option("where"), ".")
        if not set(self.ids) <= set(get_args(Stickiness)):
            raise InputError("ids names the id columns of user, session and page_view, and nothing else.")
        if unnamed := [kind for kind, column in self.ids.items() if not column]:
            raise InputError(f"ids.{unnamed[0]} is empty. Name the column that holds that id.")
        require_probability("level", self.level, 0)
        scope = self.study.scope
        if self.versions and (scope.start or scope.arms or scope.phases):
            raise InputError(
                "versions declare the start, the arms and the phases. Leave them out of the scope."
            )
        object.__setattr__(self, "versions", settle(self.versions, scope, self.stickiness))
        for number in range(1, len(self.versions) + 1):
            self.study_of(number)  # so that no version is recorded that could not be analysed

    @property
    def decided_at(self) -> datetime | None:
        return self.study.scope.instant(self.decision.at) if self.decision else None

    def number(self, version: int | None) -> int:
        """The number of `version`, or of the current one. 0 where none is declared."""
        last = len(self.versions)
        if version is None:
            return last
        if isinstance(version, bool) or version not in range(1, last + 1):
            known = f"versions 1 to {last}" if last > 1 else "only version 1" if last else "no versions"
            raise InputError(f'there is no version {version!r}: "{self.name}" has {known}.')
        return int(version)

    def running(self, moment: datetime) -> int | None:
        """The latest version that had begun by then, or else the first. None where none is declared."""
        instant = self.study.scope.instant
        begun = sum(each.start is None or instant(each.start) < moment for each in self.versions)
        return max(begun, 1) if self.versions else None

    def end_of(self, number: int) -> datetime | None:
        following = self.versions[number].start if number < len(self.versions) else None
        scope = self.study.scope
        return scope.instant(following) if following else scope.after(scope.end)

    def version(self, number: int) -> Version:
        """A version as it ran: without the planned phases that the next version cut off."""
        version, end = self.versions[number - 1], self.end_of(number)
        return replace(version, phases=[phase for phase in version.phases if not end or phase.start < end])

    def study_of(self, number: int) -> Study:
        """The study of one version's own days, arms and units."""
        study = self.study
        if not number:
            return self._by_unit(study, self.stickiness)
        version = self.version(number)
        previous = (self.versions[number - 2].start or EARLIEST) if number > 1 else None
        scope = replace(
            study.scope,
            start=version.start,
            end=self.end_of(number),
            arms=_compared(version),
            phases=[phase.start for phase in version.phases],
            previous=previous,
        )
        absent = self._arms - set(scope.arms)
        study = replace(study, scope=scope, metrics=[_without(absent, metric) for metric in study.metrics])
        if version.stickiness not in (self.versions[0].stickiness, *self.ids):
            raise InputError(
                f"versions[{number}].stickiness is {version.stickiness}, so name the column that holds "
                f'that id: under [ids], {version.stickiness} = "{version.stickiness}_id".'
            )
        return self._by_unit(study, version.stickiness)

    def _by_unit(self, study: Study, stickiness: Stickiness | None) -> Study:
        if stickiness is None or stickiness not in self.ids:
            return study
        unit = self.ids[stickiness]
        return study.with_parts(
            lambda part: replace(part, unit=unit) if isinstance(part, Rows | Events) else part
        )

    @lazy
    def _arms(self) -> set[str]:
        return {arm for version in self.versions for arm in version.arms}

    def history(self, shown: int) -> list[dict[str, Any]]:
        return [
            version_record(number, self.version(number), self.end_of(number)) | {"current": number == shown}
            for number in range(1, len(self.versions) + 1)
        ]


def _without(arms: set[str], metric: Metric) -> Metric:
    """A prior by arm serves every version, so it may name arms that only other versions have."""
    if not isinstance(metric.prior, Mapping):
        return metric
    kept = {arm: prior for arm, prior in metric.prior.items() if arm not in arms}
    return replace(metric, prior=kept or None)


def _compared(version: Version) -> Sequence[str]:
    """A variant that is switched off is left out, or the verdict would wait for its data for ever."""
    control, *variants = version.arms
    return [control, *([arm for arm in variants if version.split[arm]] or variants)]
