"""DuckDB, in this process: the engine for files and data frames, and for a database of the user's."""

import os
from collections.abc import Sequence, Sized
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Columns, Engine
from liftwise.sources.backends.profile import Profile
from liftwise.sources.descriptions import File
from liftwise.sources.failures import UntidyFileError
from liftwise.sources.files.frames import scannable
from liftwise.sources.files.paths import open_files
from liftwise.sources.parts import Column, Part, Workspace
from liftwise.sources.twins import refuse_twins

_SMALL = 16 * 1024**2  # bytes of input, or about 250,000 rows of a frame

_NO_EXTENSIONS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}

_PROFILE = Profile(
    name="duckdb",
    title="DuckDB",
    keeps_steps=True,
    templates={
        "wall_micros": "EPOCH_US(CAST($x AS TIMESTAMP))",
        "utc_micros": "EPOCH_US(CAST($x AS TIMESTAMPTZ))",
        "iso_wall": "EPOCH_US(TRY_CAST($x AS TIMESTAMP))",
        "iso_utc": "EPOCH_US(TRY_CAST($x AS TIMESTAMPTZ))",
        "from_wall": "EPOCH_US(MAKE_TIMESTAMP($x) AT TIME ZONE $y)",
        "to_wall": "EPOCH_US(MAKE_TIMESTAMPTZ($x) AT TIME ZONE $y)",
        "text_number": "TRY_CAST($x AS DOUBLE)",
        "text_flag": "CAST(TRY_CAST($x AS BOOLEAN) AS INT)",
        "try_strptime": "TRY_STRPTIME($x, $y)",
        "last_character": "($x)[-1]",
        "uuid_key": "$x",
    },
)


class DuckDB(Engine):
    """The user's connection or file. Bad cells are counted, as a failure would end their transaction."""

    profile = replace(
        _PROFILE,
        templates={**_PROFILE.templates, "as_stored": '(CAST($x AS TEXT) COLLATE "binary")'},
        conversions={"variant": ("CAST(x AS JSON) ->> '$'", "text")},
    )

    def _connect(self, address: Address) -> Any:
        config = _NO_EXTENSIONS | {"autoload_known_extensions": True}  # a view may need one that is installed
        return duckdb.connect(address.file(), read_only=True, config=config)

    def _begin(self) -> None:
        before, after = (self._db.execute("SELECT TXID_CURRENT()").fetchall() for _ in range(2))
        if before != after:  # so the user has no transaction open
            self._db.execute("BEGIN TRANSACTION READ ONLY")
            self._undo.append(self._db.rollback)

    def _execute(self, query: str) -> Columns:
        # On the connection itself: a cursor would not see its temporary tables.
        return {name: _unmasked(values) for name, values in self._db.execute(query).fetchnumpy().items()}

    def _describe(self, query: str) -> list[Column]:
        found = self._execute(f"DESCRIBE {query}")
        return list(map(Column, found["column_name"], found["column_name"], found["column_type"]))

    def _cancel(self) -> None:
        self._db.interrupt()


class Embedded(DuckDB):
    """A connection of our own, to no database."""

    # The planner would work out, and fail on, a cast of constants.
    profile = replace(
        _PROFILE, templates={**_PROFILE.templates, "refuse": "CAST(CONCAT($x, SUBSTRING($y, 1, 0)) AS INT)"}
    )
    keeps_order = True

    def _begin(self) -> None:
        (progress, _, memory_limit, only), cleanup = self._settings, self._cleanup
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="liftwise-")))
        self._workspace = Workspace(folder, only is not None, lambda: progress(None) if progress else None)
        self._frames = 0
        config: dict[str, Any] = _NO_EXTENSIONS | {
            "python_enable_replacements": False,
            "temp_directory": str(folder / "spill"),
        }
        self._db = cleanup.enter_context(duckdb.connect(config=config))
        self._db.execute("SET enable_progress_bar_print = false; SET TimeZone = 'UTC'")
        self._set("enable_progress_bar", progress is not None)  # which measures progress, unprinted
        self._set("pandas_analyze_sample", 0)  # a column of objects is text, not the type of a sample
        if limit := memory_limit or os.environ.get("LIFTWISE_MEMORY_LIMIT"):
            try:
                self._set("memory_limit", limit)
            except duckdb.Error:
                raise InputError(f'the memory limit is a size such as "2GB", not {limit!r}.') from None
        if only is not None:
            self._set(
                "allowed_paths", [str(Path(leaf.path).absolute()) for leaf in only if isinstance(leaf, File)]
            )
            self._set("allowed_directories", [str(folder)])
            self._db.execute("SET enable_external_access = false")  # which cannot be undone

    def _set(self, setting: str, value: object) -> None:
        # As a literal: binding a parameter makes DuckDB import pandas.
        self._db.execute(f"SET {setting} = {exp.convert(value).sql('duckdb')}")

    def _parts(self, leaf: Any, needs: Sequence[str]) -> list[Part]:
        parts = (
            open_files(leaf, needs, self._workspace, self) if isinstance(leaf, File) else [self._frame(leaf)]
        )
        # Threads add floats in no fixed order. Where they gain little, one thread repeats to the last bit.
        small = sum(self._workspace.sizes) < _SMALL
        self._db.execute("SET threads = 1" if small else "RESET threads")
        return parts

    def _check(self, parts: Sequence[Part], needs: Sequence[str]) -> None:
        refuse_twins(parts, needs, sum(self._workspace.sizes), self.run)

    def _frame(self, frame: Any) -> Part:
        self._frames += 1
        view = f"frame_{self._frames}"
        try:
            frame, names = scannable(frame)
            self._db.register(view, frame)
        except ModuleNotFoundError:
            raise InputError("reading this frame needs pyarrow: pip install pyarrow") from None
        except duckdb.Error as error:
            raise self._failure(error) from None
        self._workspace.sizes.append(64 * len(frame) if isinstance(frame, Sized) else _SMALL)
        stored = self.describe(exp.select("*").from_(view))
        columns = [replace(column, name=name) for column, name in zip(stored, names, strict=True)]
        sketch = "frame", self._workspace.sizes[-1]
        return Part(name="the data frame", relation=exp.table_(view), columns=columns, sketch=sketch)

    def _failure(self, error: Exception) -> Exception:
        if isinstance(error, duckdb.OutOfMemoryException):
            cause = "the query ran out of memory, or of disk for its temporary files. Raise "
            return InputError(cause, Option("memory_limit"), ".")
        failure = super()._failure(error)
        return UntidyFileError(str(failure), str(error)) if "CSV" in str(failure) else failure

    def _share_done(self) -> float | None:
        percent = self._db.query_progress() if self._db else -1
        return min(percent / 100, 1.0) if percent >= 0 else None


engine = DuckDB


def _unmasked(values: Any) -> NDArray[Any]:
    if not hasattr(values, "mask"):
        return np.asarray(values)
    numeric = values.dtype.kind in "biuf"
    plain: NDArray[Any] = values.data.astype(float if numeric else object)
    plain[values.mask] = np.nan if numeric else None
    return plain
