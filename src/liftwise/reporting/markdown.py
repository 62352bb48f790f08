"""Blocks as Markdown, for a ticket or a pull request."""

import re
from collections.abc import Iterable, Sequence

from liftwise.reporting import blocks, outline
from liftwise.reporting.blocks import CHECK_WORDS, Block, Column, Ranges, Record, unexplained, visible

# Whatever could start markup, maths, a link or a mention; and a bullet or number that opens a list.
_MARKUP = re.compile(r"[\\`*\[\]<>|#~$&@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?![^ -])")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")


def to_markdown(records: Sequence[Record]) -> str:
    """One test in full, or many at a line each."""
    return render(outline.brief(records))


def render(parts: Iterable[Block]) -> str:
    explained: set[str] = set()
    return "\n\n".join(text for block in parts for text in _paragraphs(block, explained) if text) + "\n"


def _paragraphs(block: Block, explained: set[str]) -> list[str]:
    match block:
        case blocks.Banner(title, sentences, _, hints):
            return [f"## {_text(title)}", *map(_text, [*sentences, *hints])]
        case blocks.Heading():
            return [f"### {_text(block.line)}"]
        case blocks.Text(text):
            return [_text(text)]
        case blocks.Checks(checks):
            return [_list((CHECK_WORDS[check["status"]], check["message"]) for check in checks)]
        case blocks.Table(columns, title):
            meanings = _list((column.label, column.meaning) for column in unexplained(block, explained))
            return [title and f"#### {_text(title)}", _table(columns), meanings]


def _table(columns: Sequence[Column]) -> str:
    rows = zip(*(_cells(column) for column in columns if not isinstance(column, Ranges)), strict=True)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cells(column: Column) -> list[str]:
    cells = [column.label, *column.cells]
    if column.interval:
        ranges = [column.interval.label, *column.interval.cells]
        cells = [f"{cell} ({ends})" if ends else cell for cell, ends in zip(cells, ranges, strict=True)]
    head, *body = map(_text, cells)
    return [head, ":--" if column.words else "--:", *body]


def _list(items: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- **{_text(term)}:** {_text(text)}" for term, text in items)


def _text(text: str) -> str:
    return _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", visible(text).strip()))
