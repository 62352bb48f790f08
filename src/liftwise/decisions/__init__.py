"""The rule, the verdict, guardrails, checks and money."""
