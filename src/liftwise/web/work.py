"""Heavy work, in processes of its own: there it cannot hold up the server, and can be stopped at once."""

import asyncio
import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import anyio

T = TypeVar("T")

_GRACE = 1  # seconds that an unwanted job has to end by itself, since a new process takes longer to start


class _Worker:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "liftwise.web.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,  # Ctrl-C is for the server, which ends its workers
        )

    def ask(self, job: Callable[[], Any], scratch: str) -> tuple[Any, Exception | None]:
        assert self.process.stdin and self.process.stdout  # noqa: PT018
        try:
            self.process.stdin.write(pickle.dumps((job, dict(os.environ), scratch)))
            self.process.stdin.flush()
            outcome: tuple[Any, Exception | None] = pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.end()
            return None, RuntimeError(f"a worker ended with status {self.process.returncode}")
        return outcome

    def end(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()


_idle: list[_Worker] = []


class Pool:
    """At most `places` jobs at once. The others wait their turn."""

    def __init__(self, places: int) -> None:
        self._places = anyio.Semaphore(places)

    async def run(self, job: Callable[..., T], *arguments: Any) -> T:
        """What `job` returns or raises. It and its arguments are pickled. Cancelling this stops it."""
        async with self._places:
            worker = _take()
            with TemporaryDirectory(prefix="liftwise-job-") as scratch:
                ask = partial(worker.ask, partial(job, *arguments), scratch)
                asking = asyncio.create_task(anyio.to_thread.run_sync(ask))
                try:
                    result: T
                    result, error = await asyncio.shield(asking)
                finally:
                    with anyio.CancelScope(shield=True):
                        await _release(worker, asking)
        if error:
            raise error
        return result


def warm_up(count: int) -> None:
    """Start workers before they are needed."""
    _idle.extend(_Worker() for _ in range(count))


def _take() -> _Worker:
    while _idle:
        if (worker := _idle.pop()).process.poll() is None:
            return worker
        worker.end()
    return _Worker()


async def _release(worker: _Worker, asking: "asyncio.Task[Any]") -> None:
    try:
        await asyncio.wait([asking], timeout=_GRACE)
    finally:
        if asking.done():
            _idle.append(worker)
        else:
            worker.process.kill()
    await asyncio.wait([asking])


@atexit.register
def _end_all() -> None:
    while _idle:
        _idle.pop().end()
