"""The columns of the query's last steps: each unit's values, and what a cell sums of them. SQL by alias."""

from liftwise.scan.series import Plan, Series

Sums = dict[str, str]


def values(plan: Plan) -> Sums:
    """Within a series they are NULL together, so that all its sums cover the same units."""
    columns = {}
    for series in plan.all_series:
        outcomes = [value for value in series.values[: series.outcomes] if value not in plan.never_null]
        for i, own in enumerate(series.values):
            # Adding 0 * x passes x's NULL on, at half the cost of a CASE.
            value = " + ".join([own, *(f"0 * {other}" for other in outcomes if other != own)])
            if series.weight:
                value = f"CASE WHEN {series.weight} > 0 THEN {value} END"
            columns[f"{series.name}_v{i}"] = value
    return columns


def centres(plan: Plan, partition: str) -> Sums:
    return {
        f"{series.name}_c{i}": f"AVG({series.name}_v{i}) OVER (PARTITION BY {partition})"
        for series in plan.all_series
        if series.kind != "binary"
        for i in range(len(series.values))
    }


def percentiles(plan: Plan) -> Sums:
    """Exact and interpolated, which is one definition on every engine."""
    return {
        cap.name: f"PERCENTILE_CONT({cap.percentile!r}) WITHIN GROUP (ORDER BY NULLIF({cap.value}, 0))"
        for caps in plan.caps.values()
        for cap in caps
    }


def measures(plan: Plan, *, centred: bool) -> Sums:
    sums: Sums = {}
    for series in plan.all_series:
        sums |= {f"{series.name}_{name}": sql for name, sql in _moments(series, centred).items()}
    for metric, blank in plan.blanks.items():
        sums[f"{plan.series[metric][0].name}_blank"] = f"COUNT(CASE WHEN {blank} THEN 1 END)"
    for caps in plan.caps.values():
        sums |= {cap.name: f"MIN({cap.name})" for cap in caps}
        touched = " OR ".join(f"{cap.value} > {cap.name}" for cap in caps)
        sums[f"{caps[0].name}_touched"] = f"COUNT(CASE WHEN {touched} THEN 1 END)"
    return sums


def faults(plan: Plan) -> Sums:
    """For rows of totals: an example of each fault, and the largest count, which may be a subtotal."""
    return {"largest": "MAX(weight)"} | {
        f"fault{number}{suffix}": f"MIN(CASE WHEN {fault.condition} THEN {quoted} END)"
        for number, fault in enumerate(plan.faults)
        for suffix, quoted in (("", fault.value), ("_units", "weight"))
    }


def _moments(series: Series, centred: bool) -> Sums:
    columns = [f"{series.name}_v{i}" for i in range(len(series.values))]
    count = f"SUM({columns[0]})" if series.kind == "binary" else f"COUNT({columns[0]})"
    sums = {"n": f"SUM({series.weight})" if series.weight else count}
    if series.units:
        sums["units"] = f"SUM({series.units})"
    if series.kind == "binary":
        return sums | ({"most": f"MAX({series.weight})"} if series.weight else {})
    weight = f"{series.weight} * " if series.weight else ""
    gaps = [f"({value} - {series.name}_c{i})" if centred else value for i, value in enumerate(columns)]
    for i, (value, gap) in enumerate(zip(columns, gaps, strict=True)):
        sums |= {f"sum{i}": f"SUM({weight}{gap})", f"min{i}": f"MIN({value})", f"max{i}": f"MAX({value})"}
        if centred:
            sums[f"centre{i}"] = f"MIN({series.name}_c{i})"
    sums |= {f"square{i}{j}": f"SUM({weight}{gaps[i]} * {gaps[j]})" for i, j in series.pairs}
    for (i, j), within in series.within.items():
        sums[f"within{i}{j}"] = f"SUM(CASE WHEN {series.weight} > 0 THEN {within} END)"
    return sums
