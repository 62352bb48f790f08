"""A table saved with the faults of real exports. Each writer gives the path, folder or glob to analyse."""

import gzip
from itertools import groupby

import pandas as pd
import xlsxwriter
import xlwt


def csv(table, path, rng, *, wrapped=False, cut_short=False, too_long=False, zipped_too=False, later=0):
    """The last `later` rows go in a second file, where that leaves some for the first."""
    path.mkdir()
    if 0 < later < len(table):
        table[-later:].to_csv(path / "second.csv", index=False)
        table = table[:-later]
    if wrapped:  # as Excel saves a header cell of two lines
        table = table.assign(**{"Notes\n(optional)": ""})[["Notes\n(optional)", *table]]
    text = table.to_csv(index=False, lineterminator="\r\n" if wrapped else "\n")
    last = text.splitlines()[-1]
    if cut_short:
        text = text.rstrip()[: -rng.integers(1, len(last))]
    if too_long:  # a writer began again in mid-line
        text = text.rstrip() + last
    (path / "rows.csv").write_bytes(text.encode())
    if zipped_too:
        (path / "rows.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    return path


def xlsx(table, path, rng, *, merged=None, uncalculated=None):
    """Equal labels in the column `merged` share a cell. The column `uncalculated` holds formulas."""
    table = table.sort_values(merged, kind="stable") if merged else table
    with xlsxwriter.Workbook(path, {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        for at, (name, values) in enumerate(_cells(table)):
            sheet.write(0, at, name)
            if name == uncalculated:
                values = [value and f"={value}*1" for value in values]
            row = 1
            for value, run in groupby(values) if name == merged else ((each, [each]) for each in values):
                if (height := len(list(run))) > 1:
                    sheet.merge_range(row, at, row + height - 1, at, value)
                else:
                    sheet.write(row, at, value)
                row += height
    return path


def xls(table, path, rng, *, errors):
    """Half of the values in the column `errors`, other than 0, are #DIV/0!."""
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for at, (name, values) in enumerate(_cells(table)):
        for row, value in enumerate([name, *values]):
            if row and value and name == errors and rng.random() < 0.5:
                sheet.row(row).set_cell_error(at, "#DIV/0!")
            elif value is not None:
                sheet.write(row, at, str(value) if isinstance(value, pd.Timestamp) else value)
    book.save(path)
    return path


def delta(table, path, rng):
    """Overwritten once. The first version's file stays until the table is vacuumed."""
    (path / "_delta_log").mkdir(parents=True)
    table.sample(frac=0.7, random_state=rng).to_parquet(path / "part-0.parquet", index=False)
    table.to_parquet(path / "part-1.parquet", index=False)
    (path / "_delta_log" / f"{1:020}.json").write_text(
        '{"remove":{"path":"part-0.parquet"}}\n{"add":{"path":"part-1.parquet"}}\n'
    )
    return path / "*.parquet"


def _cells(table):
    """A sheet has no 32-bit floats and no zones, so it gets what those look like."""
    for name, column in table.items():
        shown = (
            column.astype(str) if column.dtype == "float32" or getattr(column.dtype, "tz", None) else column
        )
        yield name, shown.astype(object).where(column.notna(), None).tolist()
