"""A study's report and a night's page in headless Chromium, offline, each in a moved folder."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import ANY

import av
import numpy as np
import pytest
import torch
from made_up_studies import made_up_study, write_study
from PIL import Image
from playwright.sync_api import sync_playwright

from unfreeze.media.video import VideoClip, write_video
from unfreeze.motion.gate import judge
from unfreeze.motion.meter import Event, Stretch, measure_stream
from unfreeze.motion.target import Target
from unfreeze.study.folder import JobRecord
from unfreeze.study.night import write_night_report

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


@contextmanager
def opened(browser, file):
    with browser.new_context(offline=True, permissions=["clipboard-read"]) as context:
        page, troubles = context.new_page(), []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda sent: sent.url.startswith("file:") or troubles.append(sent.url))
        page.goto(file.as_uri())
        yield page
        assert not troubles


@pytest.fixture
def page(browser, report):
    with opened(browser, report) as page:
        yield page


def shown(page):
    return page.eval_on_selector_all(".card", "all => all.map(one => one.dataset.number - 1)")


def playing(page):
    case = page.locator(".card").first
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
    assert "Unfinished jobs: 1." in page.locator(".reasons").text_content()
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
    changes = [MOTION[n, 1] - MOTION[n, 0] for n in shown(page)]
    assert changes == sorted(changes)


def test_what_help_means_stays_when_another_arm_is_chosen(page):
    page.select_option("[name=measure]", "usable")
    for arm in "12":
        page.select_option("[name=arm]", arm)
        assert page.input_value("[name=measure]") == "usable"


def test_arms_that_differ_in_seed_each_show_their_own(page):
    number = shown(page)[0]
    seeds = page.locator(".card").first.locator(".seed").all_text_contents()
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
        page.locator(".card").nth(cases).wait_for()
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


NAMES = [
    "a #1?.mp4",
    "100% 'b' \"c\" %41.mp4",
    "<img src=x onerror=ran=1>猫.webm",
    os.fsdecode(b"not Unicode \xff.mp4"),
    "animation.gif",
    "prores.mov",
]
TAKES = 500


@pytest.fixture(scope="module")
def night_file(tmp_path_factory):
    """500 takes: one of each name, then the first again. Take 1 has a flash, and take 2 fails.

    Take 3 has every other fault.
    """
    root = tmp_path_factory.mktemp("night")
    (root / "takes").mkdir()
    files = [root / "takes" / name for name in NAMES]
    frames = torch.linspace(0, 1, 16).view(-1, 1, 1, 1).expand(-1, 32, 48, 3)
    for file in files[:-1]:
        write_video(file, frames, 16)
    with av.open(files[-1], "w") as prores:
        stream = prores.add_stream("prores", 16, width=48, height=32, pix_fmt="yuv422p10le")
        for level in range(16):
            prores.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (48, 32), level))))
        prores.mux(stream.encode())
    still = replace(measure_stream(VideoClip(frames, 16)), events=(), verdict="frozen")
    moving = replace(still, verdict="moving", subject_moves=True, object_motion=3.0)
    flashing = replace(moving, object_motion=7.0, events=(Event("flash", 0.5, 0.625),))
    events = (Event("join", 0.4, 0.4), Event("stall", 0.5, 0.75), Event("cut", 0.8, 0.8))
    faulty = replace(moving, frozen=(Stretch(0, 0.25), Stretch(0.5, 0.75)), events=events)
    motions = [moving, flashing, still, faulty, *[moving] * (TAKES - 4)]
    takes = list(zip([*files, *[files[0]] * (TAKES - len(files))], motions, strict=True))
    takes.append((root / "gone.mp4", moving))

    gate = partial(judge, target=Target())
    before = [file.read_bytes() for file in files]
    write_night_report(root / "pages/night.html", takes, [{"error": TEXT}], gate)
    assert [file.read_bytes() for file in files] == before
    assert len(list(root.rglob("*.*"))) == len(files) + 1
    return root.rename(root.with_name("night moved")) / "pages/night.html"


@pytest.fixture
def night(browser, night_file):
    with opened(browser, night_file) as page:
        yield page


def names(night):
    return night.locator(".name").all_text_contents()


def test_takes_of_any_name_and_format_play_and_failed_files_are_listed(night, night_file):
    assert names(night)[:3] == NAMES[:3]
    for card in night.locator(".card").all()[: len(NAMES)]:
        card.scroll_into_view_if_needed()
        video = card.locator("video").element_handle()
        night.wait_for_function("v => v.currentTime > 0 && v.videoWidth == 48", arg=video)
    assert night.locator(".card small:visible").count() == 2
    unreadable, gone = night.locator("#failures li").all_text_contents()
    assert (unreadable, "gone.mp4" in gone) == (TEXT, True)
    assert night.evaluate("window.ran") is None
    assert night.locator(".card").count() < 40
    assert night_file.stat().st_size < 1000 * TAKES


def test_an_event_and_the_plot_seek_the_take(night):
    card = night.locator(".card").nth(1)
    is_at = "([v, t]) => v.paused && Math.abs(v.currentTime - t) < 0.02"
    card.get_by_role("button", name="flash").click()
    night.wait_for_function(is_at, arg=[card.locator("video").element_handle(), 0.5])
    mark, playhead = (card.locator(part).bounding_box() for part in (".marks", ".playhead"))
    assert playhead["x"] == pytest.approx(mark["x"], abs=3)
    card.locator("svg").click(position={"x": 1, "y": 20})
    night.wait_for_function(is_at, arg=[card.locator("video").element_handle(), 0])


def test_each_fault_has_a_line_with_the_option_that_mends_it(night):
    assert night.locator("h1 .fault").text_content() == "Faults in 3."
    cards = night.locator(".card").all()[:4]
    assert [card.locator(".faults li > *").all_text_contents() for card in cards] == [
        [],
        ["flash 0.50 to 0.63 s", "Mend with --fix-flashes"],
        [ANY, "No repair mends it: try another seed"],
        [
            *("late start 0.00 to 0.25 s", "Mend with --trim-frozen"),
            *("join at 0.40 s", "Mend with --fix-flashes"),
            *("stall 0.50 to 0.75 s", "Mend with --trim-frozen"),
            *("cut at 0.80 s", "No repair mends it: try another seed"),
        ],
    ]
    assert cards[1].text_content().count("flash ") == 1


def test_takes_sort_and_filter_and_the_chosen_paths_are_copied(night):
    night.set_viewport_size({"width": 390, "height": 800})
    for order, first in (("object", 1), ("calm", 2), ("given", 0)):
        night.select_option("[name=order]", order)
        assert names(night)[0] == NAMES[first]
    for name, word, take in (
        ("fault", "flash", 1),
        ("gate", "failed", 2),
        ("verdict", "frozen", 2),
    ):
        night.select_option(f"[name={name}]", word)
        assert names(night) == [NAMES[take]]
        night.get_by_role("checkbox").check()
        night.select_option(f"[name={name}]", "")
    night.fill("[name=text]", "PRORES")
    night.get_by_role("button", name="Choose all shown").click()
    night.get_by_role("button", name="Copy 3 paths").click()
    copied = list(map(Path, night.evaluate("navigator.clipboard.readText()").splitlines()))
    assert [(path.is_absolute(), path.name) for path in copied] == [
        (True, NAMES[take]) for take in (1, 2, 5)
    ]
    assert night.evaluate("document.documentElement.scrollWidth") <= 390
