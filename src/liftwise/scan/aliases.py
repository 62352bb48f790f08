"""The step that lets events under a second id find their unit."""

from sqlglot import exp

from liftwise.scan.steps import CONTESTED, Steps, named, pick


def with_aliases(steps: Steps, placed: str, keys: list[str]) -> str:
    """Each unit's `keys` under its own id, and again under each alias that is no other unit's id.

    An alias goes to the first unit that claims it or, if units of several arms do, to none.
    """
    pairs = steps.add("identities", steps.reader.aliases())
    aliased = pick(pairs, *keys, "known_as", "1 AS is_alias").join(placed, on="unit_key = owner_id")
    themselves = pick(placed, *keys, "unit_key AS known_as", "0 AS is_alias")
    claims = steps.add("claims", exp.union(themselves, aliased, distinct=False))

    order = "is_alias, seen_at, unit_key" if steps.study.rows.time else "is_alias, unit_key"
    window = f"PARTITION BY {', '.join([*steps.test, 'known_as'])} ORDER BY {order}"
    whole = f"OVER ({window} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"  # with the same sort
    ranks = {
        "claim": f"ROW_NUMBER() OVER ({window})",
        "low_arm": f"MIN(arm) {whole}",
        "high_arm": f"MAX(arm) {whole}",
    }

    contested = "is_alias = 1 AND low_arm <> high_arm"
    columns = {key: key for key in (*keys, "known_as")}
    columns["status"] = f"CASE WHEN {contested} THEN {CONTESTED} ELSE status END"
    columns["unit_key"] = f"CASE WHEN NOT ({contested}) THEN unit_key END"
    return steps.add("known", pick(steps.extend("rivals", claims, ranks), *named(columns)).where("claim = 1"))
