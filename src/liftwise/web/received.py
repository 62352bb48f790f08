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

from liftwise.api.analysis import Analyses
from liftwise.api.analyze import Progress, run
from liftwise.data.metrics import Metric
from liftwise.data.sources import File, Source
from liftwise.data.study import Rows, Study
from liftwise.errors import InputError
from liftwise.web import limits
from liftwise.web.wording import without_folders

ROW_COLUMNS = ("arm", "unit", "count", "test", "time")


@dataclass(frozen=True)
class Received:
    files: Sequence[File]
    names: Sequence[str]  # as the sender gave them: labels, and never paths

    @property
    def source(self) -> Source:
        """Several files are stacked, and the column `arm` then holds the name of each row's file."""
        if len(self.files) == 1:
            return self.files[0]
        by_name: dict[str, list[File]] = {}
        for name, file in zip(self.names, self.files, strict=True):
            by_name.setdefault(name.rpartition(".")[0] or name, []).append(file)
        return by_name

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Messages speak of the files by the names that their sender knows."""
        try:
            yield
        except InputError as error:
            message = str(error)
            for name, file in zip(self.names, self.files, strict=True):
                path = Path(file.path)
                message = message.replace(str(path), name).replace(path.name, name)
            # What is left under the temporary folder is the engine's own copies.
            raise InputError(without_folders(message, gettempdir())) from None

    def analyze(
        self, request: Request, metrics: Sequence[Metric], by: Sequence[str], **options: Any
    ) -> Analyses:
        rows = Rows(self.source, **{name: options.pop(name) for name in ROW_COLUMNS if name in options})
        memory_limit = os.environ.get("LIFTWISE_MEMORY_LIMIT", limits.ANALYSIS_MEMORY)
        study = Study(rows, metrics, by=by, memory_limit=memory_limit, confined=True)
        with self.naming():
            return run(study, progress=while_wanted(request), **options)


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
