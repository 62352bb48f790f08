"""Sizing a test before it runs, and trying a rule on simulated ones."""
