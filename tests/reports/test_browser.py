"""The pages in Chromium, offline. Set CHROMIUM to its path if it is not on PATH."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from saved_runs import HOSTILE, awareness_results, run_with_hostile_text, write_awareness

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SCREENS = pytest.mark.parametrize(("width", "scheme"), [(375, "dark"), (1280, "light")])

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser, width, scheme):
    """Afterwards, it checks what must hold of every page."""
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def opened(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield opened
    assert faults == []
    assert page.evaluate("window.hacked") is None
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    brightness = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].partition(",")[0])
    assert (brightness < 128) == (scheme == "dark")
    page.close()


@SCREENS
def test_a_report_plots_filters_and_opens_a_sample_by_keyboard(write, cli, visit):
    run_with_hostile_text(write)
    page = visit(cli("report", "out")[1].strip())
    expect(page.locator("h1")).to_contain_text("<script>window.hacked=1</script> | =1+1 a_b_ [bold]")
    figure = page.locator("figure").first
    figure.scroll_into_view_if_needed()
    expect(figure.locator("svg")).to_contain_text("layer steered")
    with page.expect_download() as download:
        figure.get_by_role("button", name="as SVG").press("Enter")
    assert "layer steered" in Path(download.value.path()).read_text(encoding="utf-8")

    expect(page.get_by_role("status")).to_have_text("1–25 of 72 samples")
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.get_by_role("status")).to_have_text("26–50 of 72 samples")
    page.get_by_role("searchbox").press_sequentially("HACKED")
    expect(page.get_by_role("status")).to_have_text("1–9 of 9 samples")
    for key in "Tab", "ArrowDown", "Tab", "End":
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text("1–2 of 2 samples")
    page.locator(".sample > summary").first.press("Enter")
    steered, clean = page.locator(".side").nth(0), page.locator(".side").nth(1)
    assert steered.locator(".reply").text_content() == HOSTILE
    expect(steered).to_contain_text("steered, layer 2, strength 1")
    expect(clean).to_contain_text("clean reply")
    expect(clean.locator(".reason")).to_contain_text("length: words")


@SCREENS
def test_a_board_sorts_filters_and_shows_provenance_by_keyboard(cli, tiny_folder, visit):
    real = awareness_results(tiny_folder, "real")
    write_awareness(real, "runs", "first", detected=0.9, identified=None)
    write_awareness(real, "runs", HOSTILE, detected=0.6, identified=0.1)
    write_awareness(real, "runs", "third", detected=0.3, identified=0.3)
    write_awareness(real, "runs", "always yes", detected=1, identified=0.2, false_positive=1)
    assert cli("leaderboard", "runs", "-o", "site")[0] == 0
    page = visit("site/index.html")

    def order():
        return [name.split()[0][:8] for name in page.locator(".board .entrant:visible").all_inner_texts()]

    assert order() == ["first", "<script>", "third", "always"]
    page.get_by_role("button", name="Identified").press("Enter")
    assert order() == ["third", "always", "<script>", "first"]
    page.keyboard.press("Space")
    assert order() == ["<script>", "always", "third", "first"]
    page.get_by_label("Rows").press("ArrowDown")
    assert order() == ["<script>", "third", "first"]
    page.get_by_role("searchbox").press_sequentially("THI")
    assert order() == ["third"]
    page.locator(".board summary:visible").press("Enter")
    expect(page.locator(".board code:visible")).to_contain_text("--tasks awareness_ood --limit 1")
    page.locator("figure").scroll_into_view_if_needed()
    expect(page.locator("figure svg")).to_contain_text("always yes")
