"""The study's report in headless Chromium, with the network off: 1,000 cases, in a moved folder."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up_studies import made_up_study, write_study
from PIL import Image
from playwright.sync_api import sync_playwright

from unfreeze.media.video import write_video
from unfreeze.study.folder import JobRecord

TEXT = '</p></title></script><script>ran = 1</script><img src=x onerror="ran = 1"> $& {{ 1 }} 猫'
CASES = 1000
MOTION = np.random.default_rng(0).normal([3, 3, 4], 0.6, (CASES, 3))
GAINS = MOTION[:, 2] - MOTION[:, 0]
FROZEN = MOTION < 2.5
TIMES = "section => [...section.querySelectorAll('video')].map(video => video.currentTime)"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    clips = []
    for frames in (16, 8, 16):  # a repair can make a clip shorter
        write_video(
            root / "a.mp4", torch.linspace(0, 1, frames).view(-1, 1, 1, 1).expand(-1, 32, 48, 3), 16
        )
        clips.append((root / "a.mp4").read_bytes())
    verdicts = np.where(FROZEN, "frozen", "moving").tolist()
    images = [n % 20 for n in range(CASES)]
    manifest, records = made_up_study(MOTION, images, verdict=verdicts, passed=(~FROZEN).tolist())
    records["1-1"] = JobRecord(error=TEXT)
    manifest.arms[2] = replace(manifest.arms[2], name=TEXT, seed_offset=2**63)
    manifest.arms[1].ask = {"object_motion": [4, 6]}
    manifest.blocks = [replace(b, prompt=TEXT, image=f"<b>{b.digest}.png") for b in manifest.blocks]
    manifest.commands.append({"text": TEXT, "date": "", "version": ""})
    (root / "study/images").mkdir(parents=True)
    for image in set(images):
        Image.new("RGB", (48, 32)).save(root / f"study/images/{image}.jpg")
    write_study(root / "study", manifest, records, lambda key: clips[int(key[-1])], "<i>mine")
    # It must survive being sent to someone else.
    return (root / "study").rename(root / "moved #1") / "report.html"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, report):
    with browser.new_context(offline=True) as context:
        page, troubles = context.new_page(), []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda sent: sent.url.startswith("file:") or troubles.append(sent.url))
        page.goto(report.as_uri())
        yield page
        assert not troubles


def shown(page):
    return page.eval_on_selector_all(".case", "all => all.map(one => one.dataset.number - 1)")


def playing(page):
    case = page.locator(".case").first
    case.scroll_into_view_if_needed()
    started = "section => [...section.querySelectorAll('video')].every(v => v.currentTime > 0)"
    page.wait_for_function(started, arg=case.element_handle())
    return case


def test_users_text_stays_text(page):
    page.select_option("[name=order]", "number")
    for selector in (".prompt", ".missing", "code", ".chosen b", "[name=arm] :checked"):
        assert page.locator(selector).first.text_content() == TEXT
    assert page.locator("h1").text_content() == f"Recommended: {TEXT}"
    assert page.locator(".name").first.text_content() == "Case 1, <b>0.png"
    assert page.locator("script").count() == 2
    assert page.evaluate("window.ran") is None


def test_the_headline_table_and_plot_show_the_results(page):
    usable = (~FROZEN[:, 0]).sum()
    assert page.locator(".tallies span").first.text_content() == (
        f"{usable} of 1000 takes usable ({usable / CASES:.0%}), "
        f"{10 * CASES / usable:.0f} s for each usable take, "
        f"object motion {MOTION[:, 0].mean():.2f}"
    )
    assert "Unfinished: 1 of 3000" in page.locator(".notes").text_content()
    page.click("#figures summary")
    cell = page.locator("tr.recommended td").first
    assert cell.text_content().startswith(f"{MOTION[:, 2].mean():.2f} ")
    assert cell.locator(".differs").count() == 1
    baseline, winner = (page.locator(f".arm.{kind}") for kind in ("baseline", "recommended"))
    assert winner.bounding_box()["y"] < baseline.bounding_box()["y"] - 100


def test_the_best_and_worst_come_first_and_cases_sort_and_filter(page):
    worst_first = np.argsort(GAINS).tolist()
    assert shown(page)[:7] == [*worst_first[:-4:-1], *worst_first[:3], worst_first[-4]]
    page.select_option("[name=order]", "worst")
    assert shown(page)[:12] == worst_first[:12]
    page.select_option("[name=baselineVerdict]", "frozen")
    page.select_option("[name=verdict]", "usable")
    rescued = [n for n in worst_first if FROZEN[n, 0] and not FROZEN[n, 2]]
    assert shown(page)[:12] == rescued[:12]
    assert page.locator("#count").text_content().startswith(f"{len(rescued)} of 1000 cases.")
    page.select_option("[name=arm]", "1")
    assert page.input_value("[name=measure]") == "hits"
    page.select_option("[name=measure]", "object_motion")
    changes = [MOTION[n, 1] - MOTION[n, 0] for n in shown(page)]
    assert changes == sorted(changes)


def test_arms_that_differ_in_seed_each_show_their_own(page):
    number = shown(page)[0]
    seeds = page.locator(".case").first.locator(".seed").all_text_contents()
    assert seeds == [f"seed {number + offset}" for offset in (0, 2**63, 0)]


def test_clips_play_in_step_loop_after_loop_beside_the_start_image(page):
    case = playing(page)
    assert case.locator("img").evaluate("image => image.naturalWidth") == 48
    assert len({item.bounding_box()["y"] for item in case.locator("video, img").all()}) == 1
    case.locator("video").nth(1).evaluate("video => { video.currentTime = 0 }")  # knocked behind
    loops = case.evaluate(
        f"""async section => {{
            const loops = [[]];
            while (loops.length < 5) {{
                await new Promise(requestAnimationFrame);
                const times = ({TIMES})(section);
                if (times[0] < loops.at(-1).at(-1)?.[0] - 0.3) loops.push([]);
                loops.at(-1).push(times);
            }}
            return loops;
        }}"""
    )
    for first, second, short in (np.transpose(times) for times in loops[1:4]):
        assert first.max() > 0.6
        assert np.median(abs(second - first)) < 1 / 16
        assert np.median(abs(short - first.clip(max=0.5))) < 1 / 16


def test_one_control_pauses_and_scrubs_them_all(page):
    case = playing(page)
    case.get_by_role("button", name="Pause").click()
    assert case.locator("video").evaluate_all("all => all.every(video => video.paused)")
    for time, wanted in (("0.25", [0.25] * 3), ("0.8", [0.8, 0.8, 0.5])):
        case.get_by_role("slider").fill(time)
        assert case.evaluate(TIMES) == pytest.approx(wanted, abs=0.01)
    case.get_by_role("button", name="Play").click()
    page.wait_for_function(f"s => ({TIMES})(s)[2] < 0.5", arg=case.element_handle())


def test_only_what_is_near_the_view_is_built_and_loaded(page):
    assert page.locator("*").count() < 1500
    for cases in (20, 30):
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        page.locator(".case").nth(cases).wait_for()
    playing(page)
    assert page.locator("video[src]").count() < 20


def test_it_reads_at_390_px(page):
    page.set_viewport_size({"width": 390, "height": 800})
    for summary in page.locator("summary").all():
        summary.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    baseline, chosen, _ = (v.bounding_box() for v in playing(page).locator("video").all())
    assert baseline["y"] == chosen["y"]
    assert chosen["width"] > 160
