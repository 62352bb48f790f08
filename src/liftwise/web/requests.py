"""What the API accepts, made from the library's own dataclasses. No field can hold a path, a URL or SQL."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from datetime import timedelta
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from fastapi import UploadFile
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, Json, create_model

from liftwise.api.batches import StudyTerms
from liftwise.api.compare import Priors, Terms
from liftwise.core.options import declared, hints
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.shares import Split
from liftwise.inference.arrays import Floats
from liftwise.metrics import KINDS, PLAIN
from liftwise.metrics.metric import Measure
from liftwise.planning.scenario import Baseline, Design, Effect, Goal
from liftwise.scan.study import Rows
from liftwise.sources import File
from liftwise.web.limits import MAX_ARMS

EXAMPLES: dict[str, Any] = {
    "compare": {
        "totals": {"conversions": [1204, 1391], "units": [24000, 24100]},
        "arms": ["control", "b"],
        "rule": {"final": True},
        "stakes": {"traffic": 2000000, "value": 28, "currency": "£"},
    },
    "plan": {"baseline": 0.04, "lift": 0.05, "design": {"daily_units": 20000}},
    "analyze": {"arm": "variant", "metrics": '[{"kind": "binary", "column": "purchased"}]'},
}
_UNSAFE = ("where", "event", "source", "path")
_STRICT = ConfigDict(extra="forbid", strict=True)  # `true` is not 1, nor "5" a number
_ByArm = Annotated[
    list[float], Field(fail_fast=True, description=f"One value an arm, for at most {MAX_ARMS} arms.")
]


def _any_of(*types: Any) -> Any:
    return reduce(operator.or_, types)


def _sent(hint: Any) -> Any:
    """A type as JSON carries it."""
    origin, inner = get_origin(hint), get_args(hint)
    if hint == Floats:
        return _ByArm | float
    if origin in (Union, UnionType):
        return _any_of(*(_sent(each) for each in inner if each is not timedelta))
    if origin is Mapping:
        return dict[str, _sent(inner[1])]  # type: ignore[misc]
    if origin in (Sequence, tuple):
        return list[_sent(inner[0])]  # type: ignore[misc]
    holder: Any = PLAIN.metric if hint is Measure else hint
    return _built(holder) if is_dataclass(hint) else hint


def _fields(holder: Any, *, options_only: bool = False) -> dict[str, Any]:
    help = {each.name: each.help for each in declared(holder)}
    return {
        each.name: (
            _sent(hints(holder)[each.name]),
            Field(... if each.default is MISSING else each.default, description=help.get(each.name)),
        )
        for each in fields(holder)
        if each.name not in _UNSAFE and (each.name in help or not options_only)
    }


@cache
def _built(holder: Any, tag: str | None = None) -> Any:
    """An object with the dataclass's fields, which becomes one. A `tag` is its `kind`, among others."""
    kind: dict[str, Any] = {"kind": (Literal[tag], ...)} if tag else {}
    model = create_model(
        holder.__name__, __config__=_STRICT, __doc__=holder.__doc__, **kind, **_fields(holder)
    )

    def build(sent: BaseModel) -> Any:
        return holder(**{name: getattr(sent, name) for name in sent.model_fields_set - {"kind"}})

    return Annotated[model, AfterValidator(build)]


def _optional(hint: Any, help: str | None = None) -> Any:
    return hint | None, Field(None, description=help)


def _request(name: str, /, **fields: Any) -> Any:
    return create_model(
        f"{name.title()}Request",
        __config__=_STRICT | ConfigDict(json_schema_extra={"examples": [EXAMPLES[name]]}),
        __doc__=f"The arguments of `liftwise.{name}`.",
        **fields,
    )


CompareRequest: TypeAlias = _request(  # type: ignore[valid-type]
    "compare",
    totals=(
        _any_of(*(_built(kind.totals) for kind in KINDS.values() if kind.typed)),
        Field(description="Of one test. The names of its fields tell the kind of metric."),
    ),
    arms=_optional(list[str], "The arms' names. A, B, C and so on if not given."),
    **_fields(Terms) | {"control": _optional(str | int, "A name or a position. By default, by its name.")},
    prior=_optional(_sent(Priors), "One for the test, or one an arm, by name or in order."),
    lower_is_better=(bool, False),
)
PlanRequest: TypeAlias = _request(  # type: ignore[valid-type]
    "plan",
    baseline=(_sent(float | Baseline), Field(description="Today's conversion rate, or any kind of metric.")),
    **_fields(Effect),
    **_fields(Goal),
    **{holder.__name__.lower(): _optional(_built(holder)) for holder in (Design, Rule, Stakes)},
)


_Metric: Any = Annotated[
    _any_of(*(_built(kind.metric, name) for name, kind in KINDS.items())), Field(discriminator="kind")
]
_json: Any = Json
_model: Any = create_model
AnalyzeRequest: TypeAlias = _model(  # type: ignore[valid-type]
    "AnalyzeRequest",
    __config__=ConfigDict(extra="forbid"),
    __doc__="The arguments of `liftwise.analyze`, as a multipart form. All but plain text is JSON.",
    source=(
        list[UploadFile],
        Field(description="CSV, TSV, Parquet, JSON Lines or xlsx. Several are stacked."),
    ),
    metrics=(
        _json[list[_Metric]],
        Field(
            description="The first decides, unless `primary` names another.",
            examples=[EXAMPLES["analyze"]["metrics"]],
        ),
    ),
    by=(list[str], Field([], description="A column to give segments for. Repeat it for more.")),
    **_fields(Rows)
    | _fields(StudyTerms, options_only=True)
    | {
        "split": (
            Annotated[_json[_sent(Split)], BeforeValidator(lambda text: '"any"' if text == "any" else text)],
            None,
        ),
        "arm": (str, Field(examples=[EXAMPLES["analyze"]["arm"]])),
    },
    rule=_optional(_json[_built(Rule)]),
    stakes=_optional(_json[_built(Stakes)]),
    read=_optional(
        _json[_model("Reading", __config__=_STRICT, **_fields(File))], "The options of `liftwise.File`."
    ),
)
