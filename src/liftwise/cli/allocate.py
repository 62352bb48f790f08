"""`liftwise allocate`."""

from dataclasses import asdict
from pathlib import Path

from liftwise.api.experiment import Experiment
from liftwise.cli.output import print_blocks, progress_bar
from liftwise.core.formats import percent, probability
from liftwise.experiments.file import parse_time
from liftwise.reporting import export
from liftwise.reporting.blocks import Column, Table, Text


def allocate(
    file: Path,
    /,
    *,
    floor: float | None = None,
    apply: bool = False,
    start: str | None = None,
    json: bool = False,
) -> None:
    """Work out an experiment's next split, by Thompson sampling.

    Parameters
    ----------
    file
        The experiment file.
    floor
        The least share of any arm. By default 0.05, or half an even share if that is less.
    apply
        Record the split as a phase of the current version. Nothing is reset.
    start
        When that phase goes live, as in 2026-03-08T09:30:00Z. By default, now.
    json
        Print JSON.
    """
    experiment, moment = Experiment.load(file), None if start is None else parse_time(start)
    with progress_bar("Reading") as progress:
        allocation = experiment.allocate(floor=floor, apply=apply, start=moment, progress=progress)
    number = len(experiment.versions)
    if json:
        print(export.document({"version": number, "applied": apply, **asdict(allocation)}))
        return
    table = Table(
        [
            Column("Arm", list(allocation.split), words=True),
            Column("Best", [probability(chance) for chance in allocation.prob_best.values()]),
            Column("Share", [percent(share) for share in allocation.previous.values()]),
            Column("Next share", [percent(share) for share in allocation.split.values()]),
        ]
    )
    outcome = (
        f"Recorded as a phase of version {number}. Give assign each unit's first_seen, so it keeps its arm."
        if apply
        else "Nothing has changed. Add --apply to record this split."
    )
    print_blocks([Text(allocation.reason), table, Text(outcome)])
