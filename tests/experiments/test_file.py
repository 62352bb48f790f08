from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.experiments import CHECKOUT, HEAD, TABLES, VERSION, march, write

import liftwise as lw

SAMPLE = Path(__file__).with_name("samples") / "format-1.toml"


def test_format_1_always_opens():
    experiment = lw.Experiment.load(SAMPLE)
    study = experiment.definition.study_of(1)
    options = {"format": "csv", "separator": ";", "decimal": ",", "day_first": True, "header_row": 2}
    assert study.rows.source[0] == lw.File(SAMPLE.with_name("exposures.csv"), encoding="cp1252", **options)
    assert (study.rows.unit, experiment.definition.study_of(2).events.unit) == ("user_id", "session_id")
    assert study.scope.window == timedelta(days=7)
    assert study.scope.phases == (march(8, 11),)
    assert study.scope.until == datetime(2026, 3, 31, 23, tzinfo=UTC)  # British Summer Time has begun
    assert experiment.history()[1]["end"] == "2026-06-30T23:00:00Z"
    assert experiment.rule == lw.Rule(threshold=0.99, tolerance=0.0005, horizon=50_000)
    assert experiment.stakes == lw.Stakes(12e6, 28, "£", daily_units=4000, weekly_cost=500)
    rate, revenue, load, order, per_session = study.metrics
    assert rate == lw.Binary(
        name="purchase rate", event="purchase", where="amount > 0", value=28, prior=lw.BetaPrior(4, 96)
    )
    assert (revenue.cap, revenue.covariate) == (0.99, timedelta(days=14))
    assert load.prior == {"control": lw.NormalPrior(600, 100), "b": lw.NormalPrior(620, 150)}
    assert (order.denominator, order.prior) == (lw.Numeric(event="purchase"), lw.LiftPrior(0.05))
    assert per_session.per == "session_id"
    assert experiment.assign("user-42") == "b"  # version 2 puts it at 0.687


def top(lines):
    return HEAD + lines + TABLES + VERSION


def swap(old, new):
    assert old in CHECKOUT
    return CHECKOUT.replace(old, new, 1)


