"""A worker process: it reads a job, writes its outcome, and waits for the next until its input closes."""

import os
import pickle
import sys
import tempfile
import traceback
from importlib import import_module
from typing import Any

from starlette.exceptions import HTTPException

from liftwise.core.errors import LiftwiseError

_NICENESS = 10  # so that the server's own quick answers come first
_SLOW_TO_LOAD = ("liftwise.web.app", "liftwise.reporting.charts", "liftwise.sources.backends.duckdb")


def main() -> None:
    outcomes = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # or whatever a library prints would be taken for an outcome
    for module in _SLOW_TO_LOAD:
        import_module(module)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        outcomes.write(pickle.dumps(_outcome(*pickle.load(sys.stdin.buffer))))
        outcomes.flush()


def _outcome(job: Any, environment: dict[str, str], scratch: str) -> tuple[Any, Exception | None]:
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = scratch  # which the server deletes, even if this process is killed
    try:
        return job(), None
    except (LiftwiseError, HTTPException) as error:
        return None, error
    except Exception:
        return None, RuntimeError(f"in a worker:\n{traceback.format_exc()}")


if __name__ == "__main__":
    main()
