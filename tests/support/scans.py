"""Short ways to scan a few rows."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import liftwise as lw
from liftwise.scan.fetch import fetch
from liftwise.scan.study import Rows, Study
from liftwise.scan.tally import Scan


@pytest.fixture
def csv(tmp_path):
    """Lines are separated by spaces; an underscore stands for a space."""

    def write(text, name="rows.csv"):
        (tmp_path / name).write_text("\n".join(text.split()).replace("_", " ") + "\n")
        return tmp_path / name

    return write


def scan(study):
    """Each test on its own, with its arms by name."""
    found = Scan(fetch(study, datetime.now(UTC)))
    return [_alone(found, test) for test in range(len(found.names))]


def _alone(found, test):
    taken = found.take(test, range(len(found.arms[test])))
    return SimpleNamespace(
        name=found.names[test],
        arms=found.arms[test],
        units=taken.units.sum(axis=0),
        phase_units=taken.units,
        metrics=taken.metrics,
        checks=tuple(found.checks[test]),
        segments={by: labels for by, (labels,) in taken.segments.items()},
        days=found.days[test],
        arrivals=found.arrivals(test),
    )


def tally(source, *metrics, by=(), scope=None, events=None, visitors=None, **columns):
    rows = Rows(source, arm="arm", **columns)
    (found,) = scan(Study(rows, metrics, by=by, scope=scope or lw.Scope(), events=events, visitors=visitors))
    return found


def totals(*arguments, **options):
    (metric,) = tally(*arguments, **options).metrics.values()
    return metric.totals


def check(found, name):
    (only,) = (check for check in found.checks if check.name == name)
    return only
