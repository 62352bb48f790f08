"""A user's SQL, a condition or arithmetic on columns, rebuilt to mean the same on every engine and format.

Nothing of the user's passes through. Each part is read as a flag, a number, a label or a time, and is built
anew from pieces on which the engines agree. Whatever is not listed here is refused.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from math import isfinite
from typing import Literal

import numpy as np
from sqlglot import exp, parse
from sqlglot.errors import SqlglotError

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.sources.fragments import MICROS_A_DAY, from_wall, micros, sql, time_zone, to_wall
from liftwise.sources.strict import ISO_INSTANT, ISO_NAIVE, Stored

Use = Literal["flag", "number", "exact", "label", "time"]  # an exact number may be too long for a float

MAX_DEPTH, MAX_TERMS = 50, 500  # of nesting; of a chain of ANDs or ORs
_MOST_COPIES = 2_000
_EXAMPLE = "Write a SQL condition, such as country = 'UK' and amount > 5"
_USES: dict[str, Use] = {"boolean": "flag", "naive": "time", "instant": "time"}
_USES |= dict.fromkeys(("integer", "float", "decimal"), "number")
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_PATTERNS = (exp.Like, exp.ILike, exp.Escape, exp.RegexpLike, exp.StartsWith, exp.EndsWith, exp.Contains)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}

# By SQLGlot's name: what a function gives, what it takes, and how it is built from x, y and z.
_FUNCTIONS: dict[str, tuple[Use, tuple[Use, ...], str]] = {
    "not": ("flag", ("flag",), "NOT x"),
    "add": ("number", ("number", "number"), "x + y"),
    "sub": ("number", ("number", "number"), "x - y"),
    "mul": ("number", ("number", "number"), "x * y"),
    "div": ("number", ("number", "number"), "x / NULLIF(y, 0)"),
    "mod": ("number", ("number", "number"), "x - SIGN(x) * ABS(y) * FLOOR(ABS(x / NULLIF(y, 0)))"),
    "neg": ("number", ("number",), "-(x)"),
    "abs": ("number", ("number",), "ABS(x)"),
    "floor": ("number", ("number",), "FLOOR(x)"),
    "ceil": ("number", ("number",), "CEIL(x)"),
    "round": ("number", ("number", "exact"), "SIGN(x) * FLOOR(ABS(x) * POWER(10, y) + 0.5) / POWER(10, y)"),
    "ln": ("number", ("number",), "LN(CASE WHEN x > 0 THEN x END)"),
    "sqrt": ("number", ("number",), "SQRT(CASE WHEN x >= 0 THEN x END)"),
    "length": ("number", ("label",), "CAST(LENGTH(x) AS DOUBLE)"),
    "lower": ("label", ("label",), "LOWER(x)"),
    "upper": ("label", ("label",), "UPPER(x)"),
    "trim": ("label", ("label",), "TRIM(x)"),
    "left": ("label", ("label", "exact"), "SUBSTRING(x, 1, y)"),
    "right": ("label", ("label", "exact"), "REVERSE(SUBSTRING(REVERSE(x), 1, y))"),
    "substring": ("label", ("label", "exact", "exact"), "SUBSTRING(x, y, z)"),
    "replace": ("label", ("label", "label", "label"), "REPLACE(x, y, z)"),
    "dpipe": ("label", ("label", "label"), "x || y"),
}
_LEFT_OUT = {"round": 0, "substring": 2**30}  # the last argument, where it is not given
# Of x, a wall time, and y, its day's number.
_CLOCK_PARTS = {
    "minute": "FLOOR(x / 6e7) - 60 * FLOOR(x / 3.6e9)",
    "hour": "FLOOR(x / 3.6e9) - 24 * y",
    "dow": "y + 4 - 7 * FLOOR((y + 4) / 7)",
    "isodow": "y + 4 - 7 * FLOOR((y + 3) / 7)",
    **{part: f"EXTRACT({part} FROM DATE_OF(CAST(y AS INT)))" for part in ("day", "month", "year")},
}
_ALSO_CALLED = {"dayofweek": "dow", "dayofweekiso": "isodow", "dayofmonth": "day"}


def operands(text: str) -> list[str]:
    """The columns in arithmetic such as "amount - refund". Any other text has none."""
    with suppress(InputError):
        if not isinstance(tree := _parsed(text, text), exp.Column):
            return [_name(column) for column in tree.find_all(exp.Column)]
    return []


@dataclass(frozen=True, kw_only=True)
class Formula:
    text: str
    stored: Callable[[str], Stored]
    read: Callable[[str, Use], exp.Expr]
    zone: str = "UTC"
    blank_is_zero: bool = False  # in sums and differences
    called: str = "the filter"

    def condition(self) -> exp.Expr:
        return sql("(x)", x=self._built(_parsed(self.text, self._subject), "flag"))

    def number(self) -> exp.Expr:
        formula = replace(self, called="the formula")
        return sql("(x)", x=formula._built(_parsed(self.text, formula._subject), "number"))

    @property
    def _subject(self) -> str:
        return f"{self.called} {self.text[:200]!r}"

    def _refusal(self, node: exp.Expr, why: str = "which engines do not all read alike") -> InputError:
        cure = ". Write it another way, or work it out beforehand in a column or a database ", Option("query")
        return InputError(f"{self._subject} has {node.sql('duckdb')[:80]}, {why}", *cure, ".")

    def _use(self, node: exp.Expr) -> Use | None:
        """What a part is by nature. A column of text, or NULL, is whatever it is set against."""
        node = node.unnest()
        if isinstance(node, exp.Column):
            return _USES.get(self.stored(_name(node)).kind)
        if isinstance(node, exp.Literal):
            return "number" if node.is_number else "time" if _is_time(node.name) else "label"
        if isinstance(node, exp.Null) or _choices(node):
            return self._shared(_choices(node))
        if isinstance(node, exp.Cast):
            return _cast_use(node)
        if isinstance(node, exp.Date | exp.TimestampTrunc) or _is_shift(node):
            return "time"
        return "number" if _clock_part(node) else _FUNCTIONS.get(node.key, ("flag",))[0]

    def _shared(self, nodes: Sequence[exp.Expr]) -> Use | None:
        """The one use of parts that are compared, or that stand in for each other."""
        nodes = [node.unnest() for node in nodes]
        written = {self._use(node) for node in nodes if node.is_string}
        columns = {self._use(node) for node in nodes if isinstance(node, exp.Column)}
        others = [self._use(node) for node in nodes if not (node.is_string or isinstance(node, exp.Column))]
        if made := next(filter(None, others), None):
            return "label" if "label" in written and not any(columns) and made == "number" else made
        if "time" in columns or written == {"time"}:
            return "time"
        return (
            "number" if "number" in columns else "flag" if "flag" in columns else "label" if written else None
        )

    def _built(self, node: exp.Expr, use: Use) -> exp.Expr:
        node = node.unnest()
        if isinstance(node, exp.Column):
            stored = self.stored(_name(node))
            if use == "label" and stored.kind in ("float", "naive", "instant") and stored.type != "date":
                raise self._refusal(node, "as text, which each engine would write in its own way")
            return self.read(_name(node), use)
        if isinstance(node, exp.Null):
            return exp.null()
        if isinstance(node, exp.Literal | exp.Boolean) or node.is_number:
            return self._constant(node, use)
        if _choices(node):
            return self._choice(node, use)
        value, own = self._computed(node), self._use(node)
        if (own, use) == ("flag", "number"):
            return sql("CAST(CASE WHEN x THEN 1 WHEN NOT x THEN 0 END AS DOUBLE)", x=value)
        if own != use:
            raise self._refusal(node, f"where {'a condition' if use == 'flag' else f'a {use}'} belongs")
        return value

    def _constant(self, node: exp.Expr, use: Use) -> exp.Expr:
        text = str(node.to_py())
        with suppress(ValueError, KeyError):
            if use == "label":
                return exp.convert(text.lower() if isinstance(node, exp.Boolean) else text)
            if use == "flag":
                return exp.convert({"true": True, "1": True, "false": False, "0": False}[text.lower()])
            if use == "time" and _is_time(text):
                moment = datetime.fromisoformat(text.replace(" UTC", "Z"))
                return exp.convert(
                    micros(moment if moment.tzinfo else moment.replace(tzinfo=time_zone(self.zone)))
                )
            if use == "exact":
                return exp.convert(int(text))
            if use == "number" and isfinite(number := float(node.to_py())):
                return sql("CAST(x AS DOUBLE)", x=repr(number))
        noun = {"time": "a date or a time", "flag": "true or false"}.get(use, "a number")
        raise InputError(f"{self._subject} names {text[:60]!r}, which is not {noun}.")

    def _choice(self, node: exp.Expr, use: Use) -> exp.Expr:
        if isinstance(node, exp.Case | exp.If):
            case, (branches, otherwise) = exp.case(), _branches(node)
            subject = node.this if isinstance(node, exp.Case) else None
            for branch in branches:
                test = subject.eq(branch.this) if subject else branch.this
                case = case.when(self._built(test, "flag"), self._built(branch.args["true"], use))
            return case.else_(self._built(otherwise, use)) if otherwise else case
        first, *rest = (self._built(choice, use) for choice in _choices(node))
        if isinstance(node, exp.Nullif):
            return exp.Nullif(this=first, expression=rest[0])
        return type(node)(
            this=first, expressions=rest, **({} if node.key == "coalesce" else {"ignore_nulls": True})
        )

    def _computed(self, node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.And | exp.Or):
            sides = [sql("x", x=self._built(side, "flag")) for side in node.flatten()]
            return reduce(lambda left, right: type(node)(this=left, expression=right), sides)
        if isinstance(node, _EQUALITIES + _ORDERINGS):
            return self._comparison(node)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return sql("x IS NULL", x=self._built(node.this, self._use(node.this) or "label"))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
            test = "COALESCE(x, FALSE)" if node.expression.this else "COALESCE(NOT x, FALSE)"
            return sql(test, x=self._built(node.this, "flag"))
        if isinstance(node, _PATTERNS):
            return self._match(node)
        if isinstance(node, exp.Cast | exp.Date | exp.TimestampTrunc) or _is_shift(node) or _clock_part(node):
            return self._converted(node)
        return self._function(node)

    def _function(self, node: exp.Expr) -> exp.Expr:
        if node.key not in _FUNCTIONS or node.args.get("position"):
            raise self._refusal(node)
        _, takes, template = _FUNCTIONS[node.key]
        given = list(node.iter_expressions())
        if len(given) < len(takes) and node.key in _LEFT_OUT:
            given.append(exp.convert(_LEFT_OUT[node.key]))
        least = -15 if node.key == "round" else 1
        counts = [part for part, use in zip(given, takes, strict=False) if use == "exact"]
        if len(given) != len(takes) or not all(part.is_int and part.to_py() >= least for part in counts):
            raise self._refusal(node)
        if node.key == "mod" and self._are_whole(given) and given[1].is_int and given[1].to_py():
            return sql("CAST(x % y AS DOUBLE)", x=self._built(given[0], "exact"), y=given[1])
        values = [self._built(part, use) for part, use in zip(given, takes, strict=True)]
        if self.blank_is_zero and node.key in ("add", "sub"):
            values = [sql("COALESCE(x, 0)", x=value) for value in values]
        return sql(template, **dict(zip("xyz", values, strict=False)))

    def _are_whole(self, nodes: Sequence[exp.Expr]) -> bool:
        """Whether they are best compared as integers, which ids may be too long to survive as floats."""
        columns = [self.stored(_name(node)).kind for node in nodes if isinstance(node, exp.Column)]
        numbers = [
            int(node.to_py()) for node in nodes if node.is_int or re.fullmatch(r"'\d{1,38}'", node.sql())
        ]
        allowed = {"integer", "decimal", *(["text"] if any(abs(n) >= 2**53 for n in numbers) else [])}
        return len(columns) + len(numbers) == len(nodes) and {*columns} <= allowed

    def _comparison(self, node: exp.Expr) -> exp.Expr:
        sides = [side.unnest() for side in node.iter_expressions()]
        if len(sides) < 2 or node.args.get("field") or node.args.get("symmetric"):
            raise self._refusal(node)
        # As text, '10' < '9'.
        use = self._shared(sides) or ("number" if isinstance(node, _ORDERINGS) else "label")
        if use == "number" and self._are_whole(sides):
            use = "exact"
        elif use == "number" and any(
            isinstance(s, exp.Column) and self.stored(_name(s)).is_single for s in sides
        ):
            # What such a column holds of 9.99 is a little less than 9.99.
            with np.errstate(over="ignore"):
                sides = [exp.convert(repr(float(np.float32(s.to_py())))) if s.is_number else s for s in sides]
        first, *rest = (sql("x", x=self._built(side, use)) for side in sides)
        if isinstance(node, exp.In):
            return exp.In(this=first, expressions=rest)
        if isinstance(node, exp.Between):
            return exp.Between(this=first, low=rest[0], high=rest[1])
        return type(node)(this=first, expression=rest[0])

    def _match(self, node: exp.Expr) -> exp.Expr:
        test, escape = (node.this, node.expression.name) if isinstance(node, exp.Escape) else (node, "")
        if not (isinstance(test, _PATTERNS) and test.expression.is_string) or test.args.get("flag"):
            raise self._refusal(node)
        text, pattern = self._built(test.this, "label"), test.expression.name
        if isinstance(test, exp.ILike):
            text, pattern, escape = sql("LOWER(x)", x=text), pattern.lower(), escape.lower()
        template = "REGEXP_MATCHES(x, y)"
        if isinstance(test, exp.RegexpLike):
            pattern = re.sub(r"(?<![\\\[])\\d(?![^\[]*\])", "[0-9]", pattern)
            if re.search(r"\\[0-9A-Za-z]|\(\?|\[[^\]]*(\[|&&)|[*+?}][+]", pattern):
                raise self._refusal(node)
        elif not isinstance(test, exp.Like | exp.ILike):
            pattern = {"startswith": "^{}", "endswith": "{}$"}.get(test.key, "{}").format(_plain(pattern))
        elif escape:
            pieces = re.findall(f"{re.escape(escape)}?.", pattern, re.DOTALL)
            pattern = (
                f"^{''.join({'%': '.*', '_': '.'}.get(piece) or _plain(piece[-1]) for piece in pieces)}$"
            )
        elif "\\" in pattern:
            raise InputError(
                f"{self._subject} has a backslash in a pattern, which only some engines take for an escape. "
                "Name an escape character, as in like 'a!_b' escape '!'."
            )
        else:
            template = "x LIKE y"
        return sql(f"NOT ({template})" if test.args.get("negate") else template, x=text, y=pattern)

    def _converted(self, node: exp.Expr) -> exp.Expr:
        """Casts, and the arithmetic of times. Days and hours are those of the analysis's zone."""
        if _is_shift(node):
            count, unit = node.expression.this, node.expression.text("unit").lower().removesuffix("s")
            if unit not in _SECONDS or not re.fullmatch("[0-9]{1,6}", count.name):
                raise self._refusal(node)
            span = int(count.name) * _SECONDS[unit] * 10**6
            return sql("x + y" if node.key == "add" else "x - y", x=self._built(node.this, "time"), y=span)
        if isinstance(node, exp.Cast) and not node.is_type("date"):
            use = _cast_use(node)
            if use is None or (use == "number" and node.to.expressions):
                raise self._refusal(node)
            whole = node.to.this in exp.DataType.INTEGER_TYPES
            return self._built(exp.Round(this=node.this.copy()) if whole else node.this, use)
        part, time = _clock_part(node) or (None, node.this)
        wall = sql("CAST(x AS DOUBLE)", x=to_wall(self._built(time, "time"), self.zone))
        day = sql("FLOOR(x / whole)", x=wall, whole=MICROS_A_DAY)
        if part in _CLOCK_PARTS:
            return sql(f"CAST({_CLOCK_PARTS[part]} AS DOUBLE)", x=wall, y=day)
        if part or node.args.get("zone") or node.text("unit").lower() not in ("", "day"):
            raise self._refusal(node)
        return from_wall(sql("CAST(x AS BIGINT) * whole", x=day, whole=MICROS_A_DAY), self.zone)


