"""The real server on a folder of experiments, and Chromium to visit it."""

import shutil

import pytest
from support.web import experiment_toml, server, three_arms_csv, users_csv

VERSION = "[[versions]]\nstart = {}\nsplit = {{ control = 1, b = 1 }}\n"
THREE_ARMS = """[[metrics]]
kind = "numeric"
column = "load_ms"
lower_is_better = true
margin = 25
[[metrics]]
kind = "numeric"
column = "tickets"
lower_is_better = true
[stakes]
traffic = 9000000
value = 280
currency = "£"
[[versions]]
start = 2026-03-01
split = { control = 1, b = 1, slow = 1, worse = 1 }
content = { slow = "Pay in one tap" }
[[versions.phases]]
start = 2026-03-08
note = "second week"
split = { control = 1, b = 1, slow = 1, worse = 1 }
"""


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments")
    started, zone = VERSION.format("2026-03-01"), 'time_zone = "Europe/London"\nsegments = ["country"]\n'
    files = {
        "users.csv": users_csv(),
        "arms.csv": three_arms_csv(),
        "checkout.toml": experiment_toml("New checkout") + started + VERSION.format("2999-01-01"),
        "copy.toml": experiment_toml("New checkout", "exports/gone.csv"),
        "broken.toml": "format = [",
        "arms.toml": zone + experiment_toml("Three arms", "arms.csv") + THREE_ARMS,
        "revised.toml": experiment_toml("Revised") + started + VERSION.format("2026-06-01"),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "linked.toml").symlink_to("archive/old.toml")
    return folder


@pytest.fixture(scope="session")
def temporary_files(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="session")
def address(served, temporary_files):
    with server(served, scratch=temporary_files) as address:
        yield address


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "install Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def visit(chromium, address):
    """Opens a page. Afterwards: no script failed, no policy was broken, and no other host was asked."""
    faults, pages = [], []

    def visit(path, *, at=address, **options):
        page = chromium.new_page(base_url=at, **options)
        page.set_default_timeout(60_000)
        page.on("console", lambda message: "status of 422" in message.text or faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith(at) or faults.append(request.url))
        page.goto(path, wait_until="commit" if at != address else "load")
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []
