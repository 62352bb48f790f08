"""From a path, a folder, a glob or standard input to opened files."""

import glob
import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

from liftwise.core.errors import InputError
from liftwise.core.places import named
from liftwise.sources.descriptions import File, Format
from liftwise.sources.failures import QueryError
from liftwise.sources.files.delimited import open_delimited
from liftwise.sources.files.json_records import open_json
from liftwise.sources.files.parquet import open_parquet
from liftwise.sources.files.text import undecodable
from liftwise.sources.parts import Part, Queries, Workspace, shown

MAX_FILES = 10_000
MAX_UNPACKED_UPLOAD = 2 * 1024**3  # bytes

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma"}
_TABLE_SIGNS = {"a Delta": "_delta_log", "an Iceberg": "metadata/[v0-9]*.metadata.json*", "a Hudi": ".hoodie"}
_NOT_TABLES = {"a PDF": rb"%PDF-\d", "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP"}
_ZIP, _OLD_EXCEL, _ZSTANDARD = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x28\xb5\x2f\xfd"


class _Found(NamedTuple):
    name: str  # for messages
    path: Path  # of its content, unpacked
    format: Format
    origin: File  # by its real path
    extras: dict[str, str]


def open_files(file: File, needs: Sequence[str], workspace: Workspace, engine: Queries) -> list[Part]:
    with _explained(shown(named(file.path)), file):
        real = {given: os.path.realpath(given) for given in _expand(os.fspath(file.path), workspace.confined)}
        if not workspace.confined and "-" not in real:
            _refuse_managed_tables([*real, *real.values()])
    found = [_found(given, replace(file, path=path), workspace) for given, path in real.items()]
    columnar = [each for each in found if each.format == "parquet"]
    with _explained(columnar[0].name if len(columnar) == 1 else named(file.path), file, "Parquet"):
        parquet = open_parquet([each.path for each in columnar], engine) if columnar else {}
    parts = []
    for name, path, form, origin, extras in found:
        with _explained(name, file, "JSON"):
            if form == "parquet":
                opened = [replace(parquet[path], name=name)]
            elif form == "json":
                opened = [open_json(path, name, file, needs, workspace, engine)]
            elif form == "xlsx":
                from liftwise.sources.files.workbook import open_workbook

                opened = open_workbook(path, name, file, needs, workspace)
            else:
                opened = [open_delimited(path, name, file, needs, workspace)]
        for part in opened:
            part.extras, part.file = extras | part.extras, origin
        parts += opened
    return parts


def _found(given: str, origin: File, workspace: Workspace) -> _Found:
    name = "standard input" if given == "-" else named(given)
    if workspace.confined:  # an upload's path on the server is nobody's business
        name = Path(name).name
    with _explained(name, origin):
        path = _plain_file(given, workspace)
        workspace.sizes.append(path.stat().st_size)
        if not workspace.sizes[-1]:
            raise InputError(f"{name} is empty.")
        form = origin.format or _format(path, name)
    return _Found(name, path, form, origin, _named_by(name if workspace.confined else given))


