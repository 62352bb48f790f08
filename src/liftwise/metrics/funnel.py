"""Steps in order, judged on finishing."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from typing import Self

from liftwise.core.options import option, required
from liftwise.inference.arrays import Floats
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Totals
from liftwise.metrics.aggregates import Aggregate, Needs, Read, Summary
from liftwise.metrics.binary import BINARY, Binary, BinaryTotals, Converted
from liftwise.metrics.metric import BOUNDS, Measure, Metric

MAX_STEPS = 20


@dataclass(frozen=True)
class Funnel(Metric):
    """The share of all exposed units that have these events, in this order."""

    kind = "funnel"
    refuses = BOUNDS

    steps: Sequence[str] = required("Steps", "The events' names, in order.")
    _: KW_ONLY
    where: str | None = option("Only where", "Counts only events that meet a condition, at every step.")

    def __post_init__(self) -> None:
        steps = tuple(self.steps) if isinstance(self.steps, list | tuple) else ()
        object.__setattr__(self, "steps", steps if all(s and isinstance(s, str) for s in steps) else ())
        super().__post_init__()
        if not 2 <= len(self.steps) <= MAX_STEPS:
            cure = 'as in ["view", "cart", "purchase"]. For one event, use a binary metric.'
            self._refuse("steps", f"needs a list of 2 to {MAX_STEPS} steps, {cure}")
        if not all(isinstance(covariate, str) for covariate in self.covariates):
            self._refuse("covariate", "is a funnel, which cannot look back. Give a column as its covariate.")

    @classmethod
    def from_text(cls, text: str, *, events: bool) -> Self:
        return cls([step.strip() for step in text.split(",")])

    @property
    def sides(self) -> Sequence[Measure]:
        return [
            Binary(event=step, where=self.where, table=self.table, window=self.window) for step in self.steps
        ]

    def of_units(self, needs: Needs, before: timedelta | None = None) -> Aggregate:
        read, reached = None, []
        for side in self.sides:
            read = Read("step", None, side.selection, after=read)
            reached.append(needs.sum(read))
        notes = {f"step{number}": f"SUM({step})" for number, step in enumerate(reached)}
        return Finished((reached[-1],), once=reached[-1], notes=notes, steps=self.steps)

    def _default_name(self) -> str:
        return " > ".join(self.steps) or "funnel"


class FunnelTotals(BinaryTotals):
    kind = "funnel"


@dataclass(frozen=True, eq=False, kw_only=True)
class Finished(Converted):
    steps: Sequence[str]

    def totals(self, sample: Sample) -> Totals:
        return FunnelTotals(*sample.counted())

    def details(self, summary: Summary, by_arm: Callable[[Floats], Floats]) -> list[tuple[str, Floats]]:
        return list(zip(self.steps, map(by_arm, summary.notes.values()), strict=True))


FUNNEL = replace(
    BINARY,
    metric=Funnel,
    totals=FunnelTotals,
    typed=(),
    needs_events=True,
    title="Funnel",
    default_name="funnel",
    mean_label="Completion rate",
    model="each exposed unit finishes every step or does not, and the true rate has a Beta distribution",
)
