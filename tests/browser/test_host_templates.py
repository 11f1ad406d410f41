"""ComfyUI's own templates, opened in Chromium and run with a lever on each model wire.

They are those of the installed ComfyUI. A case that it is too old for is skipped by name.
"""

import json
from importlib.resources import files

import pytest
from canvas_page import acted_steps
from stand_ins import passes_by_step, predictions, shrink

from unfreeze.client.errors import JobError
from unfreeze.client.queue import Client
from unfreeze.client.workflow import with_inputs

TEMPLATES = files("comfyui_workflow_templates_json") / "templates"
ALG, DYMOS = "ALGPatchModel", "DyMoSPatchModel"
TAKES_THE_MODEL = ("KSampler", "KSamplerAdvanced", "SamplerCustom")
TAKES_THE_MODEL += ("CFGGuider", "BasicGuider", "LTXVDualCFGGuider")

# Tiny family, ALG's steps as reported, and passes at each step as the model counted them.
WITH_ALG = {
    "image_to_video_wan": ("wan21", "1-2 of 20", [3] * 2 + [2] * 18),
    "video_wan2_2_14B_i2v": ("wan22", "1-2 of 20", [3] * 2 + [2] * 18),
    "video_wan2_2_14B_i2v in 4 steps": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "video_wan2_2_14B_flf2v": ("wan22", "1-2 of 20", [3] * 2 + [2] * 18),
    "video_wan2_2_5B_ti2v": ("wan22_5b", "1-2 of 20", [3] * 2 + [2] * 18),
    "ltxv_image_to_video": ("ltxv", "1-3 of 30", [3] * 3 + [2] * 27),
    "video_ltx2_3_i2v": ("ltx23", "1 of 8", [3] + [1] * 7 + [1] * 3),
    "video_ltx2_5_i2v": ("ltx23", "1 of 8", [3] + [1] * 7 + [1] * 3),
    "video_hunyuan_video_1.5_720p_i2v": ("hunyuan15", "1-2 of 20", [3] * 2 + [2] * 18),
    "video_kandinsky5_i2v": ("kandinsky5", "1-5 of 50", [3] * 5 + [2] * 45),
    "video_minimax_h3_i2v": ("minimax_h3", "1-2 of 20", [1] * 20),
    "video_fastvideo_fasth3_i2v": ("minimax_h3", "1 of 8", [1] * 8),
}
# The most used ones, with DyMoS's steps.
WITH_DYMOS = {
    "video_wan2_2_14B_i2v": "1-4 of 20",
    "video_wan2_2_14B_i2v in 4 steps": "1 of 4",
    "video_ltx2_3_i2v": "1-2 of 8",
    "video_ltx2_5_i2v": "1-2 of 8",
    "video_minimax_h3_i2v": "1-4 of 20",
    "video_fastvideo_fasth3_i2v": "1-2 of 8",
}
REFUSED = {
    "video_causal_forcing_i2v": ("causal_forcing", "Causal Forcing"),
    "video_minimax_h3_r2v": ("minimax_h3", "MiniMax H3 reference-to-video"),
}


def open_template(canvas, name):
    """Its API form."""
    if not (TEMPLATES / f"{name}.json").is_file():
        pytest.skip(f"This ComfyUI has no template {name}")
    template = json.loads((TEMPLATES / f"{name}.json").read_bytes())
    subgraphs = template.get("definitions", {}).get("subgraphs", [])
    types = {node["type"] for graph in (template, *subgraphs) for node in graph["nodes"]}
    only_on_the_canvas = {"Note", "MarkdownNote", "Reroute", *(each["id"] for each in subgraphs)}
    canvas.skip_without(types - only_on_the_canvas)
    if "5B" in name:  # it comes with its Load Image bypassed, for text to video
        next(node for node in template["nodes"] if node["type"] == "LoadImage")["mode"] = 0
    canvas.use_nodes_2(False)
    canvas.load(template)
    return canvas.api_form()


def with_lever(graph, lever):
    patched = dict(graph)
    for key, node in graph.items():
        if node["class_type"] in TAKES_THE_MODEL:
            patch = {"class_type": lever, "inputs": {"model": node["inputs"]["model"]}}
            patched[f"lever {key}"] = patch
            patched[key] = node | {"inputs": node["inputs"] | {"model": [f"lever {key}", 0]}}
    return patched


def shown_steps(run):
    """As the levers' nodes show them, since a template has no report node."""
    labels = (node.get("_meta", {}).get("unfreeze") for node in run.history["prompt"][2].values())
    return acted_steps(
        entry["text"] for label in filter(None, labels) for own in label.values() for entry in own
    )


@pytest.mark.parametrize("case", WITH_ALG)
def test_a_template_runs_with_a_lever_on_its_model_wire(canvas, case):
    name, _, distilled = case.partition(" ")
    family, steps, passes = WITH_ALG[case]
    stock = shrink(open_template(canvas, name), family)
    stock = with_inputs(stock, image="example.png", prompt=case, seed=3)  # as `unfreeze run` does
    if distilled:
        [switch] = (node for node in stock.values() if node["class_type"] == "PrimitiveBoolean")
        switch["inputs"]["value"] = True

    alg = canvas.run(with_lever(stock, ALG))
    assert shown_steps(alg) == [steps]
    assert passes_by_step(alg.log) == passes
    assert alg.log.count(f"stand-in encoded: {case!r}") == 1
    assert len(alg.clips) == 1

    if case in WITH_DYMOS:
        dymos, plain = canvas.run(with_lever(stock, DYMOS)), canvas.run(stock)
        assert shown_steps(dymos) == [WITH_DYMOS[case]]
        assert passes_by_step(dymos.log) == passes_by_step(plain.log)
        assert len(dymos.clips) == 1
        # Where a lever adds no pass, only the prediction shows that it acted.
        assert len({predictions(run.log)[0] for run in (alg, dymos, plain)}) == 3


@pytest.mark.parametrize("name", REFUSED)
def test_a_template_that_no_lever_can_serve_is_refused_by_name(canvas, name):
    family, title = REFUSED[name]
    stock = shrink(open_template(canvas, name), family)
    for lever, short_name in ((ALG, "ALG"), (DYMOS, "DyMoS")):
        with pytest.raises(JobError, match=f"{short_name} does not support {title}: "):
            Client(canvas.server.url).run(with_lever(stock, lever))
