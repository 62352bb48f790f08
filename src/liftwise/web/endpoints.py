"""The JSON API."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool

from liftwise.api import compare as comparing
from liftwise.api import plan as planning
from liftwise.core.errors import InputError
from liftwise.web import limits, responses
from liftwise.web.pages import json_text
from liftwise.web.received import receive
from liftwise.web.requests import AnalyzeRequest, CompareRequest, PlanRequest

_REFUSALS = {
    400: "The body cannot be read.",
    413: "The request is too large.",
    422: "The input cannot be analysed.",
}
_PRIOR_EXAMPLES = 'Send {"a": 10, "b": 90}, {"mean": 5, "sd": 1} or, for a prior on lift, {"scale": 0.05}.'
# How pydantic names a branch of a union, in the place of a fault.
_BRANCH = re.compile(r".*\[.*|float|int|str")
router = APIRouter(
    prefix="/api",
    responses={status: {"model": responses.Refusal, "description": why} for status, why in _REFUSALS.items()},
    generate_unique_id_function=lambda route: route.name,
)


@router.post("/compare", response_model=responses.Results)
async def compare(request: Request, sent: CompareRequest) -> Response:
    """Compare arms from their totals."""
    options = vars(sent)
    limits.require_few_arms(arms := math.prod(options["totals"].shape))
    run = run_in_threadpool if arms <= limits.QUICK_ARMS else request.app.state.sums.run
    return json_text(await run(_as_json, comparing.compare, options))


@router.post("/plan", response_model=responses.Plan)
async def plan(request: Request, sent: PlanRequest) -> Response:
    """Work out how large a test must be, or what it can detect."""
    return json_text(await request.app.state.sums.run(_as_json, planning.plan, vars(sent)))


@router.post(
    "/analyze",
    response_model=responses.Results,
    responses={429: {"model": responses.Refusal, "description": "Too many analyses are running."}},
    form_limits={"max_files": limits.MAX_FILES},
)
async def analyze(
    request: Request, sent: Annotated[AnalyzeRequest, Form(media_type="multipart/form-data")]
) -> Response:
    """Analyse the rows of an uploaded file, which is deleted before the answer is sent."""
    options = dict(vars(sent))
    reading = dict(options.pop("read") or {})
    async with receive(options.pop("source")) as received:
        analyze = received.read(reading).analyze
        return json_text(await request.app.state.analyses.run(_as_json, analyze, options))


def _as_json(verb: Callable[..., Any], options: Mapping[str, Any]) -> str:
    return str(verb(**options).to_json())


def explain(error: RequestValidationError) -> tuple[str, str | None]:
    """One message and its field, out of pydantic's list of every way in which a union was not met."""
    faults = error.errors()
    complaints = Counter(fault["loc"][:3] for fault in faults)

    def unlikelihood(fault: Mapping[str, Any]) -> tuple[bool, int]:
        """The branch that was meant has the right type, and the fewest complaints."""
        wrong_type = len(fault["loc"]) == 3 and fault["type"].endswith(("_type", "literal_error"))
        return wrong_type, complaints[fault["loc"][:3]]

    fault = min((fault for fault in faults if fault["loc"][:2] == faults[0]["loc"][:2]), key=unlikelihood)
    if fault["type"] == "json_invalid" and not isinstance(fault["loc"][-1], str):
        return f"the body is not valid JSON: {fault['ctx']['error']}, at character {fault['loc'][-1]}.", None
    field = ".".join(str(part)[:60] for part in fault["loc"][1:] if not _BRANCH.fullmatch(str(part))) or None
    field = field and re.sub(r"^(metrics\.\d+)\.\w+", r"\1", field)  # less the metric's kind
    return _complaint(fault, field or "the body"), field


def _complaint(fault: Mapping[str, Any], field: str) -> str:
    if field.startswith("source") and fault["type"] != "extra_forbidden":
        return "source must be an uploaded file, in a multipart form."
    if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
        return str(cause)
    if fault["type"] == "missing":
        return f"{field} is missing."
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{field} is an unknown field. /openapi.json lists the fields."
    if isinstance(fault["input"], bytes):
        return "send the body with the header Content-Type: application/json."
    if field.rpartition(".")[2] == "prior" and not isinstance(fault["input"], dict):
        return f"{field} must hold the prior's numbers, and cannot name a file. {_PRIOR_EXAMPLES}"
    if fault["type"] in ("dataclass_type", "dict_type", "model_type", "model_attributes_type"):
        return f"{field} must be a JSON object. /openapi.json lists its fields."
    return f"{field}: {fault['msg']}."
