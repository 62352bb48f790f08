"""`liftwise plan FILE`: what was typed, laid over what an experiment file says."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from liftwise.api.experiment import Experiment
from liftwise.api.plan import Plan
from liftwise.api.project_plan import open_ended, plan_for
from liftwise.cli.flags import Flags
from liftwise.cli.options import stakes_of
from liftwise.cli.output import progress_bar
from liftwise.planning.scenario import Baseline


def plan_file(
    file: Path, baseline: Baseline | None, rule: Flags, stakes: Flags, aims: dict[str, Any]
) -> Plan:
    experiment, typed = Experiment.load(file), rule.typed()
    if typed.keys() & {"tolerance", "money_tolerance"}:
        typed = {"tolerance": None, "money_tolerance": None, **typed}
    with progress_bar("Scanning") as progress:
        return plan_for(
            experiment,
            baseline=baseline,
            rule=replace(open_ended(experiment.rule), **typed),
            stakes=stakes_of(stakes, experiment.stakes),
            progress=progress,
            **aims,
        )
