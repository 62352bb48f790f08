"""Bayesian A/B/n testing: which arm to ship, how sure that is, and what being wrong would cost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from liftwise.api.analysis import Analysis as Analysis
    from liftwise.api.analyze import analyze as analyze
    from liftwise.api.analyze import analyze_many as analyze_many
    from liftwise.api.compare import compare as compare
    from liftwise.api.experiment import Experiment as Experiment
    from liftwise.api.plan import plan as plan
    from liftwise.api.priors import learn_prior as learn_prior
    from liftwise.api.result import Result as Result
    from liftwise.api.simulate import simulate as simulate
    from liftwise.checks import Check as Check
    from liftwise.data.metrics import Binary as Binary
    from liftwise.data.metrics import Numeric as Numeric
    from liftwise.data.metrics import Ratio as Ratio
    from liftwise.data.metrics import Revenue as Revenue
    from liftwise.data.sources import Database as Database
    from liftwise.data.sources import File as File
    from liftwise.data.study import Events as Events
    from liftwise.data.study import Exposures as Exposures
    from liftwise.data.study import Scope as Scope
    from liftwise.data.study import Study as Study
    from liftwise.data.study import Visitors as Visitors
    from liftwise.decisions.planning_inputs import Baseline as Baseline
    from liftwise.decisions.planning_inputs import Design as Design
    from liftwise.decisions.rule import Rule as Rule
    from liftwise.decisions.rule import Stakes as Stakes
    from liftwise.decisions.simulation import Runs as Runs
    from liftwise.errors import InputError as InputError
    from liftwise.errors import LiftwiseError as LiftwiseError
    from liftwise.experiments.prior_file import load_prior as load_prior
    from liftwise.experiments.prior_file import save_prior as save_prior
    from liftwise.experiments.versions import Phase as Phase
    from liftwise.experiments.versions import Version as Version
    from liftwise.inference.priors import BetaPrior as BetaPrior
    from liftwise.inference.priors import LiftPrior as LiftPrior
    from liftwise.inference.priors import NormalPrior as NormalPrior
    from liftwise.inference.totals import BinaryTotals as BinaryTotals
    from liftwise.inference.totals import NumericTotals as NumericTotals
    from liftwise.inference.totals import RatioTotals as RatioTotals
    from liftwise.inference.totals import RevenueTotals as RevenueTotals

# Each name loads on first use, so that comparing totals never pays for DuckDB or matplotlib.
_HOMES = {
    "Analysis": "api.analysis",
    "Baseline": "decisions.planning_inputs",
    "BetaPrior": "inference.priors",
    "Binary": "data.metrics",
    "BinaryTotals": "inference.totals",
    "Check": "checks",
    "Database": "data.sources",
    "Design": "decisions.planning_inputs",
    "Events": "data.study",
    "Experiment": "api.experiment",
    "Exposures": "data.study",
    "File": "data.sources",
    "InputError": "errors",
    "LiftPrior": "inference.priors",
    "LiftwiseError": "errors",
    "NormalPrior": "inference.priors",
    "Numeric": "data.metrics",
    "NumericTotals": "inference.totals",
    "Phase": "experiments.versions",
    "Ratio": "data.metrics",
    "RatioTotals": "inference.totals",
    "Result": "api.result",
    "Revenue": "data.metrics",
    "RevenueTotals": "inference.totals",
    "Rule": "decisions.rule",
    "Runs": "decisions.simulation",
    "Scope": "data.study",
    "Stakes": "decisions.rule",
    "Study": "data.study",
    "Version": "experiments.versions",
    "Visitors": "data.study",
    "analyze": "api.analyze",
    "analyze_many": "api.analyze",
    "compare": "api.compare",
    "plan": "api.plan",
    "simulate": "api.simulate",
    "learn_prior": "api.priors",
    "load_prior": "experiments.prior_file",
    "save_prior": "experiments.prior_file",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'liftwise' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"liftwise.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
