"""The calculator, the planner, reports and the JSON API, served over HTTP."""
