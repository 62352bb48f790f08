"""Where a command's answer goes: the terminal, a pipe or a report; and progress, on standard error."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from liftwise.cli.flags import Flags, as_flag, flags
from liftwise.core.errors import InputError
from liftwise.core.messages import Spelling
from liftwise.reporting import markdown, outline, terminal
from liftwise.reporting.blocks import Block, respelled
from liftwise.results.exports import Exports, save


@flags("Output", 4)
class Output(Flags):
    full: bool = False
    "Print every table, explained, and every check, not only a screenful."
    json: bool = False
    "Print JSON, unrounded."
    csv: bool = False
    "Print CSV, a row an arm."
    markdown: bool = False
    "Print Markdown, for a ticket."
    html: Path | None = None
    "Also write a self-contained report to this file."

    def __post_init__(self) -> None:
        # Found now, not after a long scan.
        if self.json + self.csv + self.markdown > 1:
            raise InputError("choose one of --json, --csv and --markdown.")
        require_page(self.html)

    def show(self, result: Exports, source: str = "", spelling: Spelling = as_flag) -> None:
        """Print the result, and write its report if one is wanted. `source` is what that says it is from."""
        if self.html is not None:
            from liftwise.reporting.html import to_html

            save(to_html(result.report_records(), spelling, source=source), self.html)
        if self.json:
            print(result.to_json())
        elif self.csv:
            print(result.to_csv(), end="")
        elif self.markdown:
            print(markdown.render(respelled(outline.brief(result.records()), spelling)), end="")
        else:
            print_blocks(outline.brief(result.records(), full=self.full), spelling)
        if self.html is not None:
            print(f"Wrote {self.html}", file=sys.stderr)


def require_page(html: Path | None) -> None:
    if html is None:
        return
    if html.suffix.lower() not in (".html", ".htm"):  # or a slip could overwrite the data
        raise InputError(f'--html is "{html}". Name the report to write, such as report.html.')
    if not html.parent.is_dir():
        raise InputError(f'cannot write "{html}": there is no folder "{html.parent}".')


def print_blocks(blocks: Sequence[Block], spelling: Spelling = as_flag) -> None:
    """Print to fit the terminal, in colour where it has that."""
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    print(terminal.render(respelled(blocks, spelling), width=terminal.window_width(), colour=colour))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float | None], None]]:
    """Gives a function to call with the fraction done, or None if that is unknown.

    The bar shows from the first call, only on a terminal, and is wiped at the end.
    """
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=None)

    def advance(fraction: float | None) -> None:
        bar.start()
        if fraction is not None:
            bar.update(task, completed=fraction, total=1)

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
