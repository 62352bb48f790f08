import json
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.web import client, printed, users_csv

from liftwise.web import responses

api = client()
BINARY = {"conversions": [381, 328], "units": [4717, 4733]}
METRICS = '[{"kind": "binary", "column": "purchased"}]'
USERS = users_csv()


def assert_described(model, response):
    """The schema accepts the answer, and leaves out none of its keys."""
    model.model_validate(response.json(), extra="forbid")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"totals": BINARY}, "381/4717 328/4733"),
        (
            {
                "totals": BINARY,
                "arms": ["x", "y"],
                "control": "y",
                "split": {"x": 49, "y": 51},
                "rule": {"final": True, "tolerance": 0.0005},
                "stakes": {"traffic": 1e6, "value": 28, "currency": "£"},
                "prior": {"x": {"a": 10, "b": 90}},
                "level": 0.8,
                "lower_is_better": True,
            },
            "x=381/4717 y=328/4733 --control y --split x=49,y=51 --final --tolerance 0.0005 --traffic 1e6 "
            "--value 28 --currency £ --prior x=beta:10,90 --level 0.8 --lower-is-better",
        ),
        (
            {"totals": {"mean": [5, 5.1], "sd": 2, "units": [400, 410]}, "stakes": {"traffic": 1e5}},
            "mean:5,sd:2,units:400 mean:5.1,sd:2,units:410 --traffic 1e5",
        ),
        (
            {"totals": {"revenue": [900, 990], "buyers": [30, 35], "units": 500, "cv": 1}, "split": "any"},
            "revenue:900,buyers:30,units:500,cv:1 revenue:990,buyers:35,units:500,cv:1 --split any",
        ),
        (
            {
                "totals": {
                    "numerator": {"mean": [4, 5], "sd": 3, "units": 300},
                    "denominator": {"mean": [2, 2], "sd": 1, "units": 300},
                }
            },
            " ".join(
                f"numerator:{n},numerator_sd:3,denominator:2,denominator_sd:1,units:300" for n in (4, 5)
            ),
        ),
    ],
)
def test_compare_answers_as_the_command_line_does(body, words):
    response = api.post("/api/compare", json=body)
    assert response.text == printed("compare", *words.split(), "--json")
    assert_described(responses.Results, response)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"baseline": 0.04, "lift": 0.05, "rule": {"final": True}}, "--baseline 0.04 --lift 0.05 --final"),
        (
            {"baseline": {"mean": 5, "sd": 9}, "design": {"days": 14, "daily_units": 900, "arms": 3}},
            "--baseline 5 --sd 9 --days 14 --daily-units 900 --arms 3",
        ),
        (
            {"baseline": 0.68, "population": 100000, "prior_sd": 0.03},
            "--baseline 0.68 --population 100000 --prior-sd 0.03",
        ),
    ],
)
def test_plan_answers_as_the_command_line_does(body, words):
    response = api.post("/api/plan", json=body)
    assert response.text == printed("plan", *words.split(), "--json")
    assert_described(responses.Plan, response)


def test_analyze_answers_as_the_command_line_does(tmp_path):
    (tmp_path / "users.csv").write_text(USERS)
    metrics = [
        {"kind": "binary", "column": "purchased"},
        {"kind": "numeric", "column": "orders", "covariate": "spend_before", "margin": 0.5},
        {"kind": "ratio", "numerator": "revenue", "denominator": "orders"},
    ]
    fields = {"arm": "variant", "time": "day", "by": "country", "rule": '{"final": true}', "split": "[1, 1]"}
    response = api.post(
        "/api/analyze", files={"source": ("users.csv", USERS)}, data=fields | {"metrics": json.dumps(metrics)}
    )
    words = "--arm variant --time day --by country --final --split 1,1 --binary purchased --numeric orders "
    words += "--covariate orders=spend_before --guardrail orders=0.5 --ratio revenue/orders --json"
    assert response.text == printed("analyze", tmp_path / "users.csv", *words.split())
    assert_described(responses.Results, response)


def test_each_of_several_files_can_be_an_arm():
    files = [("source", (f"{name}.csv", f"n;won\n1.000;{won}\n")) for name, won in (("old", 50), ("new", 70))]
    fields = {"arm": "file", "count": "n", "control": "old", "read": '{"decimal": ","}'}
    response = api.post(
        "/api/analyze", files=files, data=fields | {"metrics": '[{"kind": "binary", "column": "won"}]'}
    )
    arms = response.json()["tests"][0]["metrics"][0]["arms"]
    assert [(arm["arm"], arm["units"]) for arm in arms] == [("old", 1000), ("new", 1000)]
    assert arms[1]["mean"] == pytest.approx(71 / 1002)


@pytest.mark.parametrize("column", ["arm", "file"])
def test_several_files_keep_their_own_arm_column(column):
    files = [("source", (f"week{n}.csv", f"{column},purchased\n" + "x,1\ny,0\n" * n)) for n in (3, 4)]
    response = api.post("/api/analyze", files=files, data={"arm": column, "metrics": METRICS})
    arms = response.json()["tests"][0]["metrics"][0]["arms"]
    assert [(arm["arm"], arm["units"]) for arm in arms] == [("x", 7), ("y", 7)]


