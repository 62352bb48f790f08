"""Every row under a file's header is read once, or is counted as left out, or stops the analysis."""

import csv
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.reading import read, read_with_skipped

import liftwise as lw
from liftwise.sources import twins
from liftwise.sources.preview import preview

TWO = b"id,arm,spend\n1,a,0\n2,b,12.5\n"
TWO_RECORDS = b'{"id": 1, "arm": "a"}\n{"id": 2, "arm": "b"}\n'
ENDINGS = {
    "nothing": (TWO, b"", {}),
    "an empty line": (TWO, b"\n", {}),
    "cut in the arm": (TWO, b"3,contr", {"cut short": 1}),
    "cut in the id": (TWO, b"3", {"cut short": 1}),
    "cut in quotes": (TWO, b'3,b,"1,2', {"cut short": 1}),
    "cut in a character": (TWO, "3,b,5 €".encode()[:-1], {"cut short": 1}),
    "zeros after a crash": (TWO, b"3,b,1\0\0\0\0", {"cut short": 1}),
    "cut under a title": (b"Title\n\n" + TWO, b"3,contr", {"cut short": 1}),
    "two rows run together": (TWO, b"3,b4,a,0", {"too long": 1}),
    "a huge cell": (TWO, b"3,b," + b"1" * 2_100_000 + b"\n", {"too long": 1}),
    "blank": (TWO, b",,\n , ,\n", {"blank": 2}),
    "notes": (TWO, b"# end\nExported on Monday", {"note": 2}),
    "the header again": (TWO, b"id,arm,spend\n", {"repeated header": 1}),
    "the header again, marked": (TWO, b"\xef\xbb\xbfid,arm,spend\n", {"repeated header": 1}),
    "json, cut": (TWO_RECORDS, b'{"id": 3, "arm": "b"', {"cut short": 1}),
    "json, cut in a character": (TWO_RECORDS, '{"id": 3, "arm": "é'.encode()[:-1], {"cut short": 1}),
    "json, zeros": (TWO_RECORDS, b"\0\0\0", {"cut short": 1}),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", ENDINGS)
def test_what_is_left_out_is_counted(tmp_path, ending, pack):
    start, end, skipped = ENDINGS[ending]
    (tmp_path / "rows").write_bytes(pack(start + end))
    assert read_with_skipped(tmp_path / "rows", "id", "arm") == ([("1", "a"), ("2", "b")], skipped)


@pytest.mark.slow
@pytest.mark.parametrize(("start", "end"), [(TWO, b"3,b,%s\n"), (TWO_RECORDS, b'{"id": 3, "x": "%s"}\n')])
def test_a_last_line_longer_than_the_engines_buffer_is_counted(tmp_path, start, end):
    (tmp_path / "rows").write_bytes(start + end % (b"1" * 40_000_000))
    assert read_with_skipped(tmp_path / "rows", "id") == ([("1",), ("2",)], {"too long": 1})


def test_a_cut_label_of_several_words_is_no_arm(tmp_path):
    (tmp_path / "rows").write_text("arm,spend\nNew page,1\nNew pa")
    assert read_with_skipped(tmp_path / "rows", "arm") == ([("New page",)], {"cut short": 1})


def test_a_last_record_with_a_spare_comma_is_whole(tmp_path):
    (tmp_path / "rows").write_bytes(TWO_RECORDS + b'{"id": 3,}')
    assert read_with_skipped(tmp_path / "rows", "id") == ([("1",), ("2",), ("3",)], {})


@pytest.mark.parametrize("text", ["1,a,0\n2,b\n", "1,a\n2,b", "1,a,0\n2,b,", "1,a,0\n2,b,5"])
def test_a_whole_last_row_is_read(tmp_path, text):
    (tmp_path / "rows").write_text("id,arm,spend\n" + text)
    assert read_with_skipped(tmp_path / "rows", "id", "arm") == ([("1", "a"), ("2", "b")], {})


def test_a_row_that_is_blank_only_where_it_is_used_is_a_row(tmp_path):
    (tmp_path / "rows").write_text("arm,id\na,1\n,2\n,\n")
    assert read_with_skipped(tmp_path / "rows", "arm") == ([("a",), (None,)], {"blank": 1})


def test_each_files_rows_are_counted(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'id,"the\narm",spend\r\n1,a,0\r\n,,\r\n')
    (tmp_path / "b.csv").write_bytes(b"id,the arm,spend\n2,b,0\n,,\n")
    (tmp_path / "c.csv").write_bytes(b"id,the arm,spend\n3,b,0\n4,b")
    found, skipped = read_with_skipped(tmp_path, "id", "the_arm")
    assert (sorted(found), skipped) == ([("1", "a"), ("2", "b"), ("3", "b")], {"blank": 2, "cut short": 1})


ENDS = st.sampled_from(["\n", "\r\n", "\r"])
PROSE = st.text('x ,"\r\n', max_size=4)


@given(st.lists(st.tuples(PROSE, st.none() | ENDS), min_size=2, max_size=6), ENDS)
def test_line_breaks_anywhere_lose_no_row(tmp_path_factory, lines, usual):
    text = io.StringIO(newline="")
    for at, (prose, end) in enumerate(lines):
        writer = csv.writer(text, lineterminator=end or usual, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([at or "id", prose, at or "spend"])
    path = tmp_path_factory.mktemp("breaks") / "rows.csv"
    path.write_bytes(text.getvalue().encode())
    numbers = [(str(at), str(at)) for at in range(1, len(lines))]
    assert read_with_skipped(path, "id", "spend") == (numbers, {})


FRAME = pd.DataFrame(
    {
        "id": [1, 2, 3],
        "won": [True, False, True],
        "spend": [12.5, None, 3],
        "at": pd.to_datetime(["2026-03-01", "2026-03-02", "2026-03-03"]),
    }
)
COPIES = {
    "rows.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "rows (1).csv": lambda path: FRAME.to_csv(path, index=False),
    "german.csv": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=",", lineterminator="\r\n"),
    "export.parquet": FRAME.to_parquet,
    "export.xlsx": FRAME.to_excel,
    "export.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
}


class TestTwins:
    @pytest.mark.parametrize("small", [0, twins._SMALL])
    @pytest.mark.parametrize("name", COPIES)
    def test_a_copy_stops(self, tmp_path, monkeypatch, name, small):
        monkeypatch.setattr(twins, "_SMALL", small)
        FRAME.to_csv(tmp_path / "rows.csv", index=False)
        FRAME.assign(id=[4, 5, 6]).to_csv(tmp_path / "more.csv", index=False)
        assert len(read(tmp_path, flag="won")) == 6
        COPIES[name](tmp_path / name)
        with pytest.raises(lw.InputError, match="hold the same rows") as caught:
            read(tmp_path, flag="won")
        assert name in str(caught.value)
        assert "more.csv" not in str(caught.value)

    def test_large_parquet_files_are_known_by_their_footers(self, tmp_path, monkeypatch):
        monkeypatch.setattr(twins, "_SMALL", 0)
        FRAME.to_parquet(tmp_path / "a.parquet"), FRAME.to_parquet(tmp_path / "b.parquet")
        with pytest.raises(lw.InputError, match="hold the same rows"):
            read(tmp_path, flag="won")

    def test_frames_and_sheets_in_any_order(self, tmp_path):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
            FRAME.to_excel(book, sheet_name="Data"), FRAME.to_excel(book, sheet_name="Data (2)")
        for source in ([FRAME, FRAME[::-1]], lw.File(tmp_path / "book.xlsx", sheet="*")):
            with pytest.raises(lw.InputError, match="hold the same rows"):
                read(source, flag="won")

    def test_equal_files_may_be_arms(self, tmp_path):
        paths = [tmp_path / f"{arm}.csv" for arm in "ab"]
        for path in paths:
            FRAME.to_csv(path)
            (tmp_path / f"variant={path.stem}").mkdir()
            FRAME.to_csv(tmp_path / f"variant={path.stem}" / "part.csv")
        assert preview(paths).rows == 6
        assert read(paths, label="file") == read(tmp_path / "*/*", label="variant") == list("aaabbb")
        assert read(dict(zip("ab", paths, strict=True)), label="arm") == list("aaabbb")

    @pytest.mark.parametrize("rows", [[], [{"arm": "a", "won": 0}] * 3])
    def test_files_that_say_nothing_are_not_copies(self, tmp_path, rows):
        for name in "ab":
            pd.DataFrame(rows, columns=["arm", "won"]).to_csv(tmp_path / name, index=False)
        (tmp_path / "c").write_text(json.dumps({"arm": "b", "won": 1}))
        assert read(tmp_path, flag="won") == [0] * 2 * len(rows) + [1]
