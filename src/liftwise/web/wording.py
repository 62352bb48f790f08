"""How each kind of page spells an option that a message names: as a field's label, or as a file's key."""

from liftwise.api.compare import Terms
from liftwise.core.messages import Option
from liftwise.core.options import declared
from liftwise.decisions.rule import Rule, Stakes
from liftwise.metrics import KINDS
from liftwise.planning.scenario import Baseline, Design, Effect, Goal
from liftwise.reporting import keys
from liftwise.scan.study import Rows, Scope
from liftwise.sources import File


def _labels(*holders: type) -> dict[str, str]:
    return {each.name: each.label for holder in holders for each in declared(holder)}


_OF_METRIC = _labels(*(kind.metric for kind in KINDS.values()))
LABELS = _OF_METRIC | _labels(Scope, File, Rows, Terms, Rule, Stakes)
LABELS |= {f"metric.{name}": label for name, label in _OF_METRIC.items()}
PLAN_LABELS = LABELS | _labels(Baseline, Effect, Goal, Design) | {"plan.final": "Look only once"}
PLAN_LABELS["baseline"] = PLAN_LABELS["mean"]
_YES_OR_NO = {
    each.name for holder in (File, Rows) for each in declared(holder) if each.is_flag and each.default is None
}
_WITHOUT_A_FIELD = {
    "by": "“segments” under “Use as”",
    "memory_limit": "the server’s LIFTWISE_MEMORY_LIMIT",
}


def as_field(option: Option, labels: dict[str, str] = LABELS) -> str:
    if option.name not in labels:
        return _WITHOUT_A_FIELD.get(option.name, str(option))
    label = f"“{labels[option.name]}”"
    if isinstance(option.value, bool) and option.name in _YES_OR_NO:
        return f"{'yes' if option.value else 'no'} under {label}"
    if isinstance(option.value, bool):
        return f"{label} {'ticked' if option.value else 'off'}"
    return label if option.value is None else f"{option.typed} under {label}"


def as_plan_field(option: Option) -> str:
    return as_field(option, PLAN_LABELS) + " in the calculator" * (option.name in ("horizon", "final"))


def as_key(option: Option) -> str:
    """For an experiment's pages, which have no fields: it is changed in its file."""
    return f"the link to version {option.value}" if option.name == "version" else keys.as_key(option)
