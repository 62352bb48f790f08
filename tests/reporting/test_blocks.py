"""One description of a table, read back from each renderer."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from support.pages import HOSTILE, Page

from liftwise.reporting import html, markdown, terminal
from liftwise.reporting.blocks import Banner, Checks, Column, Heading, Table, Text, visible

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def everywhere(text):
    return [
        Banner(text, [text]),
        Heading(text),
        Text(text),
        Table([Column(text, [text], words=True, meaning=text), Column("n", ["1"])], text),
        Checks([{"status": "warn", "message": text}]),
    ]


def test_a_table_aligns_words_left_and_numbers_right_counting_wide_characters():
    table = Table(
        [Column("Arm", ["a", "新しい"], words=True), Column("Units", ["7", "1,000"], meaning="users.")]
    )
    assert terminal.render([table]).splitlines() == [
        "Arm     Units",
        "------  -----",
        "a           7",
        "新しい  1,000",
        "  Units: users.",
    ]


def test_a_term_is_explained_once():
    table = Table([Column("Lift", ["1"], meaning="the change.")])
    for render in (terminal.render, markdown.render):
        assert render([table, table]).count("the change.") == 1


def test_a_narrow_terminal_drops_only_minor_columns_and_splits_the_rest():
    numbers = [Column(f"c{at}", [f"{at}00,000,000"], minor=at == 1) for at in range(1, 9)]
    table = Table([Column("Arm", ["name"], words=True), *numbers])
    narrow, wide = (terminal.render([table], width=width) for width in (40, 200))
    assert max(map(len, narrow.splitlines())) <= 40
    assert [at for at in range(1, 9) if f"{at}00,000,000" not in narrow] == [1]
    assert narrow.count("name") == 4
    assert "100,000,000" in wide


@given(st.text(max_size=200), st.integers(40, 120))
def test_any_text_fits_the_terminal_and_cannot_command_it(text, width):
    lines = terminal.render(everywhere(text), width=width).split("\n")
    assert max(map(cell_len, lines)) <= width
    assert not any(ord(c) < 32 or 127 <= ord(c) < 160 for line in lines for c in line)


def test_colour_changes_nothing_but_colour():
    plain, coloured = (terminal.render(everywhere("words"), colour=colour) for colour in (False, True))
    assert coloured != plain
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == plain


def test_escape_codes_and_line_breaks_are_spelled_out():
    assert visible("a\x1b[2J\nb\u202e é 日本") == r"a\x1b[2J\nb\u202e é 日本"


@pytest.mark.parametrize("text", [*HOSTILE, "- item", "1. item", "# title", "---", "a_b _c_", "&amp;", "a\\"])
@pytest.mark.parametrize(
    "render", [html.markup, lambda blocks: GITHUB.render(markdown.render(blocks))], ids=["html", "markdown"]
)
def test_markup_in_text_stays_text(render, text):
    page, plain = Page(render(everywhere(text))), Page(render(everywhere("word")))
    assert page.tags == plain.tags
    assert page.text == plain.text.replace("word", visible(text))
