"""`liftwise decide`."""

from pathlib import Path

from liftwise.api.projects import decide as deciding
from liftwise.cli.output import print_blocks, progress_bar
from liftwise.reporting import programme


def decide(file: Path, /, *, ship: str | None = None, keep_control: bool = False, note: str = "") -> None:
    """Record in an experiment's file what was done, and freeze the result that it rested on.

    Parameters
    ----------
    file
        The experiment file.
    ship
        The arm that was shipped.
    keep_control
        No variant was shipped.
    note
        Why.
    """
    with progress_bar("Scanning") as progress:
        entry = deciding.decide(file, ship=ship, keep_control=keep_control, note=note, progress=progress)
    print_blocks(programme.decided(entry.row()))
