import json

import pytest
from PIL import Image

from unfreeze.study.arms import build_arms
from unfreeze.study.cases import Case, read_cases
from unfreeze.study.folder import Record, open_folder
from unfreeze.study.plan import plan


def node(class_type, **inputs):
    return {"class_type": class_type, "inputs": inputs}


def sampler(model):
    return node("KSamplerAdvanced", model=[model, 0], positive=["start", 0], noise_seed=1, cfg=5)


STOCK = {
    "high": node("UNETLoader", unet_name="high"),
    "low": node("UNETLoader", unet_name="low"),
    "image": node("LoadImage", image="a.png"),
    "text": node("CLIPTextEncode", text="a cat"),
    "start": node("WanImageToVideo", positive=["text", 0], start_image=["image", 0]),
    "schedule": node("BasicScheduler", model=["high", 0]),
    "first": sampler("high"),
    "second": sampler("low"),
}
WITH_ALG = STOCK | {
    "alg": node("ALGPatchModel", model=["high", 0], delay=0.04),
    "first": sampler("alg"),
}


def graph(arm, workflow=STOCK, common=()):
    return build_arms([arm], workflow, common)[0].graph


def patch_on(graph, key):
    return graph[graph[key]["inputs"]["model"][0]]


def test_alg_goes_on_each_samplers_own_model():
    made = graph("fast, duration=0.2")
    for key, model in (("first", "high"), ("second", "low")):
        expected = node("ALGPatchModel", model=[model, 0], mode="fast", duration=0.2)
        assert patch_on(made, key) == expected
    assert made["schedule"] == STOCK["schedule"]


def test_stock_takes_alg_out_and_a_mode_keeps_its_settings():
    assert graph("stock", WITH_ALG, ["ALGPatchModel.delay=0"]) == STOCK
    assert graph("as_is", WITH_ALG) == WITH_ALG
    assert graph("fast", WITH_ALG)["alg"]["inputs"] == WITH_ALG["alg"]["inputs"] | {"mode": "fast"}
    wires = {"model": ["high", 0], "positive": ["start", 0], "negative": ["start", 1], "cfg": 5}
    guided = STOCK | {"guider": node("ALGGuider", **wires, duration=0.1)}
    assert graph("stock", guided)["guider"] == node("CFGGuider", **wires)


def test_the_grid_is_the_papers():
    settings = {
        (alg["duration"], arm.graph[alg["filter"][0]]["inputs"]["factor"], alg["delay"])
        for arm in build_arms(["grid"], WITH_ALG)
        for alg in [arm.graph["alg"]["inputs"]]
    }
    assert settings == {(d, f, 0.04) for d in (0.04, 0.1, 0.2) for f in (1.6, 2.5, 4)}


def test_rope_replaces_alg():
    rope = patch_on(graph("rope,scale_t=1.25", WITH_ALG), "first")
    assert rope["class_type"] == "ScaleROPE"
    assert (rope["inputs"]["model"], rope["inputs"]["scale_t"]) == (["high", 0], 1.25)


def test_a_file_is_an_arm_and_common_settings_reach_it(tmp_path):
    (tmp_path / "rival, v2.json").write_text(json.dumps(WITH_ALG))
    (arm,) = build_arms([f"{tmp_path}/rival, v2.json,second.cfg=1"], STOCK, ["cfg=3"])
    assert arm.name == "rival, v2.json,second.cfg=1"
    assert [arm.graph[key]["inputs"]["cfg"] for key in ("first", "second")] == [3, 1]


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ("ful", "no workflow ful.*Other arms: stock"),
        ("full,duraton=0.2", "no input duraton"),
        ("stock,duration=0.2", "no input duration"),
        ("full,duration=0,2", "duration takes a number"),
        ("stock,seed_offset=x", "whole number"),
        ("as_is", "stock and as_is are the same workflow"),
        ("stock", "Add a different one"),
    ],
)
def test_an_arm_that_would_not_do_what_it_says_is_refused(arm, message):
    with pytest.raises(ValueError, match=message):
        plan([Case()], build_arms(["stock", arm], STOCK), 1, 0)


def test_arms_share_a_seed_and_cases_do_not():
    cases = [Case(digest="a"), Case(digest="b"), Case(digest="c", seed=7)]
    blocks = plan(cases, build_arms(["stock", "full", "stock,seed_offset=9"], STOCK), 2, 0)
    seeds = [[job.graph("x.png")["first"]["inputs"]["noise_seed"] for job in b] for b in blocks]
    assert all(stock == full == other - 9 for stock, full, other in seeds)
    assert len({row[0] for row in seeds}) == 6
    assert (seeds[2][0], seeds[5][0]) == (7, 8)


def test_a_larger_study_keeps_its_jobs_and_a_changed_workflow_keeps_none():
    def keys(digests, arms, seeds, common=()):
        blocks = plan([Case(digest=d) for d in digests], build_arms(arms, STOCK, common), seeds, 0)
        return {job.key for block in blocks for job in block}

    small = keys("b", ["stock", "full"], 1)
    assert small < keys("ab", ["stock", "modes"], 2)
    assert not small & keys("b", ["stock", "full"], 1, ["cfg=4"])


@pytest.fixture
def pictures(tmp_path):
    for shade, name in enumerate(["a dog.PNG", "b.jpg", ".hidden.png"]):
        Image.new("RGB", (32, 32), (shade, 0, 0)).save(tmp_path / name)
    (tmp_path / "b.txt").write_text("a café\r\n", encoding="utf-8-sig")
    return tmp_path


def test_a_folder_and_a_csv_give_the_same_cases(pictures):
    (pictures / "c.csv").write_text(
        "Image;Prompt\na dog.PNG;\nb.jpg;a café\nb.jpg;a café\n", "utf-8"
    )
    cases = read_cases(pictures, "{name} runs", True)
    assert [case.prompt for case in cases] == ["a dog runs", "a café"]
    assert read_cases(pictures / "c.csv", "{name} runs", True) == cases


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.jpg,,", "line 2 has no prompt"),
        ("gone.png,x,", "line 2: there is no picture"),
        ("b.txt,x,", "cannot be read as a picture"),
        ("b.jpg,x,1.2E+15", "line 2: the seed"),
        ("b.jpg,x,1.000", "line 2: the seed"),
    ],
)
def test_a_bad_row_is_named(pictures, row, message):
    (pictures / "c.csv").write_text(f"image,prompt,seed\n{row}\n")
    with pytest.raises((ValueError, OSError), match=message):
        read_cases(pictures / "c.csv", None, True)


def test_a_folder_that_is_foreign_busy_or_newer_is_refused(pictures):
    def enter(path):
        with open_folder(path):
            pass

    with pytest.raises(FileExistsError, match="not a study's"):
        enter(pictures)
    with open_folder(pictures / "out"), pytest.raises(FileExistsError, match="Another study"):
        enter(pictures / "out")
    (pictures / "out/study.json").write_text('{"format": "unfreeze study", "version": 2}')
    with pytest.raises(ValueError, match="newer Unfreeze"):
        enter(pictures / "out")


def test_a_job_with_a_damaged_record_or_no_clip_is_run_again(tmp_path):
    job = plan([Case()], build_arms(["stock", "full"], STOCK), 1, 0)[0][0]
    with open_folder(tmp_path) as folder:
        folder.write(job, Record("gone.mp4"))
        assert folder.read(job) == Record()
        (tmp_path / "jobs" / f"{job.key}.json").write_text('{"clip": "a')
        assert folder.read(job) == Record()
