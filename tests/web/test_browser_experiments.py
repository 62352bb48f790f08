"""The list of experiments and their reports, in Chromium against the real server."""

import shutil
import socket

import httpx
import pytest
from support.web import (
    assert_prints_whole,
    assert_shows,
    cut_off,
    eventually,
    experiment_toml,
    server,
    users_csv,
)

import liftwise as lw

pytestmark = pytest.mark.browser

GREEN, RED = "rgb(8, 112, 79)", "rgb(179, 38, 30)"


def row(page, file):
    return page.locator(f'li[data-file="{file}"]:not(.awaited)')


def listed(page):
    return [
        each.get_attribute("data-file").removesuffix(".toml") for each in page.locator("li:visible").all()
    ]


def test_the_list_tells_each_file_as_it_stands_today(visit, served):
    page = visit("/experiments")
    for file, parts in {
        "checkout.toml": ["New checkout", "Ship b", "judged on purchased", "2 is planned from 2999-01-01"],
        "copy.toml": ["New checkout", "copy.toml", "'exports/gone.csv'"],
        "linked.toml": ["a link to archive/old.toml"],
        "broken.toml": ["not valid TOML"],
    }.items():
        assert [part for part in parts if part not in row(page, file).inner_text()] == []
    assert served.name not in page.content()
    row(page, "checkout.toml").get_by_role("link").click()
    assert_shows(page, "analyze", served / "checkout.toml", "--version", "1")
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download the report").click()
    assert saved.value.suggested_filename == "New-checkout-v1-report.html"
    assert "From checkout.toml" in saved.value.path().read_text()


def test_a_latest_version_with_nothing_to_show_hides_no_earlier_one(visit, served):
    for page in visit("/experiments"), visit("/experiments/revised"):
        page.get_by_role("link", name="version 1").click()
        assert_shows(page, "analyze", served / "revised.toml", "--version", "1")


def test_the_list_is_sorted_and_filtered_and_its_link_shares_that(visit):
    page = visit("/experiments")
    assert listed(page) == ["broken", "linked", "checkout", "copy", "revised", "arms"]
    page.get_by_label("Sort by").select_option("units")
    assert listed(page)[:2] == ["arms", "checkout"]
    page.get_by_label("Find").fill("new check")
    assert listed(page) == ["checkout", "copy"]
    page.get_by_label("Show").select_option("cannot be analysed")
    assert listed(page) == listed(visit(page.url)) == ["copy"]


def test_the_scorecard_is_coloured_by_good_and_bad_and_a_harmful_arm_is_no_choice(visit):
    page = visit("/experiments/arms")
    assert page.locator(".lw-banner + div .lw-scorecard svg").count() == 9
    lifts = page.locator('.lw-scorecard [data-label="Lift"]')
    shown = lifts.evaluate_all("all => all.map(e => [e.innerText[0], getComputedStyle(e).color])")
    assert shown[:3] == [["+", GREEN], ["+", GREEN], ["-", RED]]  # purchases, in b, slow and worse
    assert shown[4] == ["+", RED]  # slow's load time
    assert shown[6:8] == [["-", GREEN], ["+", RED]]  # tickets, in b and slow
    page.get_by_text("The statistics behind this").first.click()
    risks = page.locator("figure", has_text="What each choice risks")
    assert "Ship slow" not in risks.locator("> svg").text_content()
    assert 'Ruled out by a guardrail, and not drawn: "slow"' in risks.inner_text()
    for part in ("Europe/London", "slow: Pay in one tap", "1, phase 2", "Control's units", "Conversions"):
        assert part in page.locator("main").text_content()


def test_an_arm_has_one_colour_for_every_metric(visit):
    charts = visit("/experiments/arms").locator("figure", has_text="Lift over the control").all()
    strokes = "all => all.map(e => getComputedStyle(e).stroke)"
    first, *others = (chart.locator('[stroke-width="2.5"]').evaluate_all(strokes) for chart in charts)
    assert (len(set(first)), others) == (3, [first, first])


def test_a_project_lists_running_tests_first_and_its_pages_fit_a_phone(visit, example_files, tmp_path):
    shop = shutil.copytree(example_files / "shop", tmp_path / "shop")
    lw.Project.load(shop).refresh(as_of="2026-03-31")
    with server(shop, scratch=tmp_path) as address:
        page = visit("/experiments", at=address, viewport={"width": 360, "height": 640})
        page.wait_for_load_state()
        assert listed(page)[:4] == ["checkout", "new-basket", "search", "bigger-photos"]
        badges = [row(page, f"{name}.toml").locator(".verdict") for name in ("checkout", "guest-checkout")]
        assert [badge.inner_text() for badge in badges] == ["Ship b", "Shipped b"]
        row(page, "checkout.toml").get_by_role("link").click()
        errors = page.locator(".lw-scorecard tr", has_text="within margin").locator('[data-label="Lift"]')
        assert errors.inner_text().startswith("+")
        assert errors.evaluate("e => getComputedStyle(e).color") not in (GREEN, RED)
        assert cut_off(page) == []
        assert "of 9,000 rows of exposures" in page.locator("main").inner_text()  # 18 days of 500
    page.goto("about:blank")
    page.set_content(lw.Project.load(shop).summary().to_html())
    shipped = page.locator(".lw-together", has=page.get_by_role("heading", name="Shipped", exact=True))
    assert shipped.locator("tbody th").all_inner_texts() == ["free-delivery", "guest-checkout", "saved-cards"]
    assert cut_off(page) == []


def test_no_number_breaks_on_a4(visit, tmp_path):
    page = visit("/experiments/arms")
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download the report").click()
    report = saved.value.path().read_text()
    signed = page.locator(".lw-whole").all_text_contents()
    assert_prints_whole(page.pdf(format="A4"), signed)
    page.goto("about:blank")
    page.set_content(report)
    assert_prints_whole(page.pdf(format="A4"), signed)


def test_a_database_that_never_answers_holds_up_only_its_own_experiments(visit, tmp_path, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        url = f"postgresql://analyst@127.0.0.1:{silent.getsockname()[1]}/shop?connect_timeout=600"
        for name in "abcde":
            (tmp_path / f"{name}.toml").write_text(
                f'{experiment_toml(name, "users")}[connection]\nurl = "{url}"'
            )
        (tmp_path / "users.csv").write_text(users_csv())
        (tmp_path / "z.toml").write_text(experiment_toml("z"))
        scratch = tmp_path_factory.mktemp("scratch")
        with server(tmp_path, scratch=scratch) as address:
            page = visit("/experiments", at=address)
            row(page, "z.toml").get_by_text("Ship b").wait_for()
            assert page.locator(".awaited:visible").count() == 5
            waiting, _ = silent.accept()
            for _ in range(6):
                page.reload(wait_until="commit")
                page.locator(".awaited:visible").first.wait_for()
            row(page, "z.toml").get_by_text("Ship b").wait_for()
            assert httpx.get(f"{address}/experiments/z", trust_env=False, timeout=60).status_code == 200
            visit("/", at=address).locator(".lw-banner").wait_for()
            with waiting:  # the page that wanted this has gone, so it is given up
                waiting.settimeout(60)
                while waiting.recv(1000):
                    pass
            page.close()
            eventually(lambda: not any(scratch.iterdir()))
