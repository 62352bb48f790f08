"""Metric definitions: which columns or events make a metric, and how it is judged."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from liftwise.inference.priors import Prior


@dataclass(frozen=True)
class Metric:
    """What every kind of metric has."""

    kind: ClassVar[str]
    _: KW_ONLY
    name: str = ""  # defaults to the column or event
    lower_is_better: bool = False
    prior: Prior = None  # or a mapping of arm name to prior
    value: float | None = None  # money that one unit of the metric is worth
    margin: float | None = None  # makes it a guardrail: the harm allowed, in the metric's units
