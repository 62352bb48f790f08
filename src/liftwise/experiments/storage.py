"""Changing a text file so that a crash, or a second writer, loses nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from liftwise.core.errors import InputError
from liftwise.core.files import write_file
from liftwise.core.places import named

MAX_BYTES = 5_000_000


def read(path: Path) -> str:
    with _reported(path, "read"), path.open("rb") as file:
        return _text(file, path)


def update(path: Path, change: Callable[[str], str]) -> None:
    """Replace the file's text with `change(text)`, all at once, while other writers wait their turn."""
    with _reported(path, "change"), _locked(path) as file:
        text = change(_text(file, path))
        _require_small(text.encode(), path)
        write_file(path, text, locked=True)


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    """The open file, held alone. The system lets go of the lock if the process dies."""
    try:
        import fcntl
    except ImportError:
        raise InputError(f"this system has no POSIX file locks, so edit {named(path)} by hand.") from None
    while True:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # While we waited, the writer before us may have put a new file in this one's place.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield file
                return


@contextmanager
def _reported(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb} {named(path)}: {error.strerror}.") from None


def _text(file: BinaryIO, path: Path) -> str:
    content = file.read(MAX_BYTES + 1)
    _require_small(content, path)
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise InputError(f"{named(path)} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None


def _require_small(content: bytes, path: Path) -> None:
    if len(content) > MAX_BYTES:
        raise InputError(f"{named(path)} is too large: an experiment file holds at most {MAX_BYTES:,} bytes.")
