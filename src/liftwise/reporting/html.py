"""Blocks as HTML: a report in one file, and fragments for notebooks and the web app."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from liftwise.core.messages import Spelling
from liftwise.reporting import outline, page
from liftwise.reporting.blocks import CHECK_WORDS, Record, respelled, unexplained, visible
from liftwise.reporting.records import label


def to_html(
    records: Sequence[Record], spelling: Spelling = str, *, source: str = "", notes: Sequence[str] = ()
) -> str:
    """The whole report. It holds its own styles and charts, runs no script and makes no request.

    `source`, what it was made from, and any `notes` stand under its title.
    """
    name = records[0]["name"] if len(records) == 1 else None
    about = [*filter(None, [source and f"From {source}"]), *notes]
    title = None if name is None else label(name)
    return whole_page(body(records, spelling), title, "Experiment report", about)


def whole_page(content: Markup, name: str | None, kind: str, about: Sequence[str] = ()) -> str:
    template = _templates().get_template("report.html")
    return template.render(name=name, kind=kind, about=about, styles=Markup(stylesheet()), body=content)


def body(records: Sequence[Record], spelling: Spelling = str, *, charts: bool = True) -> Markup:
    """The report's content, for a page that already includes `stylesheet()`."""
    return markup(respelled(page.report(records, charts=charts), spelling))


def fragment(records: Sequence[Record]) -> str:
    """For a notebook: what `print` shows, with the rest folded beneath."""
    if len(records) != 1:
        return render(outline.brief(records))
    *screenful, _ = outline.brief(records, full=False)
    return render([*screenful, page.Folded("In full", [*outline.everything(records[0])])])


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


def _unbroken(text: str) -> Markup:
    """A browser would end a line between a sign and its currency, or anywhere in a long number."""
    words = visible(text).split(" ")
    held = Markup('<span class="lw-whole">{}</span>')
    return Markup(" ").join(held.format(word) if _is_signed(word) else word for word in words)


def _is_signed(word: str) -> bool:
    return 1 < len(word) < 30 and word.lstrip("(")[:1] in "+-" and any(map(str.isdigit, word))


def environment_of(package: str, **options: Any) -> Environment:
    """A package's templates, which escape what they are given and refuse a name that they are not."""
    layout: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "auto_reload": False, **options}
    return Environment(loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined, **layout)


def _shown(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _templates() -> Environment:
    environment = environment_of("liftwise.reporting", finalize=_shown)
    environment.filters.update(unbroken=_unbroken, across=lambda place: f"{50 + 46 * place:.1f}%")
    environment.globals.update(check_words=CHECK_WORDS, unexplained=unexplained, new_set=set)
    return environment
