"""The study's report in headless Chromium, with the network off."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from made_up_studies import made_up_study
from PIL import Image
from playwright.sync_api import sync_playwright

from unfreeze.media.video import write_video
from unfreeze.study.folder import Record, open_folder
from unfreeze.study.scoring import Scorer
from unfreeze.study.write_up import write_up

TEXT = '</p></title><script>window.ran = 1</script><img src=x onerror="window.ran = 1"> $& 猫'


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    write_video(root / "a.mp4", torch.rand(8, 32, 48, 3), 8)
    scores = np.random.default_rng(0).normal([3, 3, 6], 0.3, (30, 3))
    blocks, records = made_up_study(scores)
    records["1-1"] = Record(error=TEXT)
    with open_folder(root / "study") as folder:
        for name in ("clips", "images"):
            (folder.root / name).mkdir()
        for block in blocks:
            case = replace(block[0].case, prompt=TEXT, image=Path("<b>a.png"))
            block[:] = [replace(job, case=case) for job in block]
            block[2] = replace(block[2], arm=replace(block[2].arm, name=TEXT))
            Image.new("RGB", (48, 32)).save(folder.start_image(block[0]))
            for job in block:
                shutil.copy(root / "a.mp4", folder.playable(job))
                folder.write(job, replace(records[job.key], clip=f"{job.key}.mp4"))
        write_up(blocks, Scorer(folder, "none", None), TEXT)
    # It must survive being sent to someone else.
    return (root / "study").rename(root / "moved #1") / "report.html", np.delete(scores, 1, axis=0)


@pytest.fixture(scope="module")
def page(report):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.goto(report[0].as_uri())
        yield page
        browser.close()


def test_users_text_stays_text(page):
    assert page.locator(".prompt").first.text_content() == TEXT
    assert page.locator("h1").text_content() == f"Recommended: {TEXT}"
    assert page.locator(".missing").text_content() == TEXT
    assert page.locator("script").count() == 1
    assert page.evaluate("window.ran") is None


def test_the_table_and_the_plot_show_the_results(page, report):
    cell = page.locator("tr.recommended td").first
    assert cell.text_content().startswith(f"{report[1][:, 2].mean():.2f} ")
    assert page.locator("td .differs").count() == cell.locator(".differs").count() == 1
    assert "Unfinished: 1 of 30" in page.locator(".notes").text_content()
    baseline, winner = (page.locator(f".arm.{kind}") for kind in ("baseline", "recommended"))
    assert winner.bounding_box()["y"] < baseline.bounding_box()["y"] - 100


def test_clips_play_side_by_side_and_only_while_in_view(page):
    block = page.locator(".block").last
    block.scroll_into_view_if_needed()
    page.wait_for_function(
        "block => [...block.querySelectorAll('video')].every(v => v.currentTime > 0)"
        " && block.querySelector('img').naturalWidth === 48",
        arg=block.element_handle(),
    )
    boxes = [video.bounding_box() for video in block.locator("video").all()]
    assert len({box["x"] for box in boxes}) == 3
    assert len({box["y"] for box in boxes}) == 1
    assert page.locator("video[src]").count() < 20


def test_nothing_comes_from_the_network(page):
    links = page.eval_on_selector_all("[src], [href]", "all => all.map(e => e.src || e.href)")
    assert {link.split(":")[0] for link in links} == {"file"}
