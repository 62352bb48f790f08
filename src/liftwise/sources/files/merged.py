"""Merged cells, read as they appear. A workbook keeps the value in the first cell of each alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from liftwise.sources.parts import fold

Cells = list[str]


class Merge(NamedTuple):
    rows: range  # both from 0
    columns: range


def filled(rows: Iterable[Cells], merges: Sequence[Merge], width: int) -> Iterator[Cells]:
    """Each row with the values of the merged cells that cover it. `width` is how many columns have names."""
    starting = defaultdict(list)
    for merge in merges:
        starting[merge.rows.start].append(merge)
    covered: dict[int, tuple[int, str]] = {}  # by column: the row that the merge stops before, and its value
    for at, cells in enumerate(rows):
        covered = {column: cover for column, cover in covered.items() if cover[0] > at}
        is_tall = len(covered) >= width  # every cell goes on from above: one tall row, not two
        is_banner = at in starting and not any(cells[1:]) and not covered  # a title or a note stays one cell
        for merge in starting.get(at, ()):
            if merge.columns[0] not in covered and not (is_banner and len(merge.columns) > 1):
                covered |= dict.fromkeys(merge.columns, (merge.rows.stop, cells[merge.columns[0]]))
        if not is_tall:
            for column, (_, value) in covered.items():
                cells[column] = value
        yield cells


def header(
    head: Sequence[Cells], merges: Sequence[Merge], at: int, needs: Sequence[str]
) -> tuple[Cells, int]:
    """The columns' names and the last row of the header that takes in row `at`.

    Under "Revenue", merged across "sum" and "count", they are "Revenue sum" and "Revenue count".
    """
    merges = [merge for merge in merges if merge.rows.start <= at + 3 and _shapes_a_header(merge, head)]
    for top in range(max(at - 3, 0), at + 1):
        bottom = _bottom(head, merges, top)
        if bottom >= at:
            break
    if top == bottom:
        return head[at], at
    block = [list(row) for row in head[top : bottom + 1]]
    for merge in merges:
        if top <= merge.rows.start <= bottom and len(merge.rows) == 1:
            row = block[merge.rows.start - top]
            row[merge.columns.start : merge.columns.stop] = [row[merge.columns[0]]] * len(merge.columns)
    levels = [
        [cell.strip() for cell in column if cell.strip()] or [""] for column in zip(*block, strict=True)
    ]
    wanted, lowest = set(map(fold, needs)), Counter(fold(words[-1]) for words in levels)
    names = []
    for words in levels:
        choices = [" ".join(words), words[-1], words[0]]
        usual = words[-1] if lowest[fold(words[-1])] == 1 else choices[0]
        names.append(next((name for name in choices if fold(name) in wanted), usual))
    return names, bottom


def _shapes_a_header(merge: Merge, head: Sequence[Cells]) -> bool:
    """Whether it lies over several names, or goes down beside them. A title does neither."""
    first, last = merge.rows[0], merge.rows[-1]
    if last + 1 >= len(head) or not any(head[first][1:]):
        return False
    return first < last or sum(bool(head[last + 1][column]) for column in merge.columns) > 1


def _bottom(head: Sequence[Cells], merges: Sequence[Merge], top: int) -> int:
    bottom = top
    for merge in sorted(merges, key=lambda merge: merge.rows.start):
        if top <= merge.rows.start <= bottom:
            last = merge.rows[-1] if len(merge.rows) > 1 else merge.rows.stop
            if not any(map(_is_number, head[last])):
                bottom = max(bottom, last)
    if top < bottom < len(head) - 1:  # pandas names its index on a row of its own, under empty cells
        under = [column for column, cell in enumerate(head[bottom + 1]) if cell]
        if under and under[-1] == len(under) - 1 and not any(row[0] for row in head[top : bottom + 1]):
            return bottom + (len(under) < len(head[bottom]) and not any(head[bottom][: len(under)]))
    return bottom


def _is_number(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).replace(",", "", 1).isdigit()
