"""Reports in headless Chromium. Under RADLOOM_REQUIRE_BROWSER, its absence is a failure and not a skip."""

import os
import shutil
from html import escape

import numpy as np
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_outcome, make_synthetic_table

import radloom
from radloom.datasets.tissue_cohort import write_phantom_cohort
from radloom.report.pages.associations import render_associations
from radloom.report.pages.external_validation import render_evaluation
from radloom.report.pages.study import render_report
from radloom.report.pages.tissue import render_tissue_report

UNSAFE_NAME = "<img src=x onerror=alert(1)> $a^$ 腫瘍"
PRINTED_WIDTH = 688  # A4 less the margins, in CSS pixels.


@pytest.fixture(scope="module")
def browser():
    stop = pytest.fail if os.environ.get("RADLOOM_REQUIRE_BROWSER") else pytest.skip
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        stop("playwright is not installed")
    if not (program := shutil.which(os.environ.get("RADLOOM_BROWSER", "chromium"))):
        stop("chromium is not on the PATH, and RADLOOM_BROWSER names no other")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def show_report(browser, tmp_path):
    """Opens a report, and at the end fails if it complained or asked for anything."""
    page, path, events = browser.new_page(offline=True), tmp_path / "page.html", []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))

    def open_report(report):
        path.write_text(report.html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert events == []


def run_study(kind, **options):
    table = make_synthetic_table(60).assign(site=["north", UNSAFE_NAME, "south"] * 20)
    if kind != "binary":
        table = table.assign(**make_synthetic_outcome(kind, table[FEATURES[0]], np.random.default_rng(0)))
    table = table.replace("middle", UNSAFE_NAME).rename(columns={FEATURES[0]: f"{UNSAFE_NAME}__stat_mean"})
    grid = {"keep": [1, 2, 3], "normalise": ["zscore", "robust"]}
    plan = QUICK["validation"] | {"permutations": 0}
    options = {"grid": grid, "validation": plan, "time": "days" if kind == "survival" else None} | options
    return radloom.model(table, "outcome", site="site", jobs=1, **options), table


def check_layout(page):
    links = page.locator("nav a").evaluate_all("links => links.map(link => link.hash)")
    assert [page.locator(f"h2[id='{link[1:]}']").count() for link in links] == [1] * len(links) != []
    assert page.locator("img").count() == 0
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open], .screen)").count() == 0
    for media, width in (("screen", 1280), ("print", PRINTED_WIDTH)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous", "survival"])
def test_a_study_and_its_external_validation(kind, show_report):
    result, table = run_study(kind)
    page = show_report(render_report(result))
    assert page.locator("svg text", has_text="$a^$ 腫瘍").count() > 0
    check_layout(page)
    shifted = table.assign(
        **{name: table[name] * 1.001 for name in result.model.card.columns if name in table}
    )
    analysis = radloom.evaluate(result.model, shifted, site="site")
    check_layout(show_report(render_evaluation(analysis, UNSAFE_NAME)))
    assert escape(UNSAFE_NAME) in analysis._repr_html_()


def test_associations_and_tissue(show_report, tmp_path):
    table = make_synthetic_table()
    analysis = radloom.associate(
        table.drop(columns="outcome"), table.iloc[:, :2].rename(columns={"outcome": UNSAFE_NAME}), jobs=1
    )
    check_layout(show_report(render_associations(analysis)))
    assert escape(UNSAFE_NAME) in analysis._repr_html_()
    write_phantom_cohort(tmp_path, n_training=1, n_treated=1)
    maps = radloom.apply_tissue(radloom.ThresholdTree(), tmp_path / "treated.csv", jobs=1)
    check_layout(show_report(render_tissue_report(None, maps)))
    assert "high_adc" in maps._repr_html_()


def test_a_long_table_is_sorted_and_filtered(show_report):
    result, _ = run_study("binary", grid={"keep": [1, 2, 3], "classify": ["lda", "ridge", "svm", "tree"]})
    page = show_report(render_report(result))
    table = page.locator("[data-name=leading_candidates]")

    def get_ranks():
        return [*map(int, table.locator("tbody tr:visible td:first-child").all_inner_texts())]

    table.get_by_text("Rank").click()
    assert get_ranks() == list(range(12, 0, -1))
    table.get_by_text("Rank").press("Enter")
    assert get_ranks() == list(range(1, 13))
    search = page.locator(".filter:has(+ * > [data-name=leading_candidates]) input")
    search.fill("SVM")
    assert get_ranks() == list(result.leaderboard.query("classify == 'svm'")["rank"])
    search.fill("")
    assert len(get_ranks()) == 12
