"""Recording what was done about an experiment, and freezing the result that it rested on."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from liftwise.api.experiment import Experiment
from liftwise.api.projects.changes import last_day
from liftwise.api.projects.entries import Entry
from liftwise.api.projects.refresh import analysed, study_of
from liftwise.core.errors import InputError, under
from liftwise.core.messages import Option
from liftwise.core.wording import listed, quoted
from liftwise.experiments import editing, project_file, storage, store
from liftwise.experiments.decision import Decision
from liftwise.experiments.digest import digest
from liftwise.experiments.store import Stored
from liftwise.sources import Progress


def decide(
    path: Path, *, ship: str | None, keep_control: bool, note: str, progress: Progress | None
) -> Entry:
    """The decision rests on the last refresh or, if the definition has changed since, on an analysis now."""
    if bool(ship) == keep_control:
        raise InputError("give either ", Option("ship", "ARM"), " or ", Option("keep_control", True), ".")
    now = datetime.now(UTC)
    decision = Decision(at=now.replace(microsecond=0), ship=ship, keep_control=keep_control, note=note)
    experiment, project = Experiment.load(path), project_file.folder_of(path)
    editing.require_undecided(experiment.definition)
    folder, result = project or path.resolve().parent, None
    if project:
        with store.opened(project) as stored:
            result = stored.latest(experiment.name)
    if result is None or result.definition != digest(experiment.definition, folder):
        result = analysed(experiment, study_of(experiment, now, None), folder, now, progress).result
    if ship:
        _require_variant(ship, result)
    as_of, last = result.moment.replace(microsecond=0), last_day(result.record)
    if last and not result.as_of:  # the data may have been days behind the clock
        as_of = min(as_of, experiment.definition.study.scope.instant(last + timedelta(days=1)))
    decision = replace(decision, as_of=as_of)

    def rewrite(text: str) -> str:
        nonlocal experiment
        with under(path.name):
            latest = project_file.parse(text, path)
            editing.require_undecided(latest)
            if (latest.name, digest(latest, folder)) != (experiment.name, result.definition):
                raise InputError("the file changed while it was being analysed. Decide again.")
            text = editing.with_decision(text, decision)
            experiment = Experiment.of(project_file.parse(text, path), path)
        if project:  # first, so that a decision never stands without its result
            with store.opened(project, write=True) as stored:
                stored.freeze(experiment.name, now.replace(microsecond=0), result)
        return text

    storage.update(path, rewrite)
    return Entry(file=path.name, name=experiment.name, experiment=experiment, result=result)


def _require_variant(arm: str, result: Stored) -> None:
    metric = result.record["metrics"][0]
    arms = [each["arm"] for each in metric["arms"]]
    if arm not in arms:
        raise InputError(f"there is no arm {quoted(arm)} to ship. The arms are {listed(arms)}.", field="ship")
    if arm == metric["control"] and metric["has_control"]:
        cure = "Use ", Option("keep_control", True), "."
        raise InputError(f"{quoted(arm)} is the control. ", *cure, field="ship")
