"""Groups of flags that commands share."""

from dataclasses import replace
from pathlib import Path

from liftwise.api.compare import Priors, Terms
from liftwise.api.typed import parse_priors
from liftwise.cli.flags import Flags, flags
from liftwise.core.options import declared
from liftwise.decisions.rule import Rule, Stakes
from liftwise.experiments.prior_file import load_prior


@flags("Arms", 1, declared(Terms))
class ArmOptions(Flags):
    lower_is_better: bool = False
    "The metric should go down, as a cost or a load time should."
    prior: tuple[str, ...] = ()
    "beta:A,B, normal:MEAN,SD, lift:SCALE or a saved prior's file. Repeat as ARM=beta:A,B for one an arm."


def priors(words: tuple[str, ...]) -> Priors:
    if len(words) == 1 and (":" not in words[0] or words[0].endswith(".json")):
        return load_prior(Path(words[0]))
    return parse_priors(words)


@flags("Rule", 2, declared(Rule))
class RuleOptions(Flags):
    pass


def rule_of(group: Flags, base: Rule | None = None) -> Rule:
    """`base`, or the default rule, with what was typed laid over it."""
    return (base or Rule()).with_options(**group.typed())


@flags("Money", 3, declared(Stakes))
class StakesOptions(Flags):
    pass


def stakes_of(group: Flags, base: Stakes | None = None) -> Stakes | None:
    """`base`, with what was typed laid over it. None if there are no stakes at all."""
    typed = group.typed()
    if base is not None:
        return replace(base, **typed)
    return Stakes(**typed) if typed else None
