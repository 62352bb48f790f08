"""An experiment over its life: analysed, revised and allocated, from a file or from Python."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from liftwise.core.errors import InputError, under
from liftwise.core.places import named
from liftwise.decisions.rule import Rule, Stakes
from liftwise.experiments import editing, file, project_file, storage
from liftwise.experiments.assignment import Assigner, Time
from liftwise.experiments.decision import Decision
from liftwise.experiments.definition import Definition
from liftwise.experiments.versions import Phase, Stickiness, Version, live_arms
from liftwise.scan.study import Study
from liftwise.sources import Progress

if TYPE_CHECKING:
    from liftwise.experiments.allocation import Allocation
    from liftwise.results.analysis import Analysis


class Experiment(Assigner):
    """A study with its rule, stakes and versions.

    `revise`, `add_phase` and `allocate(apply=True)` change this object, and its file if it has one.
    `ids` names the id column for each stickiness other than the first version's.
    """

    path: Path | None = None

    def __init__(
        self,
        name: str,
        study: Study,
        *,
        versions: Sequence[Version] = (),
        ids: Mapping[Stickiness, str] | None = None,
        rule: Rule | None = None,
        stakes: Stakes | None = None,
        level: float = 0.9,
    ) -> None:
        super().__init__(
            Definition(
                name, study, versions=versions, ids=ids or {}, rule=rule or Rule(), stakes=stakes, level=level
            )
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read an experiment file, and its project's. Its data is not touched until it is analysed."""
        text = storage.read(Path(path))
        with under(named(path)):
            return cls.of(project_file.parse(text, Path(path)), Path(path))

    @classmethod
    def of(cls, definition: Definition, path: Path | None = None) -> Self:
        """The experiment with this definition, whose changes go to the file at `path`."""
        experiment = cls.__new__(cls)
        experiment.path = path and path.absolute()
        Assigner.__init__(experiment, definition)
        return experiment

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def versions(self) -> Sequence[Version]:
        return self.definition.versions

    @property
    def rule(self) -> Rule:
        return self.definition.rule

    @property
    def stakes(self) -> Stakes | None:
        return self.definition.stakes

    @property
    def decision(self) -> Decision | None:
        return self.definition.decision

    def __repr__(self) -> str:
        return f"<Experiment {self.name!r}{f', version {len(self.versions)}' if self.versions else ''}>"

    def history(self) -> list[dict[str, Any]]:
        """One plain record a version, oldest first."""
        return self.definition.history(len(self.versions))

    def study(self, version: int | None = None) -> Study:
        """What is scanned for the current version, or for an earlier one."""
        return file.resolve(self.definition.study_of(self.definition.number(version)))

    def terms(self, version: int | None = None) -> dict[str, Any]:
        """How the current version is judged, or an earlier one: the keywords that `run` takes."""
        number = self.definition.number(version)
        arms = self.definition.study_of(number).scope.arms
        splits = self.definition.version(number).splits if number else []
        return {
            "name": self.name,
            "control": arms[0] if number else None,
            "split": [{arm: split[arm] for arm in arms} for split in splits] or None,
            "rule": self.rule,
            "stakes": self.stakes,
            "level": self.definition.level,
            "versions": self.definition.history(number),
        }

    def analyze(
        self,
        version: int | None = None,
        *,
        rule: Rule | None = None,
        stakes: Stakes | None = None,
        level: float | None = None,
        progress: Progress | None = None,
    ) -> "Analysis":
        """The current version on its own data, or an earlier one as it stood when it ended."""
        from liftwise.api.analyze import run

        given: dict[str, Any] = {"rule": rule, "stakes": stakes, "level": level}
        terms = self.terms(version) | {name: value for name, value in given.items() if value is not None}
        (analysis,) = run(self.study(version), progress=progress, **terms).values()
        return analysis

    def revise(
        self,
        split: Mapping[str, float] | Sequence[str] | None = None,
        *,
        control: str | None = None,
        stickiness: Stickiness | None = None,
        content: Mapping[str, str] | None = None,
        note: str = "",
        start: Time | None = None,
    ) -> Version:
        """Start a new version, now or at `start`: units are reshuffled, and analysis starts afresh.

        `split` gives each arm's share, or just the arms for even shares. Without it the new version
        opens with the split that the last one opened with.
        """
        if split is None and not (control or stickiness or content or note):
            raise InputError("say what changed: the split, the control, the stickiness, content, or a note.")

        def version(latest: Definition) -> Version:
            shares, when = editing.next_split(latest.versions, split, control), start or datetime.now(UTC)
            return Version(shares, start=when, stickiness=stickiness, content=content or {}, note=note)

        self._append(version)
        return self.versions[-1]

    def add_phase(self, split: Mapping[str, float], *, start: Time | None = None, note: str = "") -> Phase:
        """Change the split for new units, now or at `start`. Nothing is reset."""
        meant = self._current_number()

        def phase(latest: Definition) -> Phase:
            if len(latest.versions) != meant:
                raise InputError(f"this phase is for version {meant}, but the file has been revised since.")
            return Phase(split, start=start or datetime.now(UTC), note=note)

        self._append(phase)
        return self.versions[-1].phases[-1]

    def allocate(
        self,
        *,
        floor: float | None = None,
        apply: bool = False,
        start: Time | None = None,
        progress: Progress | None = None,
    ) -> "Allocation":
        """The next split by Thompson sampling, no arm below `floor`.

        `apply` records it as a phase, from now or from `start`.
        """
        from liftwise.experiments.allocation import checked_floor, propose  # assigning needs no statistics

        version = self.definition.version(self._current_number())
        if len(live_arms(version.split)) < 2 or not version.split[version.arms[0]]:
            raise InputError("allocation needs traffic on the control and on another arm. Revise the split.")
        floor = checked_floor(floor, len(live_arms(version.split)))
        analysis = self.analyze(progress=progress)
        if failed := [check.message for check in analysis.checks if check.status == "fail"]:
            raise InputError("the test is invalid, so no traffic is moved. ", failed[0])
        begun = sum(phase.start <= datetime.now(UTC) for phase in version.phases)
        allocation = propose(analysis.case, version.splits[begun], floor)
        if apply:
            percents = {arm: round(100 * share, 2) for arm, share in allocation.split.items()}
            self.add_phase(percents, start=start, note="Thompson sampling")
        return allocation

    def _current_number(self) -> int:
        if not self.versions:
            raise InputError(f'"{self.name}" declares no split yet. Add one under [[versions]].')
        return len(self.versions)

    def _append(self, make: Callable[[Definition], Version | Phase]) -> None:
        """Add what `make` builds from the latest state, which for a file another writer may have changed."""
        path, changed = self.path, self.definition

        def rewrite(text: str) -> str:
            nonlocal changed
            assert path is not None
            with under(path.name):
                latest = project_file.parse(text, path)
                entry = make(latest)
                editing.with_entry(latest, entry)  # so that only a sound entry is ever written out
                text = editing.append(text, entry)
                changed = project_file.parse(text, path)
            return text

        if path is None:
            changed = editing.with_entry(changed, make(changed))
        else:
            storage.update(path, rewrite)
        Assigner.__init__(self, changed)
