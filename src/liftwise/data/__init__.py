"""Metric definitions, sources and the one SQL builder. Gives totals, nothing more."""
