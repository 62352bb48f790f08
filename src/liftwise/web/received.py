"""Uploaded files. Each exists for one request, under a name of our own, and is then deleted."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from anyio import from_thread
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request

from liftwise.api.analyze import run
from liftwise.core.errors import InputError
from liftwise.core.messages import edited
from liftwise.metrics.metric import Metric
from liftwise.results.analysis import Analyses
from liftwise.scan.study import Rows, Study
from liftwise.sources import File, Progress
from liftwise.sources.parts import fold
from liftwise.sources.preview import Preview, preview
from liftwise.web import limits
from liftwise.web.wording import without_folders

ROW_COLUMNS = ("arm", "unit", "time", "count", "test")
BY_FILE = "file"  # as the arm column: each file is an arm, under the name that it was sent with


@dataclass(frozen=True)
class Received:
    files: Sequence[File]
    names: Sequence[str]  # as the sender gave them: labels, and never paths

    def preview(self) -> Preview:
        """Less the column that stacking adds, which holds the names that the files are stored under."""
        with self._naming():
            seen = preview(self.files, confined=True)
        stored = {Path(file.path).name for file in self.files}
        return replace(seen, columns=tuple(c for c in seen.columns if stored.isdisjoint(c.examples)))

    @contextmanager
    def _naming(self) -> Iterator[None]:
        """Messages speak of the files by the names that their sender knows."""

        def named(text: str) -> str:
            for name, file in zip(self.names, self.files, strict=True):
                text = text.replace(str(file.path), name).replace(Path(file.path).name, name)
            return without_folders(text, gettempdir())  # what is left there is the engine's own copies

        try:
            yield
        except InputError as error:
            raise InputError(edited(error.message, named), field=error.field) from None

    def analyze(
        self, request: Request, metrics: Sequence[Metric], by: Sequence[str], **options: Any
    ) -> Analyses:
        rows = Rows(self.files, **{name: options.pop(name) for name in ROW_COLUMNS if name in options})
        if rows.arm == BY_FILE and all(fold(column.name) != BY_FILE for column in self.preview().columns):
            rows = replace(rows, source=self._by_name(), arm="arm")
        memory_limit = os.environ.get("LIFTWISE_MEMORY_LIMIT", limits.ANALYSIS_MEMORY)
        study = Study(rows, metrics, by=by, memory_limit=memory_limit, confined=True)
        with self._naming():
            return run(study, progress=while_wanted(request), **options)

    def _by_name(self) -> dict[str, list[File]]:
        by_name: dict[str, list[File]] = {}
        for name, file in zip(self.names, self.files, strict=True):
            by_name.setdefault(name.rpartition(".")[0] or name, []).append(file)
        return by_name


@contextmanager
def receive(uploads: Sequence[UploadFile], **reading: Any) -> Iterator[Received]:
    """`reading` is the options of `File`."""
    template = File("", **reading)
    with TemporaryDirectory(prefix="liftwise-upload-") as folder:
        files, names = [], []
        for number, upload in enumerate(uploads):
            path = Path(folder) / f"upload-{number:04}"
            with path.open("wb") as copy:
                shutil.copyfileobj(upload.file, copy, 1 << 20)
            files.append(replace(template, path=path))
            names.append(PureWindowsPath(upload.filename or "").name[:100] or "the upload")
        yield Received(files, names)


def while_wanted(request: Request) -> Progress:
    """A progress callback that stops the query once nobody is waiting for its answer."""

    def progress(_: float | None) -> None:
        if from_thread.run(request.is_disconnected):
            raise ClientDisconnect

    return progress
