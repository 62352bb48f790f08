"""How a result was reached, in words for the reader of a report."""

from collections.abc import Iterator

from liftwise.core import formats
from liftwise.metrics import KINDS
from liftwise.reporting.blocks import Record
from liftwise.reporting.records import kind_of, primary


def paragraphs(record: Record) -> Iterator[str]:
    if not (metric := primary(record)):
        return
    yield (
        "An arm is one of the variants tested, and a unit is what was assigned to it at random, such as "
        "a user. The analysis is Bayesian: each chance and interval says what is likely to be true, given "
        "the data. They are calculated, not simulated, so the same data always give the same answer."
    )
    yield _rule(record["rule"], metric)
    for name, kind in KINDS.items():
        if names := [found["name"] for found in record["metrics"] if found["kind"] == name]:
            yield f"The model for {', '.join(names)}: {kind.model}."
    if any(found["arms"][0]["prior"]["family"] == "lift" for found in record["metrics"]):
        yield "A prior on lift pulls the arms towards each other, since a winner's lead is partly luck."
    if stakes := record.get("stakes"):
        value = stakes["value"]
        each = "conversion" if kind_of(metric).is_rate else f"1 of {metric['name']}"
        price = formats.price(value, stakes["currency"])
        worth = f", that each {each} is worth {price}," if value and value != 1 else ""
        traffic = formats.count(stakes["traffic"])
        yield f"Money assumes {traffic} units a year{worth} and that the effect lasts."
        yield "A winner's lead is partly luck, so the forecast is drawn towards the usual lifts."


def _rule(rule: Record, metric: Record) -> str:
    threshold, tolerance = formats.level(rule["threshold"]), rule["tolerance"]
    limit = kind_of(metric).amount(tolerance)
    if rule["mode"] == "sequential":
        also = f", or once it cannot be worse than the best by more than {limit}" if tolerance else ""
        rivals = "the control" if metric["has_control"] and not tolerance else "every other"
        planned = (rule["horizon"] or rule["days"]) and not tolerance
        return (
            f"The verdict is safe to check every day. The best-looking arm is chosen once it leads {rivals} "
            f"by a margin that allows for repeated looks{also}. However often you look, the chance of a "
            f"false winner stays within {formats.level(1 - rule['threshold'])}."
        ) + (" The test stops early if a win by its planned end has become unlikely." if planned else "")
    if tolerance:
        test = f"An arm is acceptable if its expected loss is below {limit}; the least loss is chosen."
    else:
        also = ", or if it clearly beats the control" if metric["has_control"] else ""
        test = f"An arm wins if its chance to be best reaches {threshold}{also}."
    return f"The test is judged at its planned end. {test} This rule is meant to be applied once, not daily."
