"""`liftwise summary`."""

import sys
from pathlib import Path

from liftwise.api.projects.project import Project
from liftwise.cli.output import print_blocks, require_page


def summary(
    folder: Path = Path(), /, *, since: str | None = None, json: bool = False, html: Path | None = None
) -> None:
    """Sum up a project from its stored results: its tests, their win rate, and what they should earn.

    Parameters
    ----------
    folder
        The folder that holds liftwise.toml.
    since
        Leave out the tests that were decided, or that ended, before this date.
    json
        Print JSON, unrounded.
    html
        Also write the project's overview page to this file.
    """
    require_page(html)
    found = Project.load(folder).summary(since=since)
    if html:
        found.to_html(html)
    if json:
        print(found.to_json())
    else:
        print_blocks(found.blocks())
    if html:
        print(f"Wrote {html}", file=sys.stderr)