SECOND = "[[versions]]\nsplit = { control = 1, b = 1 }\n"
PHASE = "[[versions.phases]]\nstart = 2026-03-05\n"
MISTAKES = [
    (swap("format = 1", "format = 2\nnovelty = 1"), "format is 2, .* Upgrade"),
    (swap("format = 1", "format = true"), "format should be a whole number"),
    (swap("format = 1", ""), "format is missing"),
    (swap('name = "checkout"', ""), "name is missing"),
    (swap('"checkout"', '"a\\nb"'), "name of one line"),
    (swap("[events]", "[events"), "not valid TOML.* line 10"),
    ("a = " + "[" * 5000, "TOML"),
    (top("timezone = 'UTC'"), "timezone is an unknown key. Did you mean time_zone"),
    (top("time_zone = 'Mars/Olympus'"), "time_zone: there is no time zone"),
    (top("window = 7"), 'window: 7 is not a length of time.*"7 days"'),
    (top("level = 90"), "level is 90.* 0.9"),
    (top("end = 'soon'"), "end: soon is not a date"),
    (top("end = 2026-02-01"), r"versions\[1\].start .* ends at"),
    (top("end = 9999-12-31T23:00:00-05:00"), "end: "),
    (top("stickiness = 'device'"), "stickiness should be 'user', 'session' or 'page_view'"),
    (CHECKOUT + "window = '7d'", r"versions\[1\].window .* top of the file"),
    (swap("arm =", "arms ="), "exposures.arms is an unknown key. Did you mean arm"),
    (swap('unit = "user_id"', "unit = 5"), "exposures.unit should be a string"),
    (swap("[events]", "read.seperator = ';'\n[events]"), "exposures.read.seperator .* separator"),
    (
        swap("[events]", "read.separator = ';;'\n[events]"),
        "exposures.read: `separator` is .* Give one character",
    ),
    (swap('"exposures.csv"', '"select * from t"'), r"exposures.source: .*\[connection\]"),
    (swap('kind = "binary"', 'kind = "rate"'), r"metrics\[1\].kind is 'rate'"),
    (swap('column = "amount"', 'colum = "amount"'), r"metrics\[2\].colum .* column"),
    (swap('column = "amount"', ""), r"metrics\[2\]: .* needs the column"),
    (HEAD + TABLES + "prior = { a = 0 }", r"metrics\[2\].prior: a Beta prior's a"),
    (HEAD + TABLES + "prior = { b = { mean = 1 } }", r"metrics\[2\].prior.b.sd is missing"),
    (CHECKOUT + "[rule]\nthreshold = 95", "rule: threshold is 95"),
    (CHECKOUT + "[rule]\nfinal = 'no'", "rule.final should be a boolean"),
    (CHECKOUT + "[stakes]\ntraffic = 0", "stakes: traffic is 0"),
    (swap("[[versions]]", "[versions]"), "versions should be a list"),
    (swap("50, b = 50", "0, b = 0"), r"versions\[1\]: the split's shares are all 0"),
    (swap("b = 50", "b = -5"), r"versions\[1\]: the split's share for \"b\" is -5"),
    (swap("b = 50", "b = nan"), r"versions\[1\]: the split's share for \"b\" is nan"),
    (swap("b = 50", "b = '50%'"), r"versions\[1\].split.b should be a number"),
    (swap(", b = 50", ""), r"versions\[1\]: the split needs two arms"),
    (CHECKOUT + "content = { c = 'x' }", r"versions\[1\]: the content"),
    (CHECKOUT + SECOND, r"versions\[2\].start is missing"),
    (
        CHECKOUT + SECOND + "start = 2026-03-01",
        r"versions\[2\].start is 2026-03-01T00:00:00Z, which is not after",
    ),
    (CHECKOUT + SECOND + "start = 2026-04-01\nstickiness = 'session'", r"versions\[2\].stickiness .*\[ids\]"),
    (CHECKOUT + PHASE + "split = { control = 1, c = 1 }", r"versions\[1\]: phases\[1\] .* new version"),
    (CHECKOUT + PHASE + "split = { control = 1, b = 0 }", r"versions\[1\]: phases\[1\] .* new version"),
    (CHECKOUT + 2 * (PHASE + "split = { control = 1, b = 2 }\n"), r"versions\[1\].phases\[2\].start"),
    (CHECKOUT + "[ids]\nuser = ''", "ids.user is empty"),
    (CHECKOUT + "[connection]\ntimeout = 5", "connection: give exactly one"),
    ("#" * 5_000_001, "too large"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, message):
    with pytest.raises(lw.InputError, match=rf"checkout\.toml.*{message}"):
        lw.Experiment.load(write(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        CHECKOUT + "[connection]\nurl = 'postgresql://me:hunter2@db/x'",
        CHECKOUT + "[connection]\nurl = 'postgresql://me@db/x?password=hunter2'",
        CHECKOUT + "[connection]\nurl = 'host=db password = hunter2'",
        CHECKOUT + "[connection]\nurl = 'sc://db/;token=hunter2'",
        CHECKOUT + "[connection]\nurl_env = 'postgresql://me:hunter2@db/x'",
        CHECKOUT + "[connection]\nurl = 'postgresql://me@db/x'\npassword = 'hunter2'",
        swap("exposures.csv", "postgresql://me:hunter2@db/x"),
    ],
)
def test_a_password_is_refused_and_not_repeated(tmp_path, text):
    with pytest.raises(lw.InputError, match=r"PGPASSWORD|\[connection\]") as refusal:
        lw.Experiment.load(write(tmp_path, text))
    assert "hunter2" not in str(refusal.value)


def test_a_connection_is_looked_up_only_for_data(tmp_path, monkeypatch):
    text = swap("events.csv", "SELECT * FROM log").replace("exposures.csv", "web.exposures")
    experiment = lw.Experiment.load(write(tmp_path, text + "[connection]\nurl_env = 'SHOP_URL'\ntimeout = 9"))
    assert experiment.assign("user-42") == "control"
    with pytest.raises(lw.InputError, match="SHOP_URL, which is not set"):
        experiment.study()
    monkeypatch.setenv("SHOP_URL", "postgresql:///shop")
    assert experiment.study().rows.source == lw.Database(
        "postgresql:///shop", table="web.exposures", timeout=9
    )
    assert experiment.study().events.source.query == "SELECT * FROM log"


def test_files_that_cannot_be_read(tmp_path):
    with pytest.raises(lw.InputError, match=r"cannot read .*absent\.toml: No such file"):
        lw.Experiment.load(tmp_path / "absent.toml")
    (tmp_path / "wide.toml").write_text(CHECKOUT, encoding="utf-16")
    with pytest.raises(lw.InputError, match="Save it as UTF-8"):
        lw.Experiment.load(tmp_path / "wide.toml")


LINES = SAMPLE.read_text().splitlines()
ODD_VALUES = [
    *("0", "-1", "1e400", "nan", "9" * 400, "true", "''", "' '", '"\\u0000"', "'x'", "'~nobody/[x'", "'../'"),
    *("[]", "[[]]", "[1]", "[{}]", "{}", "{ a = {} }", "{ a = [] }", "{ kind = [] }", "{ family = {} }"),
    *("0001-01-01", "9999-12-31", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "12:00:00"),
]


def load_with(folder, line, value):
    """The sample with one value replaced either opens or is refused as bad input."""
    changed = f"{LINES[line].partition(' = ')[0]} = {value}"
    try:
        loaded = lw.Experiment.load(write(folder, "\n".join([*LINES[:line], changed, *LINES[line + 1 :]])))
    except lw.InputError as error:
        assert "checkout.toml: " in str(error)  # noqa: PT017
    else:
        assert loaded.assign(1) in loaded.versions[-1].arms


SETTINGS = [number for number, line in enumerate(LINES) if " = " in line]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(SETTINGS), st.sampled_from(ODD_VALUES))
def test_odd_values_never_crash(tmp_path, line, value):
    load_with(tmp_path, line, value)


@pytest.mark.slow
@pytest.mark.parametrize("value", ODD_VALUES, ids=lambda value: value[:30])
def test_every_odd_value_at_every_key(tmp_path, value):
    for line in SETTINGS:
        load_with(tmp_path, line, value)
