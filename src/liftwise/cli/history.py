"""`liftwise history`."""

from pathlib import Path

from liftwise.api.experiment import Experiment
from liftwise.cli.output import print_blocks
from liftwise.reporting import export, tables
from liftwise.reporting.blocks import Heading, Text


def history(file: Path, /, *, json: bool = False) -> None:
    """List an experiment's versions and their phases.

    Parameters
    ----------
    file
        The experiment file.
    json
        Print JSON.
    """
    experiment = Experiment.load(file)
    versions = experiment.history()
    if json:
        print(export.document({"name": experiment.name, "versions": versions}))
    else:
        listing = tables.history(versions) if versions else Text("No versions yet.")
        print_blocks([Heading(experiment.name), listing])