@pytest.mark.parametrize(
    ("body", "field", "says"),
    [
        ({}, "totals", "totals is missing"),
        ({"totals": {"revenue": [1, 2], "units": [5, 5]}}, "totals.buyers", "missing"),
        ({"totals": BINARY | {"units": [5, "many"]}}, "totals.units.1", "number"),
        ({"totals": BINARY | {"conversions": ["x"] * 9}}, "totals.conversions.0", "number"),
        ({"totals": BINARY | {"units": [8, 8]}}, "conversions", "381 conversions but only 8 units"),
        ({"totals": BINARY, "rule": {"threshold": 95}}, "rule", "0.95 for 95%"),
        ({"totals": BINARY, "rule": {"treshold": 0.9}}, "rule.treshold", "unknown field"),
        ({"totals": BINARY, "prior": {"mean": 1, "sd": -1}}, "prior", "sd must be"),
        ({"totals": BINARY, "prior": "saved.json"}, "prior", "prior must hold the prior's numbers"),
        ({"totals": BINARY, "rule": "final"}, "rule", "rule must be a JSON object"),
        ({"totals": BINARY, "prior": 0.05}, "prior", '{"scale": 0.05}'),
        ({"totals": {"conversions": [1] * 201, "units": 9}}, None, "the limit here is 200"),
    ],
)
def test_bad_input_is_named(body, field, says):
    response = api.post("/api/compare", json=body)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert says in response.json()["detail"]


@pytest.mark.parametrize(
    ("content", "kind", "says"),
    [
        (b'{"totals": ', "application/json", "not valid JSON"),
        (b'{"totals": {"conversions": [NaN, 1], "units": [5, 5]}}', "application/json", "nan conversions"),
        (b'{"totals": {}}', "application/x-www-form-urlencoded", "Content-Type: application/json"),
        (b"[" * 100_000, "application/json", "body"),
    ],
    ids=["cut", "nan", "unlabelled", "deep"],
)
def test_a_body_that_is_not_sound_json_is_refused(content, kind, says):
    response = api.post("/api/compare", content=content, headers={"Content-Type": kind})
    assert response.status_code in (400, 422)
    assert says in response.json()["detail"]


@pytest.mark.parametrize(
    "fields",
    [
        {"where": "1 = 1"},
        {"metrics": '[{"kind": "binary", "column": "purchased", "where": "1 = 1"}]'},
        {"metrics": '[{"kind": "binary", "column": "purchased", "prior": "saved.json"}]'},
        {"metrics": '[{"kind": "ratio", "numerator": {"where": "1 = 1"}, "denominator": "orders"}]'},
        {"read": '{"path": "users.csv"}'},
        {"events": "users.csv"},
        {"arm": "upper(variant)"},
    ],
)
def test_no_field_takes_sql_or_a_path(fields):
    data = {"arm": "variant", "metrics": METRICS} | fields
    assert api.post("/api/analyze", files={"source": ("u.csv", USERS)}, data=data).status_code == 422


def test_a_path_is_not_a_source_and_a_file_name_is_only_a_label(tmp_path, monkeypatch):
    scratch, path = tmp_path / "scratch", tmp_path / "users.csv"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    path.write_text(USERS)
    fields = {"arm": "variant", "metrics": METRICS}
    named = api.post("/api/analyze", data=fields | {"source": str(path)})
    assert named.json()["detail"].startswith("source must be an uploaded file")
    for name in (str(path), "../../users.csv"):
        response = api.post("/api/analyze", files={"source": (name, "a,b\n1,2\n")}, data=fields)
        assert response.json()["detail"].startswith("users.csv has no column")
    assert path.read_text() == USERS
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    "content", [b"", b"PAR1 cut short", b"PK\x03\x04 cut", b"\xff\xfe\0", b'{"a": 1}\n{"a']
)
def test_an_unreadable_upload_is_named_without_its_place(content):
    response = api.post(
        "/api/analyze", files={"source": ("mine.dat", content)}, data={"arm": "a", "metrics": METRICS}
    )
    assert response.status_code == 422
    assert "mine.dat" in response.text
    assert tempfile.gettempdir() not in response.text
    assert "upload-" not in response.text


COLUMNS = st.sampled_from([*USERS.partition("\n")[0].split(","), "file", "", "\0", '"; drop table t; --'])
NUMBERS = st.sampled_from([0, -1, 0.99, 1e-300, 1e308, float("nan")])
SETTINGS = {
    "covariate": COLUMNS,
    "per": COLUMNS,
    "margin": NUMBERS,
    "value": NUMBERS,
    "cap": NUMBERS,
    "prior": st.fixed_dictionaries({"scale": NUMBERS}) | st.fixed_dictionaries({"a": NUMBERS}),
}


@settings(max_examples=15)
@given(
    st.sampled_from(["binary", "numeric", "revenue"]),
    COLUMNS,
    st.sampled_from(list(SETTINGS)).flatmap(lambda name: st.fixed_dictionaries({name: SETTINGS[name]})),
    st.dictionaries(st.sampled_from(["arm", "unit", "count", "test", "time", "by"]), COLUMNS, max_size=2),
)
def test_any_choice_of_columns_is_answered_or_refused(kind, column, setting, roles):
    metrics = [{"kind": "binary", "column": "purchased"}, {"kind": kind, "column": column, **setting}]
    fields = {"arm": "variant", "metrics": json.dumps(metrics), "stakes": '{"traffic": 9, "value": 9}'}
    response = api.post("/api/analyze", files={"source": ("u.csv", USERS)}, data=fields | roles)
    assert response.status_code in (200, 422)


def test_the_schemas_own_examples_work():
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    for name in ("compare", "plan"):
        (example,) = schemas[f"{name.title()}Request"]["examples"]
        assert api.post(f"/api/{name}", json=example).status_code == 200
    fields = {
        name: schemas["AnalyzeRequest"]["properties"][name]["examples"][0] for name in ("arm", "metrics")
    }
    assert api.post("/api/analyze", files={"source": ("u.csv", USERS)}, data=fields).status_code == 200