@contextmanager
def _explained(name: str, file: File, form: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    except UnicodeError:
        raise undecodable(name, file) from None
    except QueryError as error:
        detail = str(error).rpartition("Error: ")[2]  # the engine's words, less its folders
        detail = re.sub(r"""(?<=["'])/[^"']*""", lambda path: Path(named(path[0])).name, detail)
        raise InputError(f"{name} cannot be read as {form}: {detail}") from None


def _named_by(path: str) -> dict[str, str]:
    """The columns that a path gives: the file's name, and Hive's folders such as variant=b."""
    *folders, name = Path(path).parts
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    columns = {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}
    return columns | {"file": re.sub(r"(\.\w+)?(\.(gz|bz2|xz|zip))?$", "", name, count=1)}


def _expand(pattern: str, confined: bool) -> list[str]:
    if not pattern or "\0" in pattern:  # the empty path is the working folder
        raise InputError(f"there is no file named {pattern!r}.")
    if re.match(r"[a-zA-Z][\w+]+://", pattern):  # not shown: it may hold a password
        raise InputError(
            "a URL is not a file. For PostgreSQL name a table or a query too; download anything else."
        )
    path = Path(pattern).expanduser() if pattern.startswith("~/") else Path(pattern)
    folder = path.is_dir()
    if confined or pattern == "-" or (path.exists() and not folder):
        return [str(path) if pattern.startswith("~/") else pattern]
    fixed = len(list(takewhile(lambda step: not glob.has_magic(step), path.parts)))
    names = []
    for name in glob.iglob(f"{glob.escape(str(path))}/**" if folder else str(path), recursive=True):  # noqa: PTH207
        # Spark leaves _SUCCESS beside its output, and Excel ~$book.xlsx beside an open workbook.
        steps = (match := Path(name)).parts[len(path.parts) if folder else fixed :]
        if match.is_file() and not any(step.startswith(("_", "~$")) for step in steps):
            names.append(name)
        if len(names) > MAX_FILES:
            raise InputError(f"{named(pattern)} matches more than {MAX_FILES:,} files, which is the limit.")
    if not names:
        raise InputError(f"there is no file {'in' if folder else 'named'} {named(pattern)!r}.")
    return sorted(names)


def _refuse_managed_tables(names: Sequence[str]) -> None:
    """Only such a table's log knows which of its files, and which rows in them, still count."""
    folders = [Path(folder).resolve() for folder in set(map(os.path.dirname, names))]
    for folder in {above for each in folders for above in (each, *each.parents)}:
        for kind, sign in _TABLE_SIGNS.items():
            if glob.glob(f"{glob.escape(str(folder))}/{sign}"):  # noqa: PTH207
                raise InputError(
                    f"{named(folder)} is {kind} table, whose files also hold deleted rows. "
                    "Read it with Spark, or with its own library into a frame."
                )


def _plain_file(name: str, workspace: Workspace) -> Path:
    """A regular, uncompressed file with this content: an analysis reads it more than once."""
    path = Path(name).absolute()
    if ".." in path.parts:  # DuckDB may drop it from the path by which a row names its file
        path = path.parent.resolve() / path.name
    if name == "-" and not workspace.confined:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError('"-" reads standard input, but nothing is piped in.')
        path = _copy(sys.stdin.buffer, workspace)
    elif not stat.S_ISREG(path.stat().st_mode) or (glob.has_magic(str(path)) and workspace.confined):
        with path.open("rb") as stream:
            path = _copy(stream, workspace)
    with _unpacking(path) as stream:
        return _copy(stream, workspace) if stream else path


@contextmanager
def _unpacking(path: Path) -> Iterator[IO[bytes] | None]:
    start = _start(path)
    module = next((module for magic, module in _COMPRESSIONS.items() if re.match(magic, start)), None)
    try:
        if module:
            with import_module(module).open(path) as stream:
                yield stream
        elif start.startswith(_ZIP):
            with import_module("zipfile").ZipFile(path) as archive:
                names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
                if len(names) == 1:
                    with archive.open(names[0]) as stream:
                        yield stream
                elif "xl/workbook.xml" in names:
                    yield None
                else:
                    raise OSError(
                        "it is neither an xlsx workbook nor a zip of one file. Unpack it, or save it as xlsx"
                    )
        elif start.startswith(_ZSTANDARD):
            raise OSError("it is compressed with Zstandard. Unpack it, or pipe it in with zstdcat")
        else:
            yield None
    except (InputError, OSError):
        raise
    except Exception as error:  # each of these libraries has errors of its own for a damaged archive
        raise OSError(f"it is damaged or cut short ({error})") from None


def _copy(stream: IO[bytes], workspace: Workspace) -> Path:
    path = workspace.new_file()
    with path.open("wb") as copy:
        while block := stream.read(1 << 20):
            copy.write(block)
            if copy.tell() % (32 << 20) < len(block):
                workspace.tick()
            if workspace.confined and copy.tell() > MAX_UNPACKED_UPLOAD:
                raise OSError(f"it unpacks to more than {MAX_UNPACKED_UPLOAD >> 30} GB, which is the limit")
    return path


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(256)


def _format(path: Path, name: str) -> Format:
    """By content first: standard input has no name, and an export called .xls is often text."""
    start = _start(path)
    if start.startswith((_ZIP, _OLD_EXCEL)):
        return "xlsx"
    for what, magic in _NOT_TABLES.items():
        if re.match(magic, start, re.DOTALL):
            raise InputError(f"{name} is {what}, not a table. Export the rows as CSV, xlsx or Parquet.")
    if start.startswith(b"PAR1"):
        return "parquet"
    named_json = re.search(r"\.(json|jsonl|ndjson)(\.\w+)?$", name.lower())
    return "json" if named_json or re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', start) else "csv"