def _parsed(text: str, subject: str) -> exp.Expr:
    try:
        tree, *more = parse(text, dialect="duckdb")
    except (SqlglotError, RecursionError):
        raise InputError(f"{subject} cannot be read. {_EXAMPLE}.") from None
    if more or not isinstance(tree, exp.Condition) or tree.find(exp.Query, exp.AggFunc, exp.Star):
        raise InputError(f"{subject} must be one condition on a row's own columns. {_EXAMPLE}.")
    if _is_too_deep(tree):
        raise InputError(f"{subject} is nested too deeply. For many values, write x in (1, 2, 3).")
    # a->>'b' and a['b'] are a.b
    for key in reversed(list(tree.find_all(exp.JSONExtractScalar, exp.Bracket))):
        names = [part.name for part in key.find_all(exp.JSONPathKey)] or [
            e.name for e in key.expressions if e.is_string
        ]
        if isinstance(key.this, exp.Column) and names and key.parent:
            key.replace(exp.column(".".join([_name(key.this), *names])))
    return tree


def _is_too_deep(tree: exp.Expr) -> bool:
    """Some functions are built from several copies of their argument, and nesting multiplies those."""
    todo = [(tree, 0.0, 1)]
    while todo:
        node, depth, copies = todo.pop()
        if depth > MAX_DEPTH or copies > _MOST_COPIES:
            return True
        parts = list(node.iter_expressions())
        if isinstance(node, exp.Date | exp.TimestampTrunc) or _clock_part(node):
            copies *= 20
        elif isinstance(node, exp.Cast):
            copies *= 20 if node.is_type("date") else 2
        elif isinstance(node, exp.Greatest | exp.Least | exp.Mod | exp.Round | exp.Ln | exp.Sqrt):
            copies *= len(parts) + 1
        elif isinstance(node, exp.Predicate):  # which may be read as a number
            copies *= 2
        elif isinstance(node, exp.Case) and node.this:
            copies *= len(parts)
        step = MAX_DEPTH / MAX_TERMS if isinstance(node, exp.Connector) else 1
        todo += [(part, depth + step, copies) for part in parts]
    return False


