"""`liftwise serve`."""

import sys
from contextlib import suppress
from pathlib import Path

from liftwise.core.errors import InputError


def serve(folder: Path | None = None, /, *, port: int = 8000, host: str = "127.0.0.1") -> None:
    """Serve the calculator, the planner, reports on uploaded files and the JSON API.

    Parameters
    ----------
    folder
        A project, or a folder of experiment files, to list with their verdicts.
    port
        0 takes any that is free.
    host
        The address to listen on. There is no login, so open it only to a network that you trust.
    """
    if folder is not None and not folder.is_dir():
        raise InputError(f'there is no folder "{folder}". Name the folder that holds the experiment files.')
    from liftwise.web import app

    with suppress(KeyboardInterrupt):  # the ordinary way to stop
        app.serve(folder, host, port, _announce)


def _announce(address: str, private: bool) -> None:
    print(f"Serving on {address} (Ctrl-C stops it)", flush=True)
    if not private:
        print("liftwise: there is no login. Anyone who can reach this address can use it.", file=sys.stderr)
