"""Report pages in headless Chromium: offline, free of errors, and legible at any width and in either scheme."""

import contextlib

import pytest

from support import tool
from support.browser import Browser
from support.pages import Page
from support.recordings import Recording

HOSTILE = "<img src=x onerror=alert(1)>"
TEXTS = "[...document.querySelectorAll('svg text')].filter(text => text.getClientRects().length)"
# The texts that stick out of their chart, or that overlap another.
MISPLACED = TEXTS + """.filter((text, _, all) => {
    const own = text.getBoundingClientRect(), chart = text.ownerSVGElement.getBoundingClientRect();
    const outside = own.left < chart.left - 1 || own.right > chart.right + 1 || own.bottom > chart.bottom + 1;
    return outside || all.some(other => {
        const box = other.getBoundingClientRect();
        return other != text && Math.min(own.right, box.right) - Math.max(own.left, box.left) > 1
            && Math.min(own.bottom, box.bottom) - Math.max(own.top, box.top) > 3;
    });
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("profile"))) as opened:
        yield opened


def check_page(browser, page):
    browser.open(page)
    for width in (1200, 375):
        browser.view(width)
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        assert browser.evaluate(MISPLACED) == []
        assert min(browser.evaluate(f"{TEXTS}.map(text => text.getScreenCTM()).map(m => Math.hypot(m.a, m.b))")) > 0.9
    browser.view(1200)
    for shown in (TEXTS, "[...document.querySelectorAll('td')]"):
        assert any(HOSTILE in text for text in browser.evaluate(f"{shown}.map(element => element.textContent)"))
    assert browser.evaluate("document.querySelectorAll('img, script').length") == 0
    for scheme, media, paper in (("light", "screen", 255), ("dark", "screen", 21), ("dark", "print", 255)):
        browser.view(1200, scheme, media)
        colours = browser.evaluate("[getComputedStyle(document.body).backgroundColor, "
                                   "getComputedStyle(document.querySelector('svg rect')).fill]")
        assert all(colour.startswith(f"rgb({paper},") for colour in colours)
    assert browser.reported("Log.entryAdded") == browser.reported("Runtime.exceptionThrown") == []
    assert [sent["request"]["url"] for sent in browser.reported("Network.requestWillBeSent")] == [page.as_uri()]


@pytest.mark.lasts(10)
def test_the_page_of_a_recording(cli, browser, tmp_path):
    recording = Recording(tmp_path / "out", HOSTILE)
    recording.record("start", 0, period_ms=1000, program=HOSTILE, version=HOSTILE, host={"kernel": HOSTILE})
    recording.record("mark", 2, name=HOSTILE).record("mark", 19.9, name="a late phase")
    for second in (*range(1, 10), *range(12, 21)):
        for target in (HOSTILE, "</svg></style>'&amp;%s\uffff", "/kubepods/" + "0123456789abcdef" * 20, "容器" * 40):
            recording.row("energy", second, target, pkg_uj=10 ** 6)
        recording.ticks([second])
    cli("report", "out", "-o", "page.html", "--figures", ".", "--carbon", "56")
    check_page(browser, tmp_path / "page.html")
    for figure in ("power-pkg.svg", "top-workloads.svg"):
        browser.open(tmp_path / figure)
        assert HOSTILE in browser.evaluate(f"{TEXTS}.map(text => text.textContent)")
        assert browser.evaluate("document.querySelector('parsererror')") is None


def test_the_page_of_a_comparison(cli, browser, cgroup, tmp_path):
    result = cli("compare", "--runs", "3", "--warmup", "0", "--rest", "0", "--seed", "7", "--html", "page.html",
                 f"{tool('burn')} -m 20", f"true '{HOSTILE}'", config={"cgroup_basepath": cgroup})
    check_page(browser, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert " ".join(result.stdout.split("\n\n")[-1].split()) in page.text
    assert "run 3 times after 0 warm-up runs" in page.text and "seed 7" in page.text
    assert [row["runs"] for row in page.rows("command")] == ["3", "3"]
    assert browser.evaluate("document.querySelector('svg').querySelectorAll('circle').length") == 6
