"""The web app for tests: in this process, or as the real command; and the command line, to compare with."""

import io
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, redirect_stdout
from html import unescape

import numpy as np
from fastapi.testclient import TestClient

from liftwise.cli import main
from liftwise.web.app import create_app


def client(folder=None):
    return TestClient(create_app(folder), base_url="http://localhost")


@contextmanager
def server(*arguments, scratch):
    """The address of `liftwise serve` on a free port, with its temporary files in `scratch`."""
    command = [sys.executable, "-m", "liftwise", "serve", *map(str, arguments), "--port", "0"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def printed(*words):
    with redirect_stdout(io.StringIO()) as out:
        assert main(list(map(str, words))) == 0
    return out.getvalue()


def figures(*words):
    """The command line's percentages, by the name of each arm, from its first metric's table."""
    (test,) = json.loads(printed(*words, "--json"))["tests"]
    lines = printed(*words, "--markdown").splitlines()
    rows = lines[next(at for at, line in enumerate(lines) if line.startswith("| Arm |")) :]
    arms = [arm["arm"] for arm in test["metrics"][0]["arms"]]
    return test["verdict"], {arm: percents(row) for arm, row in zip(arms, rows[2:], strict=False)}


def percents(text):
    return re.findall(r"[-+]?\d[\d.]*%", text)


def messages(response):
    """The message beside each field that has one, by the field's id."""
    found = re.findall(r'<p class="error" id="([^"]+)-error" data-live>([^<]+)</p>', response.text)
    return {field: unescape(message) for field, message in found}


def users_csv(units=3000):
    rng = np.random.default_rng(5)
    lines = ["user_id,variant,day,country,purchased,revenue,orders,spend_before"]
    for user in range(units):
        orders = rng.poisson(0.1 + 0.1 * (user % 2))
        cells = [
            user,
            ("control", "b")[user % 2],
            f"2026-03-0{rng.integers(1, 10)}",
            rng.choice(["UK", "FR"]),
        ]
        cells += [int(orders > 0), orders * rng.integers(10, 50), orders, rng.integers(100)]
        lines.append(",".join(map(str, cells)))
    return "\n".join(lines) + "\n"


def three_arms_csv(units=24_000):
    """Beside the control: "b" sells more, "slow" sells most but harms load_ms, and "worse" sells less."""
    rng = np.random.default_rng(3)
    lines = ["user_id,variant,day,country,purchased,load_ms,tickets"]
    arms = [
        ("control", 0.1, 900, 0.2),
        ("b", 0.15, 900, 0.1),
        ("slow", 0.18, 990, 0.3),
        ("worse", 0.07, 900, 0.2),
    ]
    for user in range(units):
        arm, rate, load, tickets = arms[user % 4]
        cells = [user, arm, f"2026-03-{1 + user * 14 // units:02}", ("UK", "FR", "DE")[user % 3]]
        cells += [int(rng.random() < rate), round(rng.normal(load, 90)), rng.poisson(tickets)]
        lines.append(",".join(map(str, cells)))
    return "\n".join(lines) + "\n"


def experiment_toml(name, source="users.csv"):
    return f"""format = 1
name = {json.dumps(name)}
[rows]
source = {json.dumps(str(source))}
arm = "variant"
unit = "user_id"
time = "day"
[[metrics]]
kind = "binary"
column = "purchased"
"""


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (met := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return met


def assert_shows(page, *words):
    """A browser's page has the verdict of this command, and the figures of its first metric."""
    verdict, by_arm = figures(*words)
    page.get_by_text(verdict["reason"]).first.wait_for()
    page.locator("[aria-busy]").wait_for(state="detached")
    table = page.locator("section table", has=page.get_by_role("columnheader", name="Chance to beat")).first
    rows = table.locator("tbody tr").all_text_contents()
    assert [row[: len(arm)] for row, arm in zip(rows, by_arm, strict=True)] == list(by_arm)
    cells = [" ".join(row.locator("td").all_text_contents()) for row in table.locator("tbody tr").all()]
    assert list(map(percents, cells)) == list(by_arm.values())


def cut_off(page):
    """The text of each table in sight that is wider than its place."""
    too_wide = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent)"
    return page.locator(".lw-table:visible").evaluate_all(too_wide)


def assert_prints_whole(pdf, signed):
    """The report of `three_arms_csv` on paper: its folded parts open, and each of `signed` on one line."""
    text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True, check=True)
    words = text.stdout.decode().split()
    assert "The risk of choosing each arm" in " ".join(words)
    assert "Hold back" in " ".join(words)  # a label in a chart
    assert any(len(word) >= len("+£1,140,000") and word.startswith("-£") for word in signed)
    assert Counter(signed) <= Counter(words)
