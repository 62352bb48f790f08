"""Totals, splits and priors as people type them, on the command line or into a form.

control=381/4717
control=mean:52.1,sd:19.4,units:4717
control=revenue:13908.33,buyers:122,units:21306,cv:1.1
control=numerator:4.1,numerator_sd:21,denominator:0.09,denominator_sd:0.35,units:4717,correlation:0.9
"""

import re
from collections.abc import Mapping, Sequence

from liftwise.core.errors import InputError
from liftwise.core.wording import joined, quoted
from liftwise.decisions.shares import Split
from liftwise.inference.priors import ArmPrior, BetaPrior, LiftPrior, NormalPrior
from liftwise.inference.totals import BinaryTotals, NumericTotals, RatioTotals, RevenueTotals, Totals

FIELDS = {
    "binary": ("conversions", "units"),
    "numeric": ("mean", "sd", "units"),
    "revenue": ("revenue", "buyers", "units"),
    "ratio": ("numerator", "numerator_sd", "denominator", "denominator_sd", "units"),
}
OPTIONAL_FIELD = {"revenue": "cv", "ratio": "correlation"}
COUNTS = ("conversions", "buyers", "units")
PRIOR_FORMS = "beta:A,B, normal:MEAN,SD or lift:SCALE"

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DOTTED_THOUSANDS = re.compile(r"\+?[1-9]\d{0,2}(\.\d{3})+")
_REST_OF_A_SHARE = re.compile(r"\d+%?,(?!\d{3}\D)")  # the 5 of a=33,5,b=66, but not "1,000 points"
_SPELLINGS = (
    "NAME=CONVERSIONS/UNITS, as in control=381/4717, or name each number, as in "
    "control=mean:52.1,sd:19.4,units:4717 or control=revenue:13908,buyers:122,units:21306"
)


def parse_number(text: str, what: str, *, whole: bool = False) -> float:
    """A number, with commas between thousands where they cannot be a decimal comma."""
    text = text.strip()
    if whole and _DOTTED_THOUSANDS.fullmatch(text):  # 20.000 would pass for 20
        raise InputError(
            f"{what} is {quoted(text[:60])}, where a point may set off thousands. Write digits alone."
        )
    grouped = _GROUPED.fullmatch(text) and (whole or "." in text or text.count(",") > 1)
    try:
        return float(text.replace(",", "") if grouped else text)
    except ValueError:
        cure = "Write it without commas, with a point for decimals" if "," in text else "Give a number"
        raise InputError(f"{what} is {quoted(text[:60])}. {cure}.") from None


def parse_totals(words: Sequence[str]) -> tuple[Totals, list[str]]:
    """The totals and the arms' names, from one word an arm. The numbers' names tell the kind of metric."""
    if not words:
        raise InputError(f"give the totals of two or more arms. Write each as {_SPELLINGS}.")
    from liftwise.api.compare import default_name  # a split is read without loading the statistics

    arms, typed = [], []
    for position, word in enumerate(words):
        name, _, numbers = word.rpartition("=")
        arms.append(name.strip() or default_name(position))
        typed.append(_named_numbers(word, numbers))
    kind = max(FIELDS, key=lambda kind: len(typed[0].keys() & FIELDS[kind]))
    return totals_from(kind, arms, typed), arms


def _named_numbers(word: str, numbers: str) -> dict[str, str]:
    if numbers.count("/") == 1 and ":" not in numbers:
        return dict(zip(FIELDS["binary"], numbers.split("/"), strict=True))
    pairs = [part.split(":") for part in re.split(r",(?= ?[A-Za-z])", numbers)]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"cannot read the totals {quoted(word[:80])}. Write {_SPELLINGS}.")
    named = {name.strip().lower().replace("-", "_"): number for name, number in pairs}
    if len(named) < len(pairs):
        raise InputError(f"the totals {quoted(word[:80])} give a number twice. Name each once.")
    return named


def totals_from(kind: str, arms: Sequence[str], typed: Sequence[Mapping[str, str]]) -> Totals:
    """Totals of one kind, from each arm's numbers as text under the names in `FIELDS`."""
    optional = OPTIONAL_FIELD.get(kind)
    fields = [*FIELDS[kind], *([optional] if optional and any(optional in each for each in typed) else [])]
    for arm, numbers in zip(arms, typed, strict=True):
        if numbers.keys() != set(fields):
            raise InputError(
                f"arm {quoted(arm)} gives {joined(list(numbers)) or 'nothing'}, but every arm of this "
                f"{kind} metric needs {joined(fields)}."
            )
    columns = {
        field: [
            parse_number(numbers[field], f"{field} for arm {quoted(arm)}", whole=field in COUNTS)
            for arm, numbers in zip(arms, typed, strict=True)
        ]
        for field in fields
    }
    if kind == "ratio":
        top, bottom = (
            NumericTotals(columns[side], columns[f"{side}_sd"], columns["units"])
            for side in ("numerator", "denominator")
        )
        return RatioTotals(top, bottom, columns.get("correlation"))
    kinds: dict[str, type[Totals]] = {
        "binary": BinaryTotals,
        "numeric": NumericTotals,
        "revenue": RevenueTotals,
    }
    return kinds[kind](**columns)


def parse_split(text: str | None) -> Split:
    """`control=90,b=10`, the shares in the arms' order as `90,10` or `90/10`, or `any`."""
    if text is None or not text.strip():
        return None
    if text.strip().lower() == "any":
        return "any"
    if "=" not in text:
        return [_share(share) for share in text.split("/" if "/" in text else ",")]
    shares: dict[str, float] = {}
    pending: list[str] = []
    for part in text.split(","):  # a part with no share belongs to a name with a comma in it
        pending.append(part)
        if "=" in part:
            name, _, share = ",".join(pending).rpartition("=")
            if shares and _REST_OF_A_SHARE.match(name):
                raise InputError(
                    f"the split has a comma within a share, or an arm named {quoted(name[:60])}. "
                    "Write decimals with a point, and put a space before such a name."
                )
            if name.strip() in shares:
                raise InputError(f"the split names {quoted(name.strip())} twice. Give each arm one share.")
            shares[name.strip()], pending = _share(share), []
    if any(pending):
        raise InputError(f"the split has no share for {quoted(','.join(pending))}. Write control=90,b=10.")
    return shares


def _share(text: str) -> float:
    return parse_number(text.strip().removesuffix("%"), "a share in the split")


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
    match family, [parse_number(part, "a number in the prior") for part in numbers.split(",") if numbers]:
        case "beta", [a, b]:
            return BetaPrior(a, b)
        case "normal", [mean, sd]:
            return NormalPrior(mean, sd)
        case "lift", [scale]:
            return LiftPrior(scale)
    raise InputError(f"cannot read the prior {quoted(text[:60])}. Write {PRIOR_FORMS}.")
