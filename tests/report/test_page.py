import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import LEARN, SPEED, store_result

from scalestudy.cli.main import main

pytestmark = [pytest.mark.slow, pytest.mark.needs("chromium", programs=["chromium"])]

MARKUP = "<img src=x onerror=alert(1)> $a^b$"


def test_a_browser_shows_the_answers_plots_and_failures_offline(here):
    speed = SPEED | {"devices": [2, 4], "repeats": 2}
    learn = LEARN | {"devices": 2, "target": {"val_accuracy": 0.8}}
    folder = here({"name": "trial", "experiments": {MARKUP: speed, "learn": learn}})
    for cell in folder.cells().values():
        broken = (cell.devices, cell.seed) == (2, 1)
        store_result(cell, speed=100 * cell.devices**0.5 + cell.seed / 10, status="failed" if broken else "done")
    assert main(["report"]) == 0

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        events = []
        for kind in ("request", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(folder.report.as_uri())

        assert [event.url for event in events] == [folder.report.as_uri()]
        answer = page.locator("li").first.inner_text()
        assert answer.startswith(f"{MARKUP}: lenet, allreduce, weak")
        assert "on synthetic data: 2.00x (1.99x to 2.01x) the baseline's 100 samples/s" in answer
        scaling, _, learning = page.locator("figure").all()
        for words in ("ideal", "Speedup", "Efficiency", "baseline 100 samples/s"):
            assert words in scaling.text_content()
        assert "Validation accuracy" in learning.text_content()
        assert learning.locator("svg").bounding_box()["height"] > 200
        assert page.locator("pre").inner_text() == "<i>Boom</i>"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
