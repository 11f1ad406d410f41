"""Our workflows and ComfyUI's own templates: opened in Chromium, then run through the queue."""

import json
import re
from importlib.resources import files
from itertools import combinations

import pytest
import requests
from canvas_page import open_canvas
from servers import shared_server
from stand_ins import passes_by_step, shrink

from unfreeze.client.server import PACK_NAME
from unfreeze.client.workflow import WORKFLOWS, load_workflow, shipped_workflows, with_inputs

TEMPLATES = files("comfyui_workflow_templates_json") / "templates"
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
    "wan22_5b": ("wan22_5b", "1-2 of 20", [3] * 2 + [2] * 18),
    "ltx_video": ("ltxv", "1-3 of 30", [3] * 3 + [2] * 27),
    "ltx23": ("ltx23", "1 of 8", [3] + [1] * 7 + [1] * 3),
    "hunyuan15": ("hunyuan15", "1 of 20", [3] + [2] * 19),
}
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


@pytest.fixture(scope="module")
def canvas(tmp_path_factory):
    with open_canvas(shared_server(), tmp_path_factory.mktemp("clips")) as page:
        yield page


def filtered_steps(run):
    return re.findall(r"filtered steps? ([\d-]+ of \d+)", "\n".join(run.notes))


def overlap(a, b):
    return all(a[i] < b[i] + b[i + 2] and b[i] < a[i] + a[i + 2] for i in (1, 2))


def inside(a, b):
    return all(b[i] <= a[i] and a[i] + a[i + 2] <= b[i] + b[i + 2] for i in (1, 2))


@pytest.mark.parametrize("name", shipped_workflows())
def test_a_shipped_workflow_opens_converts_and_runs(canvas, name):
    assert canvas.load(json.loads((WORKFLOWS / f"{name}.json").read_bytes())) == []
    graph = canvas.api_form()
    assert graph == load_workflow(name), "Run: python scripts/dev.py workflows"

    if name.startswith("miniature"):
        run = canvas.run(graph)
    else:
        family, steps, passes = SHIPPED[name]
        run = canvas.run(shrink(graph, family))
        assert set(filtered_steps(run)) == {steps}
        assert passes is None or passes_by_step(run.log) == passes
    [clip] = run.clips
    assert len(clip) >= 9
    assert clip[-1].std() > 0.01

    nodes, groups = canvas.boxes()  # now that they show their results
    assert [(a[0], b[0]) for a, b in combinations(nodes, 2) if overlap(a, b)] == []
    assert [(a[0], b[0]) for a, b in combinations(groups, 2) if overlap(a, b)] == []
    assert [node[0] for node in nodes if not any(inside(node, group) for group in groups)] == []


@pytest.mark.parametrize("case", OFFICIAL)
def test_an_official_template_runs_with_the_patch_on_its_model_wire(canvas, case):
    name, _, distilled = case.partition(" ")
    template = json.loads((TEMPLATES / f"{name}.json").read_bytes())
    if "5B" in name:  # it comes with its Load Image bypassed, for text to video
        next(node for node in template["nodes"] if node["type"] == "LoadImage")["mode"] = 0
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

    assert filtered_steps(run) == [steps]
    assert passes_by_step(run.log) == passes
    assert run.log.count(f"stand-in encoded: {case!r}") == 1
    assert len(run.clips) == 1
    if max(passes) == 1:  # with no pass added, only the prediction shows that ALG acted
        first = re.compile("stand-in pass: .*")
        assert first.search(run.log)[0] != first.search(canvas.run(stock).log)[0]


def test_the_template_browser_lists_every_workflow_with_its_thumbnail():
    url = f"{shared_server().url}/api/workflow_templates"
    assert sorted(requests.get(url, timeout=60).json()[PACK_NAME]) == shipped_workflows()
    for name in shipped_workflows():
        assert requests.get(f"{url}/{PACK_NAME}/{name}.jpg", timeout=60).content[:2] == b"\xff\xd8"
