"""`liftwise history`."""

from collections.abc import Sequence
from pathlib import Path

from liftwise.api.experiment import Experiment
from liftwise.cli.output import print_blocks
from liftwise.reporting import export, tables
from liftwise.reporting.blocks import Heading, Record, Table, Text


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
        record = {"schema": export.SCHEMA, "name": experiment.name, "versions": versions}
        print(export.dumps(record, indent=2))
    else:
        print_blocks([Heading(experiment.name), listing(versions) if versions else Text("No versions yet.")])


def listing(versions: Sequence[Record]) -> Table:
    """A row a version, each followed by its phases."""
    rows = []
    for version in versions:
        details = [version["note"], *(f"{arm}: {shown}" for arm, shown in version["content"].items())]
        if any(other["stickiness"] != "user" for other in versions):
            details.append(f"sticky by {version['stickiness'].replace('_', ' ')}")
        rows.append({**version, "current": False, "note": "; ".join(filter(None, details))})
        for number, phase in enumerate(version["phases"], 2):
            rows.append({**phase, "number": f"{version['number']}, phase {number}", "end": None})
    return tables.versions(rows)
