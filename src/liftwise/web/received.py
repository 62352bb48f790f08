"""Uploaded files. Each exists for one request, under a name of our own, and is then deleted."""

import hashlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import IO, Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from liftwise.api.analyze import run_on
from liftwise.core.places import naming
from liftwise.metrics.metric import Metric
from liftwise.results.analysis import Analyses
from liftwise.sources import File
from liftwise.sources.preview import Preview, preview
from liftwise.web import limits


@dataclass(frozen=True)
class Received:
    files: Sequence[File]
    names: Sequence[str]  # as the sender gave them: labels, and never paths
    digest: str  # of their content

    def read(self, options: Mapping[str, Any]) -> "Received":
        """The same files, to be read with these options of `File`."""
        return replace(self, files=[replace(file, **options) for file in self.files])

    def preview(self) -> Preview:
        with naming(self._name):
            return preview(self.files, confined=True)

    def analyze(self, metrics: Sequence[Metric], **options: Any) -> Analyses:
        memory_limit = os.environ.get("LIFTWISE_MEMORY_LIMIT", limits.ANALYSIS_MEMORY)
        with naming(self._name):
            return run_on(self.files, metrics, **options, memory_limit=memory_limit, confined=True)

    def _name(self, path: str) -> str:
        stored = [Path(file.path).name for file in self.files]
        return dict(zip(stored, self.names, strict=True)).get(Path(path).name, "the upload")


@asynccontextmanager
async def receive(uploads: Sequence[UploadFile]) -> AsyncIterator[Received]:
    with TemporaryDirectory(prefix="liftwise-upload-") as folder:
        paths = [Path(folder) / f"upload-{number:04}" for number in range(len(uploads))]
        digest = await run_in_threadpool(_copy, [upload.file for upload in uploads], paths)
        names = [PureWindowsPath(upload.filename or "").name[-100:] or "the upload" for upload in uploads]
        yield Received([File(path) for path in paths], names, digest)


def _copy(streams: Sequence[IO[bytes]], paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for stream, path in zip(streams, paths, strict=True):
        with path.open("wb") as copy:
            while block := stream.read(1 << 20):
                copy.write(block)
                digest.update(block)
    return digest.hexdigest()[:16]
