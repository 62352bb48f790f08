"""`liftwise revise`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from liftwise.api.experiment import Experiment
from liftwise.cli.output import print_blocks
from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.experiments.file import parse_time
from liftwise.experiments.versions import Stickiness
from liftwise.reporting import tables
from liftwise.reporting.blocks import Text


def revise(
    file: Path,
    /,
    *,
    split: str | None = None,
    arms: str | None = None,
    control: str | None = None,
    stickiness: Stickiness | None = None,
    content: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    note: str | None = None,
    start: str | None = None,
) -> None:
    """Record a change to an experiment as a new version, which starts its analysis afresh.

    Parameters
    ----------
    file
        The experiment file.
    split
        The arms and their shares, as in control=50,b=25,c=25. By default, as the last version opened.
    arms
        Instead, just the arms, for even shares: control,b,c.
    control
        A new control. By default the control stays.
    stickiness
        What keeps its arm from now on.
    content
        What an arm now shows, as in b="Green button". Repeat for more arms.
    note
        Why, for the history.
    start
        When the change goes or went live, as in 2026-03-08T09:30:00Z. By default, now.
    """
    if split is not None and arms is not None:
        raise InputError("give --split or --arms, not both.")
    if not all("=" in each for each in content):
        raise InputError('write --content as ARM=TEXT, such as b="Green button".')
    experiment = Experiment.load(file)
    names = None if arms is None else [arm.strip() for arm in arms.split(",")]
    experiment.revise(
        names if split is None else _named_split(split),
        control=control,
        stickiness=stickiness,
        content=dict(each.split("=", 1) for each in content),
        note=note or "",
        start=None if start is None else parse_time(start),
    )
    number = len(experiment.versions)
    told = f"Recorded version {number}. Its units are reshuffled, and analysed on their own."
    if stickiness:
        told += f" From its start, give assign the id of the {stickiness.replace('_', ' ')}."
    print_blocks([Text(told), tables.history(experiment.history()[-2:])])


def _named_split(text: str) -> dict[str, float]:
    split = grammar.split(text)
    if not isinstance(split, dict):
        raise InputError("name each arm in --split, as in control=50,b=50.")
    return split
