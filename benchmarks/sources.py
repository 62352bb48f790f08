"""Each kind of source through `lw.analyze`, beside the quickest plain way to the same sums.

python benchmarks/sources.py [rows]
"""

import sys
import tempfile
from pathlib import Path

import duckdb
import openpyxl
import polars as pl
import pyarrow as pa
from harness import fresh_rng, heading, report, seconds
from python_calamine import CalamineWorkbook

import liftwise as lw

SUMS = "SELECT variant, COUNT(*), SUM(purchased), SUM(revenue), SUM(revenue * revenue) FROM {} GROUP BY 1"


def analyze(source):
    return lw.analyze(source, arm="variant", metrics=[lw.Binary("purchased"), lw.Revenue("revenue")])


def bare(relation, frame=None):
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar_print = false")
        if frame is not None:
            database.register(relation, frame)
        return database.execute(SUMS.format(relation)).fetchall()


def users(size):
    rng = fresh_rng()
    purchased = rng.binomial(1, 0.1, size)
    return pl.DataFrame(
        {
            "user_id": rng.permutation(size),
            "variant": pa.array(["control", "b"]).take(rng.integers(0, 2, size)),
            "purchased": purchased,
            "revenue": (purchased * rng.lognormal(3, 1, size)).round(2),
        }
    )


def beside_duckdb(work, source, relation, frame=None, *, within=None):
    ours, theirs = seconds(lambda: analyze(source)), seconds(lambda: bare(relation, frame))
    report(work, ours, "DuckDB by hand", theirs, within=within)


def text_files(frame, folder):
    path, rows = folder / "users", f"{len(frame):,} rows"
    frame.write_csv(path)
    beside_duckdb(f"CSV, {rows}", path, f"read_csv('{path}')")
    path.write_bytes(b"Checkout test\n\n" + path.read_bytes())
    beside_duckdb("CSV under a title", path, f"read_csv('{path}', skip=2)")
    frame.write_csv(path, separator=";", decimal_comma=True)
    beside_duckdb("CSV with decimal commas", path, f"read_csv('{path}', delim=';', decimal_separator=',')")
    frame.write_ndjson(path)
    beside_duckdb(f"JSON Lines, {rows}", path, f"read_json('{path}')")


def many_files(frame, folder):
    for number, part in enumerate(frame.iter_slices(len(frame) // 500)):
        part.write_parquet(folder / f"part-{number}.parquet")
    beside_duckdb("500 Parquet files", folder / "*.parquet", f"'{folder}/*.parquet'", within=1.5)


def workbook(frame, folder):
    book, path = openpyxl.Workbook(write_only=True), folder / "users.xlsx"
    sheet = book.create_sheet()
    for row in (frame.columns, *frame.iter_rows()):
        sheet.append(row)
    book.save(path)

    def load():
        return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()

    report(
        f"xlsx, {len(frame):,} rows", seconds(lambda: analyze(path)), "calamine, loading only", seconds(load)
    )


def main(size=4_000_000):
    heading("Sources")
    frame = users(size)
    for name, source in {"pandas": frame.to_pandas(), "Polars": frame, "Arrow": frame.to_arrow()}.items():
        beside_duckdb(f"{name} frame, {size:,} rows", source, "users", source, within=1.5)
    with tempfile.TemporaryDirectory() as folder:
        text_files(frame, Path(folder))
        many_files(frame, Path(folder))
        workbook(frame.head(size // 40), Path(folder))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
