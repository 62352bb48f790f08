"""`liftwise init`."""

from pathlib import Path

from liftwise.api.projects.project import Project
from liftwise.cli.output import print_blocks
from liftwise.reporting.blocks import Text


def init(folder: Path = Path(), /) -> None:
    """Start a project: write a commented liftwise.toml and a first experiment file.

    Parameters
    ----------
    folder
        Where to put them. It is made if it is not there. No file is ever replaced.
    """
    Project.create(folder)
    wrote = f"Wrote {folder / 'liftwise.toml'}. Put your own tables and metrics in it."
    print_blocks([Text(wrote), Text(f"Give each experiment a file, and then run: liftwise refresh {folder}")])
