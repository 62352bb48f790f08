"""The served folder: a project, listed from its store, or experiment files, each analysed when asked for."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import anyio
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from liftwise.api.projects.project import Project
from liftwise.core.errors import LiftwiseError
from liftwise.sources.descriptions import Database
from liftwise.web import experiments, limits
from liftwise.web.experiments import NOW, Row, key_of
from liftwise.web.pages import BAD_INPUT, site_of

router = APIRouter()

_FILES = ""  # the lane of experiments that need no database
_ROWS_GO_HERE = "<!-- rows -->"


class Lanes(defaultdict[str, anyio.Semaphore]):
    """Each database is asked one thing at a time, so that one that hangs cannot take every worker."""

    def __init__(self) -> None:
        super().__init__(lambda: anyio.Semaphore(1), {_FILES: anyio.Semaphore(limits.MAX_ANALYSES // 2)})


@router.get("/experiments")
async def experiment_list(request: Request) -> Response:
    site, folder = site_of(request), _folder(request)
    if Project.is_at(folder):
        rows, refreshed = await request.app.state.sums.run(experiments.stored_rows, folder)
        return site.page("experiments", rows=rows, awaited=[], is_project=True, refreshed=refreshed)
    files = [*_files(folder).values()]
    top, end = site.render("experiments", rows=[], awaited=files, is_project=False).split(_ROWS_GO_HERE)

    async def pieces() -> AsyncIterator[str]:
        yield top
        async for row in _as_they_finish(request, folder, files):
            yield site.render("row", row=row)
        yield end

    return StreamingResponse(pieces(), media_type="text/html")


@router.get("/experiments/{key:path}")
async def experiment_report(request: Request, key: str, version: str = "") -> Response:
    folder, entry, state = _folder(request), None, request.app.state
    # Looked up among the files, and never joined to a path.
    if Project.is_at(folder):
        entry = await state.sums.run(experiments.stored_entry, folder, key)
        file = entry and entry.file
    else:
        file = _files(folder).get(key)
    if file is None:
        raise HTTPException(404, f'there is no experiment "{key[:60]}" in the folder.')
    if version not in ("", NOW) and not (version.isdecimal() and len(version) < 10):
        raise HTTPException(BAD_INPUT, "give the version as a number, such as 2.")
    job = experiments.page, site_of(request), file, version, "download" in request.query_params, entry
    answer = state.sums.run(*job) if entry and not version else _in_its_lane(request, file, *job)
    page: Response = await answer
    return page


def _folder(request: Request) -> Path:
    if (folder := site_of(request).folder) is None:
        cure = "start the server with their folder: liftwise serve FOLDER."
        raise HTTPException(404, f"to list experiments, {cure}")
    return folder


def _files(folder: Path) -> dict[str, str]:
    """By their keys. A link that leads nowhere is among them, so that it can be told."""
    paths = (path for path in sorted(folder.iterdir()) if path.match("[!.]*.toml") and not path.is_dir())
    return {key_of(path.name): path.name for path in paths if path.name != "pyproject.toml"}


def _lane(folder: Path, file: str) -> str:
    try:
        source = experiments.load(folder, file).definition.study.rows.source
    except LiftwiseError:
        return _FILES
    return repr(vars(source.connection) | {"timeout": None}) if isinstance(source, Database) else _FILES


async def _in_its_lane(request: Request, file: str, *job: Any) -> Any:
    async with request.app.state.lanes[await run_in_threadpool(_lane, _folder(request), file)]:
        return await request.app.state.analyses.run(*job)


async def _as_they_finish(request: Request, folder: Path, files: Sequence[str]) -> AsyncIterator[Row]:
    """A list asks for one row at a time in each lane, so that whoever opens a report meanwhile is next."""
    turns = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def row(file: str) -> Row:
        try:
            async with turns[await run_in_threadpool(_lane, folder, file)]:
                found: Row = await _in_its_lane(request, file, experiments.live_row, folder, file)
                return found
        except Exception:  # such as a worker that ran out of memory
            return experiments.crashed_row(file)

    tasks = [asyncio.create_task(row(file)) for file in files]
    try:
        for finished in asyncio.as_completed(tasks):
            yield await finished
    finally:
        for task in tasks:
            task.cancel()
