"""The embedded engine: confinement, memory, progress, Ctrl-C and previews."""

import gzip
import signal
import subprocess
import sys
import tempfile
import threading

import pandas as pd
import pyarrow as pa
import pytest
from sqlglot import exp, parse_one
from support.reading import read

import liftwise as lw
from liftwise.sources.backends.registry import connect
from liftwise.sources.files import paths as files
from liftwise.sources.preview import preview

FRAME = pa.table({"x": [1]})
ENDLESS = parse_one("SELECT MAX(HASH(i)) FROM RANGE(1000000000000) AS t(i)", dialect="duckdb")


def test_describing_a_source_loads_no_engine():
    script = "import sys, liftwise as lw; lw.File('a'); print({'duckdb', 'sqlglot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("name", ["upload.csv", "up[l]oad*.csv"])
def test_a_confined_engine_reads_one_file(tmp_path, name):
    upload, other = tmp_path / name, tmp_path / "upload-other.csv"
    for path in (upload, other):
        path.write_text("x\n1\n")
    with connect([upload], confined=True) as engine:
        table = engine.open(upload)
        assert table.name == name
        assert engine.run(lambda: exp.select("x").from_(table.relation))["x"].tolist() == ["1"]
        with pytest.raises(lw.InputError, match="Permission"):
            engine.run(lambda: parse_one(f"SELECT * FROM read_csv('{other}')"))
    with pytest.raises(lw.InputError, match="No such file"):
        preview(tmp_path / "*.csv", confined=True)


def test_an_upload_cannot_unpack_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_UPLOAD", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"0\n" * 1000))
    with pytest.raises(lw.InputError, match="unpacks to more than"):
        preview(tmp_path / "a.gz", confined=True)


def test_work_past_the_memory_limit_spills_to_a_folder_that_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with connect([FRAME], memory_limit="1GiB") as engine:
        names = (
            "memory_limit",
            "temp_directory",
            "autoinstall_known_extensions",
            "autoload_known_extensions",
        )
        found = engine.run(lambda: exp.select(*(f"CURRENT_SETTING('{name}') AS {name}" for name in names)))
    memory, spill, *extensions = (values[0] for values in found.values())
    assert (memory, extensions) == ("1.0 GiB", [False, False])
    assert spill.startswith(str(tmp_path))
    assert not list(tmp_path.iterdir())
    with pytest.raises(lw.InputError, match="a size such as"), connect([FRAME], memory_limit="lots"):
        pass


def test_progress_is_reported_and_ctrl_c_stops_the_query(capfd):
    shares = []

    def progress(share):
        shares.append(share)
        if share is not None:
            signal.raise_signal(signal.SIGINT)

    threads = threading.active_count()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with connect([FRAME], progress=progress) as engine:
        with pytest.raises(KeyboardInterrupt):
            engine.run(lambda: ENDLESS)
        signal.signal(signal.SIGINT, before)
        assert engine.run(lambda: exp.select("1 AS x"))["x"] == [1]
    assert 0 <= shares[-1] < 1
    assert threading.active_count() <= threads + 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "type NoneType"),
        (pd.Series([1]), "type Series"),
        ([], "no data"),
        ({"arm": ["a"], "x": [1]}, "Wrap the dict in a DataFrame"),
        ("postgresql://me:secret@/db?host=/nowhere", "^a URL is not a file[^@]*$"),
        ([FRAME, lw.Database("postgresql:///db?host=/nowhere", table="t")], "one place"),
    ],
)
def test_what_is_not_a_source(source, message):
    with pytest.raises(lw.InputError, match=message):
        read(source, number="x")


def test_a_stream_can_be_scanned_twice():
    assert read(pa.table({"x": ["1,5"]}).to_reader(), number="x") == [1.5]


def test_preview(tmp_path):
    path = tmp_path / "users.csv"
    path.write_text(
        "Export\n\nid;arm;won;spend;day;\n1;a;yes;1,234;01/02/2024\n2;a;no;;02/02/2024\n3;b;no;5;\n"
    )
    found = preview(path)
    assert found.rows == 3
    assert [(column.name, column.looks, column.distinct, column.filled) for column in found.columns] == [
        ("id", "number", 3, 3),
        ("arm", "text", 2, 3),
        ("won", "flag", 2, 3),
        ("spend", "number", 2, 2),
        ("day", "time", 2, 2),
    ]
    assert found.columns[1].examples == ("a", "b")


@pytest.mark.public_data
def test_every_public_file_opens_as_it_is(public_data):
    paths = [path for path in public_data.iterdir() if path.suffix != ".md"]
    assert len(paths) >= 12
    for path in paths:
        assert len(preview(path).columns) >= 3
    campaigns = public_data / "campaign_*.csv"
    names, purchases, _ = read(campaigns, label="file", number="purchase", day="date")
    assert (
        sum(n or 0 for name, n in zip(names, purchases, strict=True) if name == "campaign_control") == 15_161
    )
    assert len(set(read(public_data / "titled_revenue.xlsx", id="user_id"))) == 6_324
    assert sum(read(public_data / "hillstrom.csv", number="spend")) == pytest.approx(67_258.13)
