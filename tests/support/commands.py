"""Running the command line in this process."""

import io
import json
import shlex
from contextlib import redirect_stderr, redirect_stdout

from liftwise.cli import main


def run(line):
    """The exit status, standard output and standard error of `liftwise LINE`."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(shlex.split(line))
    return status, out.getvalue(), err.getvalue()


def record(line):
    """The one test that `liftwise LINE --json` prints."""
    status, out, err = run(f"{line} --json")
    assert (status, err) == (0, "")
    (test,) = json.loads(out, parse_constant=_refuse)["tests"]
    return test


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
