"""Everything that a study's query must compute."""

from typing import NamedTuple

from liftwise.metrics.adjustments import Adjustment, adjustments_of, measured
from liftwise.metrics.aggregates import Aggregate, Fault, Needs
from liftwise.metrics.metric import Metric
from liftwise.scan.study import Study


class Stage(NamedTuple):
    """A metric as it is measured, or after one of its adjustments."""

    alias: str  # the prefix of its columns
    aggregate: Aggregate
    adjustment: Adjustment | None = None


class Recipe:
    def __init__(self, study: Study) -> None:
        self.study, rows = study, study.rows
        ids = {rows.unit, (study.events or rows).unit or rows.unit} if rows.unit else set()
        self.needs = Needs(ids, logged=bool(study.events or study.visitors))
        if rows.count or study.visitors:
            self.needs.faults.append(
                Fault("weight < 0", "weight", "has {value} units. Give a count of 0 or more.")
            )
        self.stages = {each.name: self._stages(f"m{at}", each) for at, each in enumerate(study.metrics)}

    @property
    def all_stages(self) -> list[Stage]:
        return [stage for stages in self.stages.values() for stage in stages]

    @property
    def event_names(self) -> list[str]:
        return sorted({read.event for read in self.needs.reads if read.event})

    @property
    def timeline(self) -> bool:
        return self.study.timeline and self.study.rows.time is not None

    @property
    def joined(self) -> bool:
        """Whether rows' times are set against their unit's first exposure. Rows may be their own events."""
        study = self.study
        looks_back = any(read.before for read in self.needs.reads)
        return bool(study.rows.unit and (study.events or study.scope.window or self.timeline or looks_back))

    def _stages(self, alias: str, metric: Metric) -> list[Stage]:
        needs = self.needs
        stages = [Stage(alias, metric.of_totals(needs) if self.study.rows.count else measured(metric, needs))]
        for step in adjustments_of(metric):
            stages.append(Stage(f"{alias}_{step.name}", step.apply(stages[-1].aggregate, needs), step))
        return stages
