"""The fields that forms share: the arms, the rule and the stakes."""

from typing import Any

from liftwise.api.compare import Terms
from liftwise.decisions.rule import Rule, Stakes
from liftwise.metrics.metric import Metric
from liftwise.web.forms import Form, Group, fields_of

TERMS = fields_of(Terms)
OF_METRIC = fields_of(Metric)
RULE = Group("When to decide", [*fields_of(Rule).values()])
STAKES = Group("What is at stake", [*fields_of(Stakes, required=False).values()])


def read_options(form: Form) -> dict[str, Any]:
    """The keywords that `compare` and `analyze` share."""
    options = form.read([*TERMS.values()])
    with form.blaming(RULE.fields):
        options["rule"] = Rule(**form.read(RULE.fields))
    with form.blaming(STAKES.fields):
        typed = form.read(STAKES.fields)
        options["stakes"] = Stakes(**typed) if typed else None
    return options
