"""Totals, priors, posteriors and their comparison. NumPy and scipy.special only; no I/O."""
