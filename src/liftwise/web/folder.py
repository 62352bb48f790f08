"""A folder of experiment files: each one's verdict, and its report. Nothing is written, or remembered."""

import glob
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from liftwise.api.experiment import Experiment
from liftwise.core.errors import InputError, LiftwiseError
from liftwise.reporting import html, outline, tables
from liftwise.reporting.blocks import Banner, Record, Table, visible
from liftwise.scan.study import Study
from liftwise.sources import Progress
from liftwise.sources.descriptions import File, leaves
from liftwise.web.pages import BAD_INPUT, download, page, pieces
from liftwise.web.received import while_wanted
from liftwise.web.wording import without_folders

router = APIRouter()


@dataclass(frozen=True)
class _Entry:
    key: str
    name: str
    verdict: Banner
    figures: Table | None = None


@router.get("/experiments")
def experiment_list(request: Request) -> Response:
    files = _files(request)
    # Streamed, so that each verdict shows as soon as it is known.
    entries = (_entry(key, path) for key, path in files.items())
    return StreamingResponse(
        pieces(request, "experiments", count=len(files), entries=entries), media_type="text/html"
    )


@router.get("/experiments/{key}")
def experiment_report(request: Request, key: str, version: str = "") -> Response:
    path = _files(request).get(key)  # looked up among the files, and never joined to a path
    if path is None:
        raise HTTPException(404, f'there is no experiment "{key[:60]}" in the folder.')
    if version and not (version.isdecimal() and len(version) < 10):
        raise HTTPException(BAD_INPUT, "give the version as a number, such as 2.")
    try:
        experiment, records = _analyze(path, int(version) if version else None, while_wanted(request))
    except LiftwiseError as error:
        raise HTTPException(BAD_INPUT, str(error)) from None
    if "download" in request.query_params:
        return download(html.to_html(records))
    return page(
        request,
        "experiment",
        name=experiment.name,
        versions=records[0].get("versions", []),
        version=version,
        report=html.body(records),
    )


def _files(request: Request) -> dict[str, Path]:
    folder: Path | None = request.app.state.folder
    if folder is None:
        raise HTTPException(
            404, "to list experiments, start the server with their folder: liftwise serve FOLDER."
        )
    paths = (path for path in sorted(folder.glob("[!.]*.toml")) if path.name != "pyproject.toml")
    return {visible(path.stem): path for path in paths if path.is_file()}


def _entry(key: str, path: Path) -> _Entry:
    try:
        experiment, records = _analyze(path, None, None)
        return _Entry(key, experiment.name, outline.verdict(records[0]), tables.overview(records))
    except LiftwiseError as error:
        why = str(error)
    except Exception:  # whatever happens to one file, the others are still listed
        logging.getLogger("uvicorn.error").exception("%s could not be analysed", path)
        why = "Something unexpected went wrong. The server's log says what."
    return _Entry(key, key, Banner("Cannot be analysed", [why], "bad"))


def _analyze(
    path: Path, version: int | None, progress: Progress | None
) -> tuple[Experiment, Sequence[Record]]:
    """With no folder of this machine in any message."""
    folders = [path.parent, path.resolve().parent, Path.home(), Path(gettempdir())]

    def private(message: str) -> str:
        return without_folders(message, *folders, *(glob.escape(str(folder)) for folder in folders))

    try:
        experiment = Experiment.load(path)
        folders += (named.parent for named in _paths(experiment.definition.study))
        records = experiment.analyze(version, progress=progress).records(charts=True)
    except LiftwiseError as error:
        raise InputError(private(str(error))) from None
    for record in records:
        record["verdict"]["reason"] = private(record["verdict"]["reason"])
        for check in record["checks"]:
            check["message"] = private(check["message"])
    return experiment, records


def _paths(study: Study) -> list[Path]:
    """Every file that a study names, wherever it is."""
    named: list[Any] = [metric.prior for metric in study.metrics]
    for table in study.rows, study.events, study.visitors:
        if table:
            named += (Path(leaf.path) for leaf, _ in leaves(table.source) if isinstance(leaf, File))
    return [path for path in named if isinstance(path, Path)]
