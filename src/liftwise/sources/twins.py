"""The same rows given twice: a copy of a file, a sheet or a frame, under any name and in any format."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sqlglot import exp

from liftwise.core.errors import InputError
from liftwise.sources.fragments import sql
from liftwise.sources.parts import ORIGINS, Part, fold, text_columns
from liftwise.sources.stacking import union

Run = Callable[[Callable[[], exp.Query]], Mapping[str, Any]]

_SMALL = 2 * 1024**2  # bytes that are simply all compared, whatever the order of their rows
_NUMBER = "liftwise_part"
_HEAD = 1_000  # rows of each larger part that are compared first
_MOST_COLUMNS = 40
# What a cell means, whichever format held it: 1, 1.0 and true are one value.
_AMOUNT = (
    "CASE WHEN x LIKE '____-__-__%' THEN EPOCH(TRY_CAST(x AS TIMESTAMPTZ))"
    " WHEN x < ':' THEN ROUND(TRY_CAST(REPLACE(x, ',', '.') AS DOUBLE), 9)"
    " WHEN LOWER(x) = 'true' THEN 1 WHEN LOWER(x) = 'false' THEN 0 END"
)
_MEANING = (
    "CASE WHEN ABS(amount) < 1e15 THEN HASH(amount)"
    " WHEN LOWER(x) NOT IN ('', 'nan', 'na', 'null') THEN HASH(TRIM(x)) END"
)


def refuse_twins(parts: Sequence[Part], needs: Sequence[str], size: int, run: Run) -> None:
    """Equal parts are no copies if they are given as two arms, or their names or folders tell them apart."""
    used = set(map(fold, needs))
    if not used:  # a first look: their names may yet be what tells them apart
        return

    def alike(some: Sequence[Part], marks: Iterable[Hashable]) -> list[list[Part]]:
        groups = defaultdict(list)
        for part, mark in zip(some, marks, strict=True):
            groups[mark, *_given(part, used)].append(part)
        return [group for group in groups.values() if len(group) > 1]

    # Each test costs more than the last. Sketches of different formats cannot be compared.
    is_sketched = size > _SMALL and len({part.sketch[:1] for part in parts}) == 1
    groups = alike(parts, (is_sketched and part.sketch for part in parts))
    for limit in (_HEAD, None) if size > _SMALL else (None,):
        suspects = [part for group in groups for part in group]
        if not suspects or not (names := _shared_columns(suspects, used)):
            return
        found = run(partial(_fingerprints, suspects, names, limit))
        prints = dict(zip(map(int, found["part"]), found["fingerprint"], strict=True))
        groups = alike(suspects, (prints.get(at, at) for at in range(len(suspects))))
    for first, second, *_ in groups:
        raise InputError(
            f"{first.name} and {'another' if first.name == second.name else second.name} hold the same rows, "
            "which would count twice. Leave one out, or give them as two arms if that is what they are."
        )


def _given(part: Part, used: set[str]) -> list[tuple[str, str]]:
    return [
        (name, text)
        for name, text in part.extras.items()
        if name not in ORIGINS or (name in used and not part.find(name))
    ]


def _shared_columns(parts: Sequence[Part], used: set[str]) -> list[str]:
    """Not only those that are used: two days' files may differ in their ids alone."""
    counts = [Counter(fold(column.name) for column in part.columns) for part in parts]
    shared = [name for name in counts[0] if name and all(count[name] == 1 for count in counts)]
    return sorted(shared, key=lambda name: name not in used)[:_MOST_COLUMNS]


def _fingerprints(parts: Sequence[Part], names: Sequence[str], limit: int | None) -> exp.Query:
    """A sum of hashes, which the order of the rows does not change."""
    numbered = [replace(part, extras={_NUMBER: str(at)}) for at, part in enumerate(parts)]
    if limit:
        for part in numbered:
            head = exp.select("*").from_(part.aliased("head")).limit(limit)
            part.relation, part.file = head.subquery(), None  # as a file, it would share a scan and its limit
    number, *columns = text_columns([_NUMBER, *names])
    texts = (exp.cast(exp.column(column.stored, quoted=True), "TEXT") for column in columns)
    cells = [sql(_MEANING, x=text, amount=sql(_AMOUNT, x=text)) for text in texts]
    rows = exp.select(f"{_NUMBER} AS part", exp.Anonymous(this="HASH", expressions=cells).as_("code"))
    return (
        exp.select("part", "CAST(SUM(code) AS TEXT) AS fingerprint")
        .from_(rows.from_(union(numbered, [number, *columns]), copy=False).subquery(copy=False), copy=False)
        .group_by("part", copy=False)
        # Slices of a sorted table without ids may each be one row, over and over.
        .having(None if limit else "COUNT(*) = 1 OR MIN(code) < MAX(code)", copy=False)
    )
