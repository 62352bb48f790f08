"""What messages call a file. A server's users do not know its folders, and should not learn them."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_naming: ContextVar[Callable[[str], str]] = ContextVar("naming", default=str)


def named(path: str | os.PathLike[str]) -> str:
    """A path, for a message: as it was given, unless `naming` is in force."""
    return _naming.get()(os.fspath(path))


def paths_named(complaint: str) -> str:
    """An engine's own words, with each file that they quote by its absolute path as `named` has it."""
    quoted = re.findall(r"""["'](/[^"']*)""", complaint)
    for path in filter(os.path.exists, quoted):
        complaint = complaint.replace(path, named(path))
    return complaint


@contextmanager
def naming(name_of: Callable[[str], str]) -> Iterator[None]:
    """Meanwhile, and in this context alone, messages call each path what `name_of` does."""
    before = _naming.set(name_of)
    try:
        yield
    finally:
        _naming.reset(before)


def from_folder(folder: Path) -> Callable[[str], str]:
    """Names that lead from `folder`, as those in an experiment file do, and do not say where it is."""
    real = folder.resolve()

    def name_of(path: str) -> str:
        for start in (str(real), glob.escape(str(real)), str(folder)):  # in a pattern, a folder is escaped
            if path.startswith(start + os.sep):
                return path[len(start) + 1 :]
        return os.path.relpath(path, real) if Path(path).is_absolute() else path

    return name_of
