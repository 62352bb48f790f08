"""`liftwise refresh`."""

import sys
from pathlib import Path

from liftwise.api.projects.project import Project
from liftwise.cli.output import print_blocks, progress_bar
from liftwise.core.errors import InputError
from liftwise.core.wording import counted, joined
from liftwise.reporting.blocks import visible

NOT_ALL_ANALYSED = 1


def refresh(
    folder: Path = Path(), /, *, as_of: str | None = None, json: bool = False, markdown: bool = False
) -> int:
    """Analyse every running experiment of a project, store the results, and say what has changed.

    The exit status is 1 if any experiment could not be analysed. The others are stored all the same.

    Parameters
    ----------
    folder
        The folder that holds liftwise.toml.
    as_of
        Use only the data up to this date or time.
    json
        Print JSON, unrounded.
    markdown
        Print Markdown, for a chat or a ticket.
    """
    if json and markdown:
        raise InputError("choose one of --json and --markdown.")
    with progress_bar("Refreshing") as progress:
        found = Project.load(folder).refresh(as_of=as_of, progress=progress)
    if json:
        print(found.to_json())
    elif markdown:
        print(found.to_markdown(), end="")
    else:
        print_blocks(found.blocks())
    if not found.errors:
        return 0
    files = visible(joined(list(found.errors)))
    print(f"liftwise: {counted(len(found.errors), 'file')} could not be analysed: {files}.", file=sys.stderr)
    return NOT_ALL_ANALYSED
