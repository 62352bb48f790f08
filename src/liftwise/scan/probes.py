"""Small side queries, which refuse hopeless input before the scan or explain a suspicious result after it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

import numpy as np
from sqlglot import exp, select

from liftwise.core.errors import InputError
from liftwise.core.messages import Message
from liftwise.inference.arrays import Floats
from liftwise.inference.totals import MAX_ARMS
from liftwise.scan.cells import MAX_SEGMENTS, Cells, require_few
from liftwise.scan.findings import TOTAL, TOTAL_CURE
from liftwise.scan.reading import Reader
from liftwise.scan.recipe import Recipe
from liftwise.sources.filters import operands
from liftwise.sources.parts import fold

GLANCE = 2_000  # rows
WATCHED = 200  # ids
MOST_LEVELS = 40
LEAST_IN_LEVEL = 20  # rows
_ID = r"[ _.-]?(pseudo[ _]?)?(id|uuid|guid|key|hash)"
_PEOPLE = [  # the likeliest first
    re.compile(
        rf"(\w+[ _.])?(user|visitor|customer|member|person|player|subscriber|unit|participant){_ID}|uid"
    ),
    re.compile(
        rf"(\w+[ _.])?(client|anonymous|anon|cookie|distinct|device|browser|account){_ID}|user|visitor|email"
    ),
    re.compile("id"),
]
_NUMBER_LIKE = re.compile(
    r"[^\w]*([A-Z]{3} ?)?[\d.,'’\s]+([eE][-+]?\d+)?\s*([A-Z]{3}|kr|zł)?[^\w]*|(?i:true|false|na|n/a|nan|null)"
)
MOST_ROWS = 10_000  # to look through for a subtotal

Arm = tuple[str | None, str]  # with its test


def glance(reader: Reader) -> Reader:
    """The first rows show an id given as the arm or a segment, long before it would fill a scan.

    They also suggest what the scan may presume, and give a sample of people's ids for it to watch.
    """
    study, table, person = reader.recipe.study, reader.rows, _person(reader)
    rows = study.rows
    try:
        table.stored(rows.arm)
    except InputError as error:
        cure = " Data with a column for each arm needs a row for each instead."
        raise InputError(error.message, cure) from None
    limits = [(rows.arm, MAX_ARMS, "arms"), *((column, MAX_SEGMENTS, "segments") for column in study.by)]

    def build() -> exp.Query:
        columns = {f"c{number}": table.stored(column).text for number, (column, _, _) in enumerate(limits)}
        if who := rows.unit or person:
            columns["who"] = reader.likeness(who, trimmed=False)
        return reader.in_scope(**columns).limit(GLANCE)

    found = {name: column.tolist() for name, column in reader.engine.run(build).items()}
    tests, written = found.get("test_name", repeat(None)), [found[f"c{at}"] for at in range(len(limits))]
    for (column, limit, noun), labels in zip(limits, written, strict=True):
        pairs = {(test, label.strip()) for test, label in zip(tests, labels, strict=False) if label}
        require_few(max(Counter(test for test, _ in pairs).values(), default=0), limit, noun, column)

    # NaN stands for no id among numbers, and is not equal to itself.
    ids = [each for each in found.get("who", []) if each is not None and each == each]
    if rows.unit:  # their rows are merged before their labels could be looked at
        recipe = Recipe(study, reader.recipe.needs.levels, one_time=len({*ids}) == len(ids))
        return replace(reader, recipe=recipe)
    sample: list[str | int | None] = []
    sample += (each if isinstance(each, str) else int(each) for each in ids[:: len(ids) // WATCHED + 1])
    watched = (person, [*dict.fromkeys(sample)] or [None]) if person and written[0] else None
    return replace(reader, trusts_labels=are_trimmed(chain(*written)), watched=watched)


def are_trimmed(labels: Iterable[str | None]) -> bool:
    return all(label and label == label.strip() for label in {*labels} - {None})


def _person(reader: Reader) -> str | None:
    """The column that is most like the id of a person."""
    recipe, rows = reader.recipe, reader.recipe.study.rows
    if rows.unit or rows.count or rows.rows_are_units:
        return None
    used = {
        rows.arm,
        rows.test,
        rows.time,
        *recipe.study.by,
        *recipe.known,
        *(read.column for read in recipe.needs.reads),
    }
    spare = [column for column in reader.rows.columns if column not in used]
    return next((column for pattern in _PEOPLE for column in spare if pattern.fullmatch(fold(column))), None)


def text_levels(reader: Reader) -> dict[str, list[str]]:
    """For each covariate that is text, its commonest values. The rest are one more level."""
    table, run, levels = reader.rows, reader.engine.run, {}

    def labels(column: str) -> exp.Select:
        return select("label").from_(reader.in_scope(label=table.label(column)).subquery("own"))

    def first(column: str) -> exp.Query:
        return labels(column).where("label IS NOT NULL").limit(GLANCE)

    def commonest(column: str) -> exp.Query:
        counts = labels(column).select("COUNT(*) AS n").group_by("label")
        return counts.order_by("n DESC", "label").limit(MOST_LEVELS + 1)

    for column in reader.recipe.known:
        if (operands(column) and column not in table.columns) or table.stored(column).kind != "text":
            continue
        sample = run(partial(first, column))["label"]
        if 2 * sum(not _NUMBER_LIKE.fullmatch(label) for label in sample) > len(sample):
            found = run(partial(commonest, column))
            common = [
                label
                for label, rows in zip(found["label"], found["n"], strict=True)
                if label and rows >= LEAST_IN_LEVEL
            ]
            levels[column] = common[:-1] if len(common) == len(found["n"]) > 1 else common or [sample[0]]
    return levels


def hidden_subtotals(reader: Reader, cells: Cells) -> dict[int, str]:
    """By test, a row that sums the other rows of its arm and, unlike them, says "Total" or leaves a blank."""
    summed = _summed_column(reader, cells)
    if summed is None:
        return {}
    column, greatest, total = summed
    largest = np.fmax.reduce(cells.overall.greatest(greatest), axis=(0, 2))
    lines, sums = (cells.overall.total(each).sum(axis=(0, 2)) for each in (cells.counts("lines"), total))
    is_half = (lines > 2) & (largest > 0) & np.isclose(2 * largest, sums, rtol=1e-9, atol=0)
    suspects = {(cells.tests[test], cells.arms[test][arm]): int(test) for test, arm in np.argwhere(is_half)}
    found: dict[int, str] = {}
    for (name, arm), (first, *others) in _rows_of(reader, column, suspects.keys()).items():
        named = [[bool(TOTAL.fullmatch(label)) for label in row] for row in (first, *others)]
        blank = [[not label for label in row] for row in (first, *others)]
        # Two equal rows beside one twice their size are common, so a blank alone needs more of them.
        marks = np.hstack([named, blank] if reader.recipe.study.rows.count and len(others) > 2 else [named])
        if others and (marks[0] & ~marks[1:].any(axis=0)).any():
            row = ", ".join(first)
            found[suspects[name, arm]] = Message(
                f'the row "{row:.100}" is a subtotal of arm "{arm}". ', TOTAL_CURE
            )
    return found


def _summed_column(reader: Reader, cells: Cells) -> tuple[str, Floats, Floats] | None:
    """A column that a subtotal would add up, with its maximum and its sum in each cell."""
    study = reader.recipe.study
    if study.rows.count:
        return study.rows.count, cells.floats("largest"), cells.counts("enrolled")
    for metric in () if study.events else study.metrics:
        summary, column = cells.summaries[reader.recipe.stages[metric.name][0].alias], metric.sides[0].column
        if column and (summary.most[:, 0] > 1).any():
            return column, summary.most[:, 0], summary.moments.count * summary.moments.mean[:, 0]
    return None


def _rows_of(reader: Reader, column: str, arms: Collection[Arm]) -> dict[Arm, list[list[str]]]:
    """The text of some arms' rows, those with most in `column` first."""
    rows, table = reader.recipe.study.rows, reader.rows

    def build() -> exp.Query:
        test = reader.test(table, rows).get("test_name", exp.null())
        labels = [test, *map(table.label, (rows.arm, *table.columns))]
        wanted: list[exp.Expr] = [table.label(rows.arm).isin(*{arm for _, arm in arms})]
        size = reader.readable(table.number(column), table)
        wanted += [size > 0]
        wanted += [test.isin(*{name for name, _ in arms})] if rows.test else []
        wanted += [reader.condition(table, rows.where)] if rows.where else []
        query = select(*(label.as_(f"c{i}") for i, label in enumerate(labels)), size.as_("size"))
        return query.from_(table.relation).where(*wanted).order_by("size DESC").limit(MOST_ROWS)

    found: dict[Arm, list[list[str]]] = {}
    for name, arm, *labels, _ in zip(*reader.engine.run(build).values(), strict=True) if arms else ():
        if (key := (name if rows.test else None, arm)) in arms:
            found.setdefault(key, []).append([label or "" for label in labels])
    return found
