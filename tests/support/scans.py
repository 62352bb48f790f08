"""Short ways to scan a few rows."""

import pytest

import liftwise as lw
from liftwise.scan.scan import scan
from liftwise.scan.study import Rows, Study


@pytest.fixture
def csv(tmp_path):
    """Lines are separated by spaces; an underscore stands for a space."""

    def write(text, name="rows.csv"):
        (tmp_path / name).write_text("\n".join(text.split()).replace("_", " ") + "\n")
        return tmp_path / name

    return write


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
