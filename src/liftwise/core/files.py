"""Writing a file in one step: a full disk or a kill leaves the old one whole."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from liftwise.core.errors import InputError


def is_stream(path: Path) -> bool:
    """A device, a pipe, or a name such as /dev/stdout for a file that the caller holds open."""
    if re.match(r"/dev/(std|fd/)|/proc/", str(path.absolute())):
        return True
    return path.exists() and not path.is_file()


def write_file(path: str | os.PathLike[str], text: str, *, locked: bool = False) -> None:
    """Replace the file, keeping its mode and owner. A symlink stays one; a stream is written to.

    A caller that has `locked` the file is its only writer, and so can clear what a killed one left.
    """
    path, content = Path(path), text.encode()
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            target = Path(os.path.realpath(path))
            name = target.name if locked else os.urandom(8).hex()
            _replace(target, target.with_name(f".{name}.draft"), content)
    except OSError as error:
        raise InputError(f'cannot {"change" if locked else "write"} "{path}": {error.strerror}.') from None


def _replace(target: Path, draft: Path, content: bytes) -> None:
    old = None
    with suppress(FileNotFoundError), os.fdopen(os.open(target, os.O_WRONLY), "wb") as file:
        old = os.fstat(file.fileno())  # opened, since a rename alone would replace a read-only file
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if old else 0o666)) as new:
            if old and os.name == "posix":
                for owner in (-1, old.st_uid):  # a member may keep the group; only root the owner too
                    with suppress(PermissionError):
                        os.fchown(new.fileno(), owner, old.st_gid)
                os.fchmod(new.fileno(), old.st_mode)
            new.write(content)
            new.flush()
            os.fsync(new.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
