"""A project: a folder of experiments, and what is asked of it."""