def _name(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts)


def _choices(node: exp.Expr) -> list[exp.Expr]:
    """The values of which this gives one."""
    if isinstance(node, exp.Coalesce | exp.Nullif | exp.Greatest | exp.Least):
        return list(node.iter_expressions())
    branches, otherwise = _branches(node)
    return [*(branch.args["true"] for branch in branches), *filter(None, [otherwise])]


def _branches(node: exp.Expr) -> tuple[list[exp.If], exp.Expr | None]:
    """Those of a CASE or an IF, and its value where none is taken."""
    if isinstance(node, exp.Case):
        return node.args["ifs"], node.args.get("default")
    return ([node], node.args.get("false")) if isinstance(node, exp.If) else ([], None)


def _cast_use(cast: exp.Cast) -> Use | None:
    types, kind = exp.DataType, cast.to.this
    if isinstance(cast, exp.TryCast):
        return None
    if kind in types.TEMPORAL_TYPES and not cast.is_type("time", "timetz"):
        return "time"
    if kind in types.NUMERIC_TYPES:
        return "number"
    return "label" if kind in types.TEXT_TYPES else "flag" if cast.is_type("boolean") else None


def _clock_part(node: exp.Expr) -> tuple[str, exp.Expr] | None:
    """What EXTRACT(HOUR FROM t), DATE_PART('hour', t) or HOUR(t) asks for, and of what."""
    if isinstance(node, exp.Extract) or (node.name.lower() == "date_part" and len(node.expressions) == 2):
        part, time = node.iter_expressions()
        return _ALSO_CALLED.get(part.name.lower(), part.name.lower()), time
    name = _ALSO_CALLED.get(node.key, node.key)
    return (name, node.this) if name in _CLOCK_PARTS else None


def _is_shift(node: exp.Expr) -> bool:
    return isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval)


def _is_time(text: str) -> bool:
    return bool(re.fullmatch(f"{ISO_NAIVE}|{ISO_INSTANT}", text))


def _plain(text: str) -> str:
    """A regular expression for this very text."""
    return re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", text)
