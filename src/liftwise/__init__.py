"""Bayesian A/B/n testing: which arm to ship, how sure that is, and what being wrong would cost."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so totals never pay for DuckDB or matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
