"""A column of numbers or times in a real file reads back as itself, or is refused."""

import csv
import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import strategies as st
from support.fuzzing import AMOUNTS, LOCALES, fuzz, garbled
from support.reading import read

import liftwise as lw

FORMS = st.sampled_from([",", ";", "\t", "json", "xlsx", "parquet"])
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def column(cells, form, role, zone="UTC", **options):
    """Save the cells as text, beside an arm, and read them back."""
    rows = [{"arm": "b", "x": cell} for cell in cells]
    with TemporaryDirectory() as folder:
        path = Path(folder, "data.xlsx" if form == "xlsx" else "data")
        if form == "json":
            path.write_text("\n".join(map(json.dumps, rows)))
        elif form == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        elif form == "xlsx":
            book = openpyxl.Workbook()
            for row in [["arm", "x"], *(["b", cell] for cell in cells)]:
                book.active.append(row)
            book.save(path)
        else:
            with path.open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, ["arm", "x"], delimiter=form)
                writer.writeheader()
                writer.writerows(rows)
        return read(lw.File(path, **options), zone=zone, **{role: "x"})


# How a positive and a negative amount are dressed.
DRESSES = [
    *(("{}", negative) for negative in ("-{}", "−{}", "({})")),
    *(("${}", negative) for negative in ("-${}", "$-{}", "(${})")),
    *((f"{{}}{unit}", f"-{{}}{unit}") for unit in (" €", "\u00a0kr", " EUR", "%", " %")),
    *((f"{unit}{{}}", f"{unit}-{{}}") for unit in ("R$ ", "CHF ", "'")),
    ("+{}", "-{}"),
    (" {} ", " -{} "),
]


@fuzz(
    st.lists(AMOUNTS | st.none(), min_size=1, max_size=6),
    LOCALES,
    st.sampled_from(DRESSES),
    FORMS,
    st.booleans(),
    quick=25,
    long=250,
)
def test_numbers_read_back(amounts, locale, dress, form, declared):
    cells = ["N/A" if x is None else dress[x < 0].format(locale.write(abs(x))) for x in amounts]
    meant = [None if x is None else float(x / 100 if "%" in dress[0] else x) for x in amounts]
    if locale.group == "." and not declared and form != ";":
        with suppress(ValueError):  # with nothing to say otherwise, 1.234 has a decimal point
            meant = [None if cell == "N/A" else float(cell) for cell in cells]
    try:
        found = column(cells, form, "number", decimal=locale.decimal if declared else None)
    except lw.InputError as error:
        assert not declared
        assert "decimal" in str(error)  # noqa: PT017
    else:
        assert found == [x and pytest.approx(x, rel=1e-15, abs=0) for x in meant]


