"""`liftwise compare`."""

from liftwise.api.compare import compare as compare_totals
from liftwise.api.typed import parse_totals
from liftwise.cli.options import ArmOptions, RuleOptions, StakesOptions, priors, rule_of, stakes_of
from liftwise.cli.output import Output


def compare(
    *totals: str,
    arms: ArmOptions = ArmOptions(),
    rule: RuleOptions = RuleOptions(),
    stakes: StakesOptions = StakesOptions(),
    output: Output = Output(),
) -> None:
    """Compare arms from typed totals, one word an arm.

    A conversion rate: control=381/4717 b=328/4733

    A mean: control=mean:52.1,sd:19.4,units:4717

    Revenue per unit: control=revenue:13908,buyers:122,units:21306 (and cv, if known)

    A ratio: control=numerator:4.1,numerator_sd:21,denominator:0.09,denominator_sd:0.35,units:4717
    (and correlation, if known)

    Parameters
    ----------
    totals
        Each arm's name and totals.
    """
    numbers, names = parse_totals(totals)
    result = compare_totals(
        numbers,
        names,
        **arms.typed(),
        rule=rule_of(rule),
        stakes=stakes_of(stakes),
        prior=priors(arms.prior),
        lower_is_better=arms.lower_is_better,
    )
    output.show(result)
