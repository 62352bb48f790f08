"""Blocks as HTML: a report in one file, and fragments for notebooks and the web app."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from liftwise.core.messages import Spelling
from liftwise.reporting import outline, page
from liftwise.reporting.blocks import CHECK_WORDS, Record, respelled, unexplained, visible
from liftwise.reporting.records import label


def to_html(records: Sequence[Record], spelling: Spelling = str) -> str:
    """The whole report. It holds its own styles and charts, runs no script and makes no request."""
    name = records[0]["name"] if len(records) == 1 else None
    return whole_page(body(records, spelling), None if name is None else label(name), "Experiment report")


def whole_page(content: Markup, name: str | None, kind: str) -> str:
    template = _templates().get_template("report.html")
    return template.render(name=name, kind=kind, styles=Markup(stylesheet()), body=content)


def body(records: Sequence[Record], spelling: Spelling = str, *, charts: bool = True) -> Markup:
    """The report's content, for a page that already includes `stylesheet()`."""
    return markup(respelled(page.report(records, charts=charts), spelling))


def fragment(records: Sequence[Record]) -> str:
    """What `print` shows, for a notebook."""
    return render(outline.brief(records))


def render(parts: Iterable[page.Part]) -> str:
    """Any blocks, with their styles."""
    return f"<style>{stylesheet()}</style>{markup(parts)}"


def markup(parts: Iterable[page.Part]) -> Markup:
    """Any blocks, without their styles."""
    return Markup(_templates().get_template("parts.html").render(parts=parts))


@cache
def stylesheet() -> str:
    """Every rule is scoped to `.lw`, so none reaches the page around it."""
    return (files("liftwise.reporting") / "templates" / "report.css").read_text(encoding="utf-8")


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("liftwise.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
    )
    environment.globals.update(check_words=CHECK_WORDS, unexplained=unexplained, new_set=set)
    return environment
