"""What CSV and JSON files share as text: their encoding, and a last line that may be broken."""

import codecs
import re
import shutil
from pathlib import Path
from typing import TextIO

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.sources.descriptions import File
from liftwise.sources.parts import Workspace

CUT_SHORT, TOO_LONG = "cut short", "too long"


def _cut_character(error: UnicodeError) -> tuple[str, int]:
    """Half a character at the end of a file becomes a NUL, which a crashed writer leaves there too."""
    if isinstance(error, UnicodeDecodeError) and error.reason in ("unexpected end of data", "truncated data"):
        return "\0", error.end
    raise error


codecs.register_error("liftwise.cut", _cut_character)


def open_text(path: Path, file: File) -> TextIO:
    encoding = "utf-8-sig" if file.encoding == "utf-8" else file.encoding
    return path.open(encoding=encoding, errors="liftwise.cut", newline="")


def text_copy(path: Path, file: File, workspace: Workspace, skip: int = 0) -> Path:
    """The file in UTF-8, without its first `skip` lines."""
    copy = workspace.new_file()
    with open_text(path, file) as text, copy.open("w", encoding="utf-8", newline="") as out:
        for _ in range(skip):
            text.readline()
        shutil.copyfileobj(text, out)
    return copy


def undecodable(name: str, file: File, sign: str = "") -> InputError:
    cause = f"{name} is not {file.encoding} text{sign}. Save it as UTF-8, or name its encoding: for Excel's, "
    cure = Option("encoding", "cp1252"), " or, if it is Unicode text, ", Option("encoding", "utf-16"), "."
    return InputError(cause, *cure, field="encoding")


def last_line(path: Path, padding: str = "") -> tuple[int, str, bool]:
    """Where the last line that holds anything starts, up to 20 MB of it, and whether a line end follows."""
    size, block = path.stat().st_size, 1 << 16
    with path.open("rb") as stream:
        stream.seek(max(size - block, 0))
        tail = stream.read()
        start = end = size - len(tail) + len(tail.rstrip(padding.encode() + b" \r\n"))
        while start:
            stream.seek(max(start - block, 0))
            before = stream.read(min(start, block))
            after_break = max(before.rfind(b"\n"), before.rfind(b"\r")) + 1
            start -= len(before) - after_break
            if after_break:
                break
        stream.seek(start)
        text = stream.read(min(end - start, 20_000_000)).decode(errors="replace")
    return start, re.sub("\ufffd$", "\0", text), tail.endswith((b"\n", b"\r"))
