"""Files as people save them give the clean file's values, or a message that says what to change."""

import bz2
import gzip
import io
import json
import lzma
import sys
import zipfile
from datetime import datetime

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.reading import read

import liftwise as lw
from liftwise.sources.files import paths as files
from liftwise.sources.files import sheet_survey

CLEAN = "id,arm,spend\n1,a,0\n2,b,12.5\n3,b,\n"
EXPECTED = [["1", "2", "3"], ["a", "b", "b"], [0, 12.5, None]]
ROWS = [["id", "arm", "spend"], [1, "a", 0], [2, "b", 12.5], [3, "b", None]]
RECORDS = [{"id": 1, "arm": "a", "spend": 0}, {"arm": "b", "id": 2, "spend": 12.5}, {"id": 3, "arm": "b"}]


def three(source):
    return read(source, id="id", label="arm", number="spend")


@pytest.fixture
def save(tmp_path):
    def write(content, name="users.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def book(tmp_path):
    def write(**sheets):
        made = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = made.create_sheet(title)
            for row in rows:
                sheet.append(row)
        made.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


SAVED = {
    "clean": CLEAN,
    "semicolons": "id;arm;spend\n1;a;0\n2;b;12,5\n3;b;\n",
    "separator line": "sep=;\nid;arm;spend\n1;a;0\n2;b;12,5\n3;b;\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and quotes": '\ufeff"id","arm","spend"\n"1","a","0"\n"2","b","12.5"\n"3","b",""',
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "line feed in a header cell": 'id,arm,spend,"a\nnote"\r\n1,a,0,\r\n2,b,12.5,\r\n3,b,,\r\n',
    "crlf in a header cell": '"id\r\n",arm,spend\n1,a,0\n2,b,12.5\n3,b,\n',
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "rows of separators": CLEAN.replace("\n", "\n,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n"),
    "title": 'Checkout test, March, all users, final\n"two\nlines"\n\n' + CLEAN,
    "padded title": "Checkout test,,\n,,\n" + CLEAN,
    "closing note": CLEAN + "\nExported on Monday\n",
    "row count": CLEAN + "(3 rows)\n",
    "padded note": CLEAN + ",,\nExported on Monday,,\n",
    "comments": "# export\n" + CLEAN + "# end\n",
    "other case": CLEAN.replace("id,arm,spend", "ID, Arm ,SPEND"),
    "spaces and quotes": 'id, arm, spend\n1, "a", 0\n2, "b", 12.5\n3, "b", \n',
    "short row": CLEAN.replace("3,b,", "3,b"),
    "trailing separators": "id,arm,spend\n1,a,0,\n2,b,12.5,\n3,b,,\n",
    "index column": ",id,arm,spend\n0,1,a,0\n1,2,b,12.5\n2,3,b,\n",
    "header repeated": CLEAN.replace("2,b", "id,arm,spend\n2,b"),
    "line break in a cell": 'id,note,arm,spend\n1,"x\n""y"", z",a,0\n2,5" wide,b,12.5\n3,,b,\n',
    "float ids": "id,arm,spend\n1.0,a,0.0\n2.0,b,12.5\n3.0,b,NaN\n",
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json lines, marked": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=1),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_read_like_the_clean_file(save, form):
    assert three(save(SAVED[form])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "users.csv is empty"),
        ("\n\n", "no header or rows"),
        (CLEAN + "4,b,12,5\n", "users.csv, row 5 has 4 cells but the header has 3"),
        (CLEAN + '4,"b,1\n5,b,2\n', "row 5: a quoted cell is not closed"),
        ("Title\n\n" + CLEAN + "\n4,b,lots\n", "row 8: column 'spend' has 'lots'"),
        (
            CLEAN + "1.23457E+18,b,1\n",
            "row 5: column 'id' has '1.23457E.18', which is an id that has been rounded",
        ),
        (CLEAN.replace("spend", "spent"), "no column 'spend'. Did you mean 'spent'"),
        ("id,arm,spend,spend\n1,a,2,3\n", "2 columns named 'spend'"),
        (CLEAN.replace("b", "é").encode("cp1252"), "not utf-8 text.*encoding"),
        (CLEAN.encode() + b"4,a,1\n" * 200_000 + b"5,\xe9,1\n", "not utf-8 text"),
        (CLEAN.encode("utf-16"), "not utf-8 text.*utf-16"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        ('{"id": 1, "ar\n{"id": 2, "arm": "a", "spend": 1}\n', "users.csv cannot be read as JSON"),
        ('[{"id": 1, "arm": "a", "spend": 1},\n', "cut short, as its array is never closed"),
        ("c," * 6000 + "\n", "the limit is 5,000"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_bad_files_get_a_message(save, content, message):
    with pytest.raises(lw.InputError, match=message):
        three(save(content))


def test_a_row_of_totals_is_named_and_can_be_filtered_out(save):
    path = save("day;won\n13.08.2019;1\n14.08.2019;1\nTotal;2\n")
    with pytest.raises(lw.InputError, match="row 4: column 'won' has '2', in a row of totals"):
        read(path, flag="won")
    assert read(path, day="day", flag="won", where="day <> 'Total'") == [[18121, 18122], [1, 1]]


@pytest.mark.parametrize("firsts", [["a", "b"], ["7", "#8"], ["Old page", "New page"], ["2026-03-01 09:30"]])
def test_a_last_row_with_empty_cells_is_not_a_note(save, firsts):
    text = f"Title\nkey,spend\n{firsts[0]},1\n{firsts[-1]},\n{firsts[-1]}\n"
    assert read(save(text), label="key") == [firsts[0], firsts[-1], firsts[-1]]


def test_sparks_timestamps_in_parquet_are_instants(tmp_path):
    pq.write_table(pa.table({"at": [datetime(1970, 1, 2)]}), tmp_path / "a.parquet", flavor="spark")
    assert read(tmp_path / "a.parquet", timestamp="at", zone="Asia/Tokyo") == [86_400_000_000]


def test_options_say_what_the_file_cannot(save):
    text = "id:arm:spend\n0:old:0\n" + CLEAN.replace(",", ":")
    assert (
        three(lw.File(save(text.encode("utf-16")), encoding="UTF16", separator=":", header_row=3)) == EXPECTED
    )


@pytest.mark.parametrize(
    "options",
    [
        {"header_row": 10**20},
        {"header_row": 1.5},
        {"day_first": "no"},
        {"decimal": ";"},
        {"encoding": "hex"},
        {"separator": "::"},
        {"format": "x"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(lw.InputError, match=next(iter(options))):
        lw.File("users.csv", **options)


def test_no_type_is_guessed_from_a_sample(save):
    assert sum(read(save("x\n" + "0\n" * 50_000 + "12.5\n"), number="x")) == 12.5
    late = save('{"x": 0}\n' * 50_000 + '{"x": 12.5, "late": 1}\n')
    assert [values[-1] for values in read(late, number="x", flag="late")] == [12.5, 1]


@pytest.mark.parametrize(
    "name", ["<script>", '"; drop table t; --', "=1+1", "[bold]", "$x$", "a.b", "it's", "*", "\\"]
)
def test_names_are_never_sql(save, name):
    cell = '"' + name.replace('"', '""') + '"'
    assert read(save(f"id,{cell}\n1,{cell}\n", f"{name}.csv"), label=name, id="file") == [[name], [name]]


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet"])
def test_names_of_stacked_files_stay_text(tmp_path, writer):
    names = ["it's", "a', 'b", "$x {y} %s", "two\nlines"]
    for number, name in enumerate(names):
        getattr(pd.DataFrame({"x": [number]}), writer)(tmp_path / f"{name}.data", index=False)
    assert sorted(zip(*read(tmp_path, number="x", label="file"), strict=True)) == list(enumerate(names))


def test_an_existing_file_is_not_a_glob(save):
    save("x\n1\n", "a1.csv")
    assert read(save("x\n2\n", "a[1].csv"), number="x") == [2]
    assert read(save("x\n3\n", "a*.csv"), number="x") == [3]


def test_globs_match_columns_by_name(save, tmp_path):
    save("id,arm,spend\n1,a,0\n", "day1.csv")
    save("Spend;extra;ID;arm\n12.5;x;2;b\n", "day2.csv")
    save(gzip.compress(b'{"id": 3, "arm": "b"}'), "day3.jsonl.gz")
    save("", "_SUCCESS")
    assert three(tmp_path / "day*") == three(tmp_path) == EXPECTED
    assert read(tmp_path, label="file") == ["day1", "day2", "day3"]
    with pytest.raises(lw.InputError, match=r"day1\.csv has no column 'extra'"):
        read(tmp_path, label="extra")
    with pytest.raises(lw.InputError, match="there is no file named"):
        three(tmp_path / "week*")


@pytest.mark.parametrize(
    ("sign", "kind"),
    [("_delta_log/0.json", "Delta"), ("metadata/00001-9f.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")],
)
@pytest.mark.parametrize(
    "given", ["", "t", "t/data", "t/**/*.parquet", "*/*/*.parquet", "t/data/a.parquet", "link"]
)
def test_no_way_into_a_table_with_a_log_is_read(save, tmp_path, sign, kind, given):
    pq.write_table(pa.table({"x": [1]}), save("", "t/data/a.parquet"))
    (tmp_path / "link").symlink_to(tmp_path / "t/data/a.parquet")
    save("{}", f"t/{sign}")
    with pytest.raises(lw.InputError, match=f"{kind} table, whose files also hold deleted rows"):
        read(tmp_path / given, number="x")


def test_a_glob_passes_over_unfinished_work(save, tmp_path):
    save("x\n1\n", "_out/day=1/a.csv"), save("x\n2\n", "_out/_temporary/0/a.csv")
    assert read(tmp_path / "_out/**/*.csv", number="x") == [1]


def test_stacked_times_keep_their_zones(tmp_path):
    for name, zone in {"a": None, "b": "UTC"}.items():
        times = pa.array([86_400 + len(zone or "")], pa.timestamp("s", zone))
        pq.write_table(pa.table({"at": times}), tmp_path / f"{name}.parquet")
    assert read(tmp_path, timestamp="at", zone="Asia/Tokyo") == [15 * 3600e6, 86_403e6]


def test_parquets_variant(tmp_path):
    rows = "SELECT {'cart': {'total': 2.5}}::VARIANT v, 'b'::VARIANT arm UNION ALL SELECT NULL, NULL"
    duckdb.connect().execute(f"COPY ({rows}) TO '{tmp_path}/a.parquet'")
    assert read(tmp_path, number="v.cart.total", label="arm") == [[2.5, None], ["b", None]]


def test_a_file_named_twice_is_refused(save, tmp_path):
    with pytest.raises(lw.InputError, match="more than once"):
        three([save(CLEAN), tmp_path / "*.csv"])


def test_one_file_an_arm(save, tmp_path):
    old, new = save("x\n1\n", "variant=old/part.csv"), save("x\n2\n", "variant=new%20one/part.csv")
    assert read({"control": old, "b": new}, label="arm", number="x") == [["control", "b"], [1, 2]]
    assert read({"a": old, "a again": old}, label="arm") == ["a", "a again"]
    assert read(tmp_path, label="variant", number="x") == [["new one", "old"], [2, 1]]


def test_a_path_with_brackets_and_a_step_back_still_names_its_file(save, tmp_path):
    save("x\n1\n", "[x]/a.csv"), save("x\n2\n", "[x]/b.csv")
    assert read(tmp_path / "[x]/../[x]", label="file") == ["a", "b"]


def test_a_data_set_of_many_files(tmp_path):
    for day in range(40):
        (tmp_path / f"day={day}").mkdir()
        columns = {"x": [day + 0.5], "won": [day // 17]} if day % 2 else {"won": [0], "x": [day]}
        pq.write_table(pa.table(columns), tmp_path / f"day={day}" / f"part[{day}].parquet")
    found = zip(*read(tmp_path, id="day", label="file", number="x"), strict=True)
    assert set(found) == {(str(day), f"part[{day}]", day + day % 2 / 2) for day in range(40)}
    with pytest.raises(lw.InputError, match=r"part\[35\].parquet, row 1: column 'won' has '2'"):
        read(tmp_path, flag="won")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(lw.InputError, match="Delta table"):
        read(tmp_path, number="x")


def test_standard_input_and_zip(monkeypatch, tmp_path):
    with zipfile.ZipFile(tmp_path / "users.zip", "w") as archive:
        archive.writestr("users.csv", CLEAN)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "users.zip").read_bytes())))
    assert three("-") == EXPECTED


def test_nested_fields(save, tmp_path):
    records = [{"cart": {"total": 2.5, "by": {"it's": "x"}}}, {"cart": None}]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", save("\n".join(map(json.dumps, records)))):
        assert read(source, number="cart.total", label="cart.by.it's") == [[2.5, None], ["x", None]]
        with pytest.raises(lw.InputError, match=r"no column 'cart\.totl'"):
            read(source, number="cart.totl")


def test_parquet_columns_that_differ_in_case(tmp_path):
    pq.write_table(pa.table({"Spend": [1], "spend": [2]}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", number="spend", id="Spend") == [[2], [1]]


class TestWorkbooks:
    def test_the_sheet_with_the_columns_is_found_under_its_title(self, book):
        path = book(Notes=[["Read me"]], Data=[[], [None, "Title"], [], *([None, *row] for row in ROWS)])
        assert three(path) == EXPECTED

    def test_cells_keep_their_meaning(self, book):
        path = book(Data=[["at", "won", "x", "arm"], [datetime(1970, 1, 2, 0, 0, 1), True, 1.234, 1]])
        found = read(lw.File(path, decimal=","), timestamp="at", flag="won", number="x", label="arm")
        assert found == [[86_401_000_000], [1], [1.234], ["1"]]

    def test_a_number_cell_is_never_taken_for_thousands(self, book):
        with pytest.raises(lw.InputError, match="one decimal mark"):
            read(book(Data=[["x"], [1.234], ["12,5"]]), number="x")

    def test_several_sheets_are_stacked_only_on_request(self, book):
        path = book(control=[["x"], [1]], b=[["x"], [2]], Notes=[["Read me"]])
        assert read(path, label="sheet", number="x") == [["control", "b"], [1, 2]]
        assert read(lw.File(path, sheet="*"), number="x") == [1, 2]
        assert read(lw.File(path, sheet="B"), number="x") == [2]
        with pytest.raises(lw.InputError, match="several sheets: 'control', 'b'"):
            read(path, number="x")
        with pytest.raises(lw.InputError, match="no sheet 'c'"):
            read(lw.File(path, sheet="c"), number="x")

    @pytest.mark.parametrize("value", ["lots", "#DIV/0!", "=A1"])
    def test_a_bad_cell_is_placed_by_the_sheets_row_number(self, book, value):
        with pytest.raises(lw.InputError, match=f"sheet 'Data', row 7: column 'spend' has '{value}'"):
            three(book(Data=[[], [], *([None, *row] for row in [*ROWS, [4, "b", value]])]))

    def test_ids_that_excel_rounded_are_refused(self, book):
        with pytest.raises(lw.InputError, match="rounded"):
            read(book(Data=[["id"], [1234567890123456789]]), id="id")

    def test_limits(self, book, monkeypatch):
        path = book(Data=ROWS)
        far = openpyxl.load_workbook(path)
        far["Data"]["XFD1048576"] = 1
        far.save(path)
        with pytest.raises(lw.InputError, match="spans more than"):
            three(path)
        monkeypatch.setattr(sheet_survey, "MAX_UNPACKED", 1000)
        with pytest.raises(lw.InputError, match="unpacks to more than"):
            three(path)


def test_too_many_files_are_refused(save, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 1)
    save(CLEAN, "a.csv"), save(CLEAN, "b.csv")
    with pytest.raises(lw.InputError, match="more than 1 files"):
        three(tmp_path)
