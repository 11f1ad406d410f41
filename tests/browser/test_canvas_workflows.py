"""Our workflows and ComfyUI's own templates: opened in Chromium, then run through the queue."""

import json
import re
from importlib.resources import files
from itertools import combinations

import pytest
import requests
from canvas_page import WINDOW
from servers import shared_server
from stand_ins import passes_by_step, shrink, steps_of

from unfreeze.client.server import PACK_NAME
from unfreeze.client.workflow import (
    WORKFLOWS,
    load_workflow,
    shipped_workflows,
    with_inputs,
    with_setting,
)

TEMPLATES = files("comfyui_workflow_templates_json") / "templates"
OUR_TEMPLATES = sorted(file.stem for file in WORKFLOWS.glob("*.json"))
TAKES_THE_MODEL = ("KSampler", "KSamplerAdvanced", "SamplerCustom", "CFGGuider", "BasicGuider")

# Tiny family, filtered steps as reported, and passes at each step as the model counted them.
SHIPPED = {
    "wan21": ("wan21", "1-10 of 50", [3] * 10 + [2] * 40),
    "wan21_guider": ("wan21", "1-10 of 50", [3] * 10 + [2] * 40),
    "wan22": ("wan22", "3-7 of 50", [2] * 2 + [3] * 5 + [2] * 43),
    "wan22_prompt_rewrite": ("wan22", "3-7 of 50", [2] * 2 + [3] * 5 + [2] * 43),
    "wan22_4step": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "wan22_compare": ("wan22", "1 of 4", None),  # the host picks the order of the two arms
    "wan22_still_camera": ("wan22", "2-3 of 20", None),  # the scout picks how many drafts
    "wan22_5b": ("wan22_5b", "1-5 of 20", [3] * 5 + [2] * 15),
    "wan22_dials": ("wan22", "1 of 4", None),  # the sampler picks how many drafts
    "wan22_keep_good_takes": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "wan22_retry": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "wan22_long_shot": ("wan22", "1 of 4", [6, 2, 2, 2] * 3),
    "cogvideox": ("cogvideox", "1-2 of 50", [3] * 2 + [2] * 48),
    "ltx23_dials": ("ltx23", None, None),
    "ltx_video": ("ltxv", "1-3 of 30", [3] * 3 + [2] * 27),
    "ltx23": ("ltx23", "1-5 of 8", [3] * 5 + [1] * 3 + [1] * 3),
    "hunyuan15": ("hunyuan15", "1 of 20", [3] + [2] * 19),
}
# The noise that the paper's windows span: steps 1-10 and 3-7 of 50, at shift 5.
WAN21_NOISE, WAN22_NOISE = (
    [5 * t / (1 + 4 * t) for t in ends] for ends in ((1, 0.8), (0.96, 0.86))
)
PAPERS_NOISE = dict.fromkeys(["wan21", "ltx23"], WAN21_NOISE)
PAPERS_NOISE |= dict.fromkeys(["wan22", "wan22_4step", "wan22_5b"], WAN22_NOISE)
OFFICIAL = {
    "image_to_video_wan": ("wan21", "1-2 of 20", [3] * 2 + [2] * 18),
    "video_wan2_2_14B_i2v": ("wan22", "1-2 of 20", [3] * 2 + [2] * 18),
    "video_wan2_2_14B_i2v in 4 steps": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "video_wan2_2_14B_flf2v": ("wan22", "1-2 of 20", [3] * 2 + [2] * 18),
    "video_wan2_2_5B_ti2v": ("wan22_5b", "1-2 of 20", [3] * 2 + [2] * 18),
    "ltxv_image_to_video": ("ltxv", "1-3 of 30", [3] * 3 + [2] * 27),
    "video_ltx2_3_i2v": ("ltx23", "1 of 8", [3] + [1] * 7 + [1] * 3),
    "video_hunyuan_video_1.5_720p_i2v": ("hunyuan15", "1-2 of 20", [3] * 2 + [2] * 18),
    "video_kandinsky5_i2v": ("kandinsky5", "1-5 of 50", [3] * 5 + [2] * 45),
    "video_minimax_h3_i2v": ("minimax_h3", "1-2 of 20", [1] * 20),
}


def filtered_steps(texts):
    return re.findall(r"filtered steps? ([\d-]+ of \d+)", "\n".join(texts))


def overlap(a, b):
    return all(a[i] < b[i] + b[i + 2] and b[i] < a[i] + a[i + 2] for i in (1, 2))


def inside(a, b):
    return all(b[i] <= a[i] and a[i] + a[i + 2] <= b[i] + b[i + 2] for i in (1, 2))


def small(name):
    graph = load_workflow(name)
    if name == "repair_video":
        return with_setting(graph, "LoadVideo.file", "example.mp4")
    if name in ("wan22_retry", "wan22_keep_good_takes"):
        return with_setting(with_frozen_take(name), "MotionGate.min_object", "1")  # it passes
    return shrink(graph, SHIPPED[name][0]) if name in SHIPPED else graph


def with_frozen_take(name):
    """A stand-in's take is noise, so the gate is shown its first frame, held."""
    graph = shrink(load_workflow(name), "wan22")
    [gate] = (node["inputs"] for node in graph.values() if node["class_type"] == "MotionGate")
    first = {"image": gate["images"], "batch_index": 0, "length": 1}
    graph["first"] = {"class_type": "ImageFromBatch", "inputs": first}
    graph["held"] = {
        "class_type": "RepeatImageBatch",
        "inputs": {"image": ["first", 0], "amount": 9},
    }
    gate["images"] = ["held", 0]
    return graph


