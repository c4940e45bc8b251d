import shutil

import pytest
import yaml
from pages import Page
from playwright.sync_api import sync_playwright
from support import LEARN, ROOT, SPEED, store_result

from scalestudy.cli.main import main

pytestmark = [pytest.mark.slow, pytest.mark.needs("chromium", programs=["chromium"])]

MARKUP = "<img src=x onerror=alert(1)> $a^b$"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def open_offline(browser, path):
    """On a laptop's screen, where all of the first screen must fit, in no more than 120 words."""
    page, events = browser.new_page(offline=True, viewport={"width": 1280, "height": 800}), []
    for kind in ("request", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.goto(path.as_uri())
    assert [event.url for event in events] == [path.as_uri()]
    assert page.evaluate("first.getBoundingClientRect().bottom <= innerHeight")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    prose = page.locator("h1, #verdict, #loss, #concerns, #figures p").all_inner_texts()
    assert len(" ".join(prose).split()) <= 120
    assert Page.at(path).broken_links == []
    return page


@pytest.fixture
def opened(browser):
    def open_report(folder):
        assert main(["report"]) == 0
        return open_offline(browser, folder.report)

    return open_report


def test_a_browser_shows_the_verdict_plots_and_failures(here, opened):
    speed = SPEED | {"devices": [2, 4], "repeats": 2}
    learn = LEARN | {"devices": 2, "target": {"val_accuracy": 0.8}}
    folder = here({"name": "trial", "experiments": {MARKUP: speed, "learn": learn}, "what_if": {"devices": 8}})
    for cell in folder.cells().values():
        broken = (cell.devices, cell.seed) == (2, 1)
        status = "failed" if broken else "done"
        store_result(cell, speed=100 * cell.devices**0.5 + cell.seed / 10, status=status, parameters=80_000)
    page = opened(folder)

    assert page.locator("#verdict").inner_text().startswith("Run lenet on 1 device at a global batch of 32: on 2")
    assert page.locator("#concerns li").first.inner_text().startswith("1 cell failed.")
    for words in ("ideal", "predicted, with its 90% range", "speedup to target"):
        assert words in page.locator("#chart").text_content()
    assert "4 devices process 200 samples/s, 2.0 times as fast as one" in page.locator("body").inner_text()
    assert "model: [alexnet, inceptionv3]" in page.locator("#gaps").text_content()
    assert page.locator("#about-heavy, #about-diagnosis").count() == 0
    assert "1 cell failed, out of" in page.locator(".checks .failed").last.inner_text()
    assert page.locator("#scaling .series").first.inner_text().startswith(f"{MARKUP}: lenet, allreduce, weak")
    scaling, learning, predicted = page.locator("figure").all()
    for words in ("ideal", "Speedup", "Efficiency", "baseline 100 samples/s", "learn: ", MARKUP):
        assert words in scaling.text_content()
    assert "Validation accuracy" in learning.text_content()
    assert learning.locator("svg").bounding_box()["height"] > 200
    assert "predicted, same hardware" in predicted.text_content()
    assert page.locator("pre").inner_text() == "<i>Boom</i>"
    assert page.locator("#cells a").count() == page.locator("#cells").text_content().count("--force") == 8

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})  # A4 within its margins.
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("#gaps .paste").first.is_visible()


def test_the_pointer_over_a_point_of_the_chart_finds_its_exact_value(browser, tmp_path):
    flags = ["--out", str(tmp_path), "--devices", "128", "--device", "P40"]
    assert main(["audit", str(ROOT / "examples/mxnet-2016.csv"), *flags]) == 0
    page = open_offline(browser, tmp_path / "report.html")
    # AlexNet's markers are the only filled ones of the first colour. The rightmost is that of 256 GPUs.
    markers = page.locator('#chart use[style^="fill: #0072b2"]').all()
    box = max((marker.bounding_box() for marker in markers), key=lambda box: box["x"])
    middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    hint = page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", middle)
    assert hint == f"alexnet on 256 GPUs, speedup: {61938.36 / 457.07:.3f}"
    assert page.locator("#figures td", has_text="112.4x").get_attribute("title") == f"{3416.2 / 30.4:.3f}"


@pytest.mark.parametrize(
    ("experiment", "cells"),
    [(SPEED, 1), (SPEED | {"devices": [2, 4, 8, 16], "batch": list(range(1, 101)), "repeats": 2}, 1000)],
)
def test_it_stays_short_with_one_cell_and_with_a_thousand(here, opened, experiment, cells):
    folder = here({"name": "trial", "experiments": {"speed": experiment}})
    for cell in folder.cells().values():
        store_result(cell, speed=100 * cell.devices**0.9 + cell.seed)
    page = opened(folder)
    assert page.locator("#cells tr.note").count() == cells
    assert page.evaluate("document.documentElement.scrollHeight") < 12 * 768


def test_one_click_selects_all_the_lines_of_config_that_settle_a_doubt(here, opened):
    folder = here({"name": "trial", "experiments": {"speed": SPEED | {"devices": 2}}, "what_if": {"devices": 4}})
    for cell in folder.cells().values():
        store_result(cell, speed=100 * cell.devices**0.95)
    page = opened(folder)
    doubt = page.locator("#concerns li", has_text="has to guess the network")
    for folded in (*page.locator("#concerns > details > summary").all(), doubt.locator("summary")):
        folded.click()
    doubt.locator(".paste").click()
    pasted = yaml.safe_load(page.evaluate("getSelection().toString()"))
    assert (pasted["experiments"]["links"]["measure"], pasted["hardware"]) == ("network", {"devices_per_node": 2})
