"""Totals and priors as people type them, on the command line or into a form.

control=381/4717
control=mean:52.1,sd:19.4,units:4717
control=revenue:13908.33,buyers:122,units:21306,cv:1.1
control=numerator:4.1,numerator_sd:21,denominator:0.09,denominator_sd:0.35,units:4717,correlation:0.9
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING

from liftwise.api.compare import default_name
from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.core.wording import joined, quoted
from liftwise.inference.priors import ArmPrior, BetaPrior, LiftPrior, NormalPrior
from liftwise.inference.totals import Totals
from liftwise.metrics import KINDS
from liftwise.metrics.kind import Kind

PRIOR_FORMS = "beta:A,B, normal:MEAN,SD or lift:SCALE[,CENTRE]"
_SPELLINGS = (
    "NAME=CONVERSIONS/UNITS, as in control=381/4717, or name each number, as in "
    "control=mean:52.1,sd:19.4,units:4717 or control=revenue:13908,buyers:122,units:21306"
)

_SMALL = ("cv", "correlation")  # which never run to thousands


def parse_totals(words: Sequence[str]) -> tuple[Totals, list[str]]:
    """The totals and the arms' names, from one word an arm. The numbers' names tell the kind of metric."""
    if not words:
        raise InputError(f"give the totals of two or more arms. Write each as {_SPELLINGS}.")
    arms, typed = [], []
    for position, word in enumerate(words):
        name, _, numbers = word.rpartition("=")
        arms.append(name.strip() or default_name(position))
        typed.append(_named_numbers(word, numbers))
    kind = max(KINDS.values(), key=lambda kind: sum(each.name in typed[0] for each in kind.typed))
    return totals_from(kind, arms, typed), arms


def _named_numbers(word: str, numbers: str) -> dict[str, str]:
    if numbers.count("/") == 1 and ":" not in numbers:
        return dict(zip(("conversions", "units"), numbers.split("/"), strict=True))
    pairs = [part.split(":") for part in re.split(r",(?= ?[A-Za-z])", numbers)]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"cannot read the totals {quoted(word[:80])}. Write {_SPELLINGS}.")
    named = {name.strip().lower().replace("-", "_"): number for name, number in pairs}
    if len(named) < len(pairs):
        raise InputError(f"the totals {quoted(word[:80])} give a number twice. Name each once.")
    return named


def totals_from(kind: Kind, arms: Sequence[str], typed: Sequence[Mapping[str, str]]) -> Totals:
    """Totals of one kind, from each arm's numbers as text."""
    used = [each for each in kind.typed if each.default is MISSING or any(each.name in arm for arm in typed)]
    names = [each.name for each in used]
    columns: dict[str, list[float]] = {name: [] for name in names}
    # A mean may well have three decimals, but then they would hardly all end in a needless zero.
    dotted = [text.strip() for arm in typed for text in arm.values() if grammar.could_be_thousands(text)]
    doubted = dotted if all(text.endswith("0") for text in dotted) else []
    for arm, numbers in zip(arms, typed, strict=True):
        if numbers.keys() != set(names):
            raise InputError(
                f"arm {quoted(arm)} gives {joined(list(numbers)) or 'nothing'}, but every arm of this "
                f"{kind.name} metric needs {joined(names)}."
            )
        for each in used:
            text = numbers[each.name].strip()
            is_doubted = text in doubted and each.name not in _SMALL
            reader = each._replace(read=grammar.quantity) if is_doubted else each
            columns[each.name].append(reader.parse(text, f"{each.name} for arm {quoted(arm)}"))
    return (kind.from_typed or kind.totals)(**columns)


def parse_priors(words: Sequence[str]) -> ArmPrior | LiftPrior | dict[str, ArmPrior | None] | None:
    """One prior for the test, such as `beta:10,90`, or some by arm, such as `control=beta:10,90`."""
    by_arm: dict[str, ArmPrior | None] = {}
    for word in words:
        arm, _, text = map(str.strip, word.rpartition("="))
        prior = _prior(text)
        if not arm and len(words) == 1:
            return prior
        if not arm or arm in by_arm or isinstance(prior, LiftPrior):
            raise InputError(
                "give one prior for the whole test, or a Beta or Normal prior for each named arm."
            )
        by_arm[arm] = prior
    return by_arm or None


def _prior(text: str) -> ArmPrior | LiftPrior:
    family, _, numbers = text.lower().partition(":")
    match family, [grammar.number(part, "a number in the prior") for part in numbers.split(",") if numbers]:
        case "beta", [a, b]:
            return BetaPrior(a, b)
        case "normal", [mean, sd]:
            return NormalPrior(mean, sd)
        case "lift", [scale]:
            return LiftPrior(scale)
        case "lift", [scale, centre]:
            return LiftPrior(scale, centre=centre)
    raise InputError(f"cannot read the prior {quoted(text[:60])}. Write {PRIOR_FORMS}.")