DATES = [
    *("{0:%Y-%m-%d}", "{0:%Y/%m/%d}", "{0:%Y.%m.%d}", "{0:%Y%m%d}", "{0.year}-{0.month}-{0.day}"),
    *("{0:%d/%m/%Y}", "{0:%d-%m-%Y}", "{0.day}.{0:%m.%Y}", "{0.day}. {0.month}. {0.year}", "{0:%d/%m/%y}"),
    *("{0:%m/%d/%Y}", "{0:%m-%d-%Y}", "{0.month}/{0.day}/{0:%y}", "{0:%m-%d-%y}"),
    *("{0.day} {0:%b %Y}", "{0:%d-%b-%y}", "{0:%B} {0.day}, {0.year}", "{0:%a, %d %b %Y}"),
]
# Each clock, and the microseconds that it tells apart.
CLOCKS = {
    "": 86_400_000_000,
    " {0:%H:%M}": 60_000_000,
    " {0.hour}:{0:%M}": 60_000_000,
    " {0:%I:%M %p}": 60_000_000,
    ", {1}:{0:%M:%S %p}": 1_000_000,
    " {0:%H:%M:%S}": 1_000_000,
    "T{0:%H:%M:%S}": 1_000_000,
    " {0:%H:%M:%S},{2:03}": 1000,
    "T{0:%H:%M:%S}.{2:03}": 1000,
    " {0:%H:%M:%S.%f}": 1,
}
OFFSETS = {"Z": 0, " UTC": 0, " GMT": 0, "+00:00": 0, "+05:30": 330, " -0800": -480, "-03:30": -210}
ZONES = st.sampled_from(["UTC", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe"])
WALL_TIMES = st.builds(
    lambda first, steps: [first + timedelta(seconds=step) for step in steps],
    st.datetimes(datetime(2001, 1, 1), datetime(2036, 1, 1)),
    st.lists(st.integers(0, 40 * 86_400), min_size=1, max_size=6),
)


def instants(wall, zone):
    """Microseconds since 1970. A time that the clocks repeat or skip has two readings."""
    return {(wall.replace(tzinfo=zone, fold=fold) - EPOCH) // timedelta.resolution for fold in (0, 1)}


@fuzz(
    WALL_TIMES,
    st.sampled_from(DATES),
    st.sampled_from(list(CLOCKS)),
    st.just("") | st.sampled_from(list(OFFSETS)),
    ZONES,
    FORMS,
    st.booleans(),
    quick=25,
    long=250,
)
def test_times_read_back(walls, day, clock, offset, zone, form, declared):
    offset, step = clock and offset, timedelta(microseconds=CLOCKS[clock])
    walls = [wall - (wall - datetime.min) % step for wall in walls]
    cells = [(day + clock + offset).format(t, t.hour % 12 or 12, t.microsecond // 1000) for t in walls]
    meant_in = timezone(timedelta(minutes=OFFSETS[offset])) if offset else ZoneInfo(zone)
    day_first = not re.match(r"\{0(:%m|\.month)", day)
    try:
        found = column(cells, form, "timestamp", zone, day_first=day_first if declared else None)
    except lw.InputError as error:
        assert not declared
        assert re.search("day_first|years with four digits", str(error))  # noqa: PT017
    else:
        assert all(time in instants(wall, meant_in) for time, wall in zip(found, walls, strict=True))


@fuzz(WALL_TIMES, st.sampled_from([1, 10**3, 10**6, 10**9, "serial"]), ZONES, FORMS, quick=8, long=30)
def test_counted_times_read_back(walls, unit, zone, form):
    walls = [wall.replace(microsecond=0) for wall in walls]
    if unit == "serial":
        cells = [repr((wall - datetime(1899, 12, 30)) / timedelta(days=1)) for wall in walls]
    else:
        cells = [str(int(wall.replace(tzinfo=UTC).timestamp()) * unit) for wall in walls]
    meant_in = ZoneInfo(zone) if unit == "serial" else UTC
    found = column(cells, form, "timestamp", zone)
    assert all(time in instants(wall, meant_in) for time, wall in zip(found, walls, strict=True))


SOUND = {
    "number": {"12.5": 12.5, "$1,234.50": 1234.5, "1.234,5 €": 1234.5, "(7.25)": -7.25},
    "timestamp": dict.fromkeys(
        ["2026-03-14T09:30:00Z", "2026-03-14 10:30:00+01:00", "14/03/2026 09:30", "Mar 14, 2026 9:30 AM"],
        datetime(2026, 3, 14, 9, 30, tzinfo=UTC).timestamp() * 10**6,
    ),
}
PIECES = [*"0,.-+()%$e_ :/TZ'\"\n", "99", "60", "24", "e400", "inf", "0x", "PM", "٣", "9" * 20]


def digits(text):
    return re.sub("[^0-9]", "", text).strip("0")


@fuzz(st.data(), st.sampled_from(list(SOUND)), st.sampled_from([",", ";", "json"]), quick=25, long=170)
def test_a_garbled_cell_is_refused_or_keeps_its_digits(data, role, form):
    sound = data.draw(st.sampled_from(list(SOUND[role])))
    cells = [sound, data.draw(garbled(st.just(sound), PIECES))]
    with suppress(lw.InputError):
        first, second = column(cells, form, role)
        assert first == SOUND[role][sound]
        assert second is not None or not re.search("[0-9]", cells[1])
        if role == "number" and second and len(cells[1]) < 15 and "e" not in cells[1].lower():
            assert digits(f"{second:.14e}".partition("e")[0]) == digits(cells[1])


@pytest.mark.parametrize("ending", [" NZ", " EST", " Pacific/NZ", "+99:00", "+01:75", "+01:00Z"])
def test_a_zone_that_is_not_understood_is_never_dropped(ending):
    with pytest.raises(lw.InputError, match="not a date or a time"):
        column([f"2026-03-14T09:30:00{ending}"], ",", "timestamp")
