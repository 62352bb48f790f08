"""Several tables, and the metrics that need them, from the command line."""

import pandas as pd
import pytest
from support.commands import record, run
from support.shop import AS_OF, ENROLLED, Shop, generate, steps_taken

TABLES = generate(seed=5)
SHOP = Shop(TABLES)
LINE = (
    "analyze exposures.csv --arm arm --unit user --time at --events views.csv --events sales=orders.csv "
    "--events tickets.csv --event-time tickets=none --event-name name --event-id sales=order "
    "--identities logins.csv --alias login --attributes people.csv --attribute-unit person "
    f"--enrol-until {ENROLLED.isoformat()} --as-of {AS_OF.isoformat()} "
)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in TABLES.items():
        pd.DataFrame(rows).to_csv(f"{name}.csv", index=False)


def test_each_metric_has_its_table_and_window():
    metrics = "--funnel view,pay --numeric amount --numeric * --quantile ms:0.8@view --metric-table views "
    more = "--metric-table amount=sales --metric-table count=tickets --metric-window amount=1d,2d "
    funnel, amount, tickets, p80 = record(
        LINE + metrics + more + "--covariate count=plan --covariate count=past --by plan"
    )["metrics"]
    users = SHOP.known("control")
    finished = sum(steps_taken(SHOP.rows("views", user), ["view", "pay"]) == 2 for user in users)
    assert funnel["steps"][1]["arms"][0]["reached"] == finished
    assert (amount["window"], amount["arms"][0]["units"]) == (
        "days 1 to 2",
        len(SHOP.known("control", days=2)),
    )
    assert '"plan" and "past"' in tickets["adjustments"][0]["message"]
    assert (p80["name"], p80["kind"]) == ("ms p80", "quantile")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--numeric amount --metric-table orders", 'the tables are "views", "sales" and "tickets"'),
        ("--numeric amount", "Choose one with --metric-table"),
        ("--binary * --metric-table views --metric-window 8d,7d", "ends before it starts"),
        ("--binary * --metric-table tickets --metric-window 7d", "time"),
        ("--quantile ms:95 --metric-table views", "0.95"),
        ("--funnel pay --metric-table views", "2 to 20 steps"),
    ],
)
def test_a_mistake_says_what_to_change(words, said):
    status, _, error = run(LINE + words)
    assert (status, said in " ".join(error.split())) == (2, True), error


def test_an_experiment_file_takes_a_filter_and_a_date(tmp_path):
    (tmp_path / "test.toml").write_text(
        'format = 1\nname = "test"\n[rows]\nsource = "exposures.csv"\narm = "arm"\nunit = '
        '"user"\ntime = "at"\n'
        '[[metrics]]\nkind = "binary"\n'
    )
    (metric,) = record("""analyze test.toml --as-of 2026-03-04 --where "user <> 'u1'" """)["metrics"]
    seen = [row for row in TABLES["exposures"] if row["at"].day <= 4 and row["user"] != "u1"]
    assert sum(arm["units"] for arm in metric["arms"]) == len(seen)


def test_events_take_a_filter_of_their_own(tmp_path):
    (tmp_path / "seen.csv").write_text("id,arm,at\n1,a,2026-03-01\n2,b,2026-03-01\n")
    (tmp_path / "done.csv").write_text("id,at,app\n1,2026-03-02,ios\n2,2026-03-02,web\n")
    line = "analyze seen.csv --arm arm --unit id --time at --events done.csv --binary * --event-where "
    for condition, converted in ("app='web'", [0, 1]), ("events=app='ios'", [1, 0]):
        (metric,) = record(f'{line}"{condition}"')["metrics"]
        assert [arm["observed"] for arm in metric["arms"]] == converted