def assert_readable(canvas):
    nodes, groups = canvas.boxes()
    assert [(a[0], b[0]) for a, b in combinations(nodes, 2) if overlap(a, b)] == []
    assert [(a[0], b[0]) for a, b in combinations(groups, 2) if overlap(a, b)] == []
    assert [node[0] for node in nodes if not any(inside(node, group) for group in groups)] == []

    assert canvas.page.evaluate("app.canvas.ds.scale") >= 0.7
    window = ("", 0, 0, WINDOW["width"], WINDOW["height"])
    first = [group for group in groups if group[0] in ("Read me", "Your input")]
    assert [inside(group, window) for group in first] == [True, True]
    note = canvas.page.locator(".comfy-markdown:visible, .comfy-markdown-content:visible")
    assert (
        note.evaluate_all("(all) => all.map((it) => it.scrollHeight > it.clientHeight + 1)").count(
            False
        )
        == note.count()
        > 0
    )


@pytest.mark.parametrize("name", shipped_workflows())
def test_a_shipped_workflow_opens_converts_and_runs(canvas, name):
    if name in OUR_TEMPLATES:
        canvas.use_nodes_2(False)
        assert canvas.load(json.loads((WORKFLOWS / f"{name}.json").read_bytes()), name) == []
        assert canvas.api_form() == load_workflow(name), "Run: python scripts/dev.py workflows"

    run = canvas.run(small(name))
    [clip] = run.clips
    assert len(clip) >= 9
    assert clip[-1].std() > 0.01
    assert run.reports or name == "repair_video"
    assert not any(report.startswith("Nothing") for report in run.reports)
    if name in SHIPPED:
        _, steps, passes = SHIPPED[name]
        assert set(filtered_steps(run.reports)) == {steps} - {None}
        assert passes is None or passes_by_step(run.log) == passes
    if name in PAPERS_NOISE:
        sigmas, passes = zip(*steps_of(run.log), strict=True)
        window = [step for step, count in enumerate(passes) if count == 3]
        highest, lowest = PAPERS_NOISE[name]
        assert sigmas[window[0]] >= highest - 2e-3
        assert sigmas[window[-1] + 1] <= lowest + 2e-3  # uni_pc spaces 50 steps as if they were 51

    if name in OUR_TEMPLATES:  # now that its nodes show their results
        assert_readable(canvas)
        canvas.use_nodes_2(True)
        assert_readable(canvas)


def test_the_retry_runs_only_when_the_first_take_fails(canvas):
    passing = canvas.run(small("wan22_retry"))
    assert passes_by_step(passing.log) == [3, 1, 1, 1]

    failing = canvas.run(with_frozen_take("wan22_retry"))
    assert passes_by_step(failing.log) == [3, 1, 1, 1] * 2
    assert "strength 1.6" in failing.reports[0]
    assert "strength 1.6" not in passing.reports[0]
    assert not failing.clips[0][-1].equal(passing.clips[0][-1])


def test_a_take_that_fails_is_not_kept(canvas):
    assert canvas.run(with_frozen_take("wan22_keep_good_takes")).clips == []


@pytest.mark.parametrize("case", OFFICIAL)
def test_an_official_template_runs_with_the_patch_on_its_model_wire(canvas, case):
    name, _, distilled = case.partition(" ")
    template = json.loads((TEMPLATES / f"{name}.json").read_bytes())
    if "5B" in name:  # it comes with its Load Image bypassed, for text to video
        next(node for node in template["nodes"] if node["type"] == "LoadImage")["mode"] = 0
    canvas.use_nodes_2(False)
    canvas.load(template)
    family, steps, passes = OFFICIAL[case]
    stock = shrink(canvas.api_form(), family)
    stock = with_inputs(stock, image="example.png", prompt=case, seed=3)  # as `unfreeze run` does
    if distilled:
        [switch] = (node for node in stock.values() if node["class_type"] == "PrimitiveBoolean")
        switch["inputs"]["value"] = True

    patched = dict(stock)
    for key, node in stock.items():
        if node["class_type"] in TAKES_THE_MODEL:
            patch = {"class_type": "ALGPatchModel", "inputs": {"model": node["inputs"]["model"]}}
            patched[f"alg {key}"] = patch
            patched[key] = node | {"inputs": node["inputs"] | {"model": [f"alg {key}", 0]}}
    run = canvas.run(patched)

    labels = (node.get("_meta", {}).get("unfreeze") for node in run.history["prompt"][2].values())
    said = (
        entry["text"] for label in filter(None, labels) for own in label.values() for entry in own
    )
    assert filtered_steps(said) == [steps]
    assert passes_by_step(run.log) == passes
    assert run.log.count(f"stand-in encoded: {case!r}") == 1
    assert len(run.clips) == 1
    if max(passes) == 1:  # with no pass added, only the prediction shows that ALG acted
        first = re.compile("stand-in pass: .*")
        assert first.search(run.log)[0] != first.search(canvas.run(stock).log)[0]


def test_the_template_browser_lists_every_workflow_with_its_thumbnail():
    url = f"{shared_server().url}/api/workflow_templates"
    assert sorted(requests.get(url, timeout=60).json()[PACK_NAME]) == OUR_TEMPLATES
    for name in OUR_TEMPLATES:
        assert requests.get(f"{url}/{PACK_NAME}/{name}.jpg", timeout=60).content[:2] == b"\xff\xd8"
