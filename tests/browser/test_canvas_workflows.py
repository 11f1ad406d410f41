"""Our workflows: opened in Chromium, then run through the queue."""

import json
from itertools import combinations

import pytest
import requests
from canvas_page import WINDOW, acted_steps
from servers import shared_server
from stand_ins import passes_by_step, predictions, shrink, steps_of

from unfreeze.client.server import PACK_NAME
from unfreeze.client.workflow import (
    WORKFLOWS,
    canvas_files,
    load_workflow,
    shipped_workflows,
    with_setting,
)

OUR_TEMPLATES = canvas_files()
IN_BROWSER = sorted(file.stem for file in WORKFLOWS.glob("*.json"))

# Tiny family, the lever's steps as reported, and passes at each step as the model counted them.
SHIPPED = {
    "wan21": ("wan21", "1-10 of 50", [3] * 10 + [2] * 40),
    "wan21_guider": ("wan21", "1-10 of 50", [3] * 10 + [2] * 40),
    "wan22": ("wan22", "3-7 of 50", [2] * 2 + [3] * 5 + [2] * 43),
    "wan22_prompt_rewrite": ("wan22", "3-7 of 50", [2] * 2 + [3] * 5 + [2] * 43),
    "wan22_4step": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "wan22_first_last_frame": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "wan22_compare": ("wan22", "1 of 4", None),  # the host picks the order of the two arms
    "wan22_still_camera": ("wan22", "2-3 of 20", None),  # the scout picks how many drafts
    "wan22_5b": ("wan22_5b", "1-5 of 20", [3] * 5 + [2] * 15),
    "wan22_dials": ("wan22", "1 of 4", None),  # the sampler picks how many takes
    "wan22_keep_good_takes": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "wan22_retry": ("wan22", "1 of 4", [3, 1, 1, 1]),
    "wan22_long_shot": ("wan22", "1 of 4", [6, 2, 2, 2] * 3),
    "cogvideox": ("cogvideox", "1-2 of 50", [3] * 2 + [2] * 48),
    "ltx23_dials": ("ltx23", None, None),
    "ltx25_dials": ("ltx23", None, [1] * 8 * 4 + [1] * 3),  # too slow in all of max_runs
    "minimax_h3_dials": ("minimax_h3", None, [1] * 20),  # fast enough at once
    "ltx_video": ("ltxv", "1-3 of 30", [3] * 3 + [2] * 27),
    "ltx23": ("ltx23", "1-5 of 8", [3] * 5 + [1] * 3 + [1] * 3),
    "ltx25": ("ltx23", "1-5 of 8", [3] * 5 + [1] * 3 + [1] * 3),
    "minimax_h3": ("minimax_h3", "1-4 of 20", [1] * 20),
    "hunyuan15": ("hunyuan15", "1 of 20", [3] + [2] * 19),
}
# The noise that the paper's windows span: steps 1-10 and 3-7 of 50, at shift 5.
WAN21_NOISE, WAN22_NOISE = (
    [5 * t / (1 + 4 * t) for t in ends] for ends in ((1, 0.8), (0.96, 0.86))
)
PAPERS_NOISE = dict.fromkeys(["wan21", "ltx23", "ltx25"], WAN21_NOISE)
PAPERS_NOISE |= dict.fromkeys(["wan22", "wan22_4step", "wan22_5b"], WAN22_NOISE)


# The top of each thing that a user needs first. Nodes 2.0 draws a widget where the classic
# renderer would, or higher.
FIRST_SCREEN = """() => {
  const {ds, graph} = app.canvas
  const onScreen = (role, node, y, height) => [
    role, ...ds.convertOffsetToCanvas([node.pos[0], node.pos[1] + y]),
    node.size[0] * ds.scale, height * ds.scale]
  const widgets = (names) => graph.nodes
    .flatMap((node) => (node.widgets ?? []).map((widget) => [node, widget]))
    .filter(([node, widget]) => names(node).includes(widget.name) && !node.getSlotFromWidget(widget)?.link)
    .sort(([a], [b]) => a.pos[1] - b.pos[1])
  const ours = (node) => node.constructor.nodeData?.category?.startsWith("Unfreeze")
  const dials = widgets((node) => node.type === "PrimitiveFloat" ? ["value"]
                                : ours(node) ? ["strength", "object_motion", "speed"] : [])
  const seeds = widgets((node) => node.title === "Seed" ? ["value"] : ["seed", "noise_seed"])
  const [note, result] = ["MarkdownNote", "SaveVideo"].map((type) => graph.findNodesByType(type)[0])
  return [onScreen("note", note, 0, note.size[1]), onScreen("result", result, 0, 500),
          ...dials.slice(0, 1).map(([node, widget]) => onScreen("dial", node, widget.y, 24)),
          ...seeds.slice(0, 1).map(([node, widget]) => onScreen("seed", node, widget.y, 24))]
}"""  # noqa: E501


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


def converted(canvas):
    """The canvas's API form, less an input that Save Video has gained since ComfyUI 0.30.0."""
    graph = canvas.api_form()
    for node in graph.values():
        assert node["inputs"].pop("format.codec", "auto") == "auto"
    return graph


def assert_readable(canvas):
    nodes, groups = canvas.boxes()
    assert [(a[0], b[0]) for a, b in combinations(nodes, 2) if overlap(a, b)] == []
    assert [(a[0], b[0]) for a, b in combinations(groups, 2) if overlap(a, b)] == []
    assert [node[0] for node in nodes if not any(inside(node, group) for group in groups)] == []

    assert canvas.page.evaluate("app.canvas.ds.scale") >= 0.7
    window = ("", 0, 0, WINDOW["width"], WINDOW["height"])
    first_screen = canvas.page.evaluate(FIRST_SCREEN)
    assert {"note", "dial", "result"} <= {role for role, *_ in first_screen}
    assert [box for box in first_screen if not inside(box, window)] == []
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
        assert canvas.load(json.loads(OUR_TEMPLATES[name].read_bytes()), name) == []
        assert converted(canvas) == load_workflow(name), "Run: python scripts/dev.py workflows"

    run = canvas.run(small(name))
    [clip] = run.clips
    assert len(clip) >= 9
    assert clip[-1].std() > 0.01
    assert run.reports or name == "repair_video"
    assert not any(report.startswith("Nothing") for report in run.reports)
    if name in SHIPPED:
        _, steps, passes = SHIPPED[name]
        if steps is None:  # No ALG. The sampler may turn DyMoS itself.
            assert not any("filtered step" in report for report in run.reports)
        else:
            assert set(acted_steps(run.reports)) == {steps}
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


def test_the_miniature_steers_when_set_as_its_note_says(canvas):
    canvas.use_nodes_2(False)
    canvas.load(json.loads(OUR_TEMPLATES["miniature_dials"].read_bytes()), "steered")
    graph = with_setting(canvas.api_form(), "camera_rule", "about")
    [report] = canvas.run(with_setting(graph, "camera_motion", "1")).reports
    assert "Passed" in report
    assert "Kept the plain take" not in report
    assert_readable(canvas)


def test_the_seed_in_the_top_row_sets_every_sampler_that_adds_noise(canvas):
    canvas.load(json.loads(OUR_TEMPLATES["wan22_long_shot"].read_bytes()), "seeded")
    canvas.page.evaluate("app.graph.findNodeByTitle('Seed').widgets[0].value = 77")
    inputs = [node["inputs"] for node in canvas.api_form().values()]
    assert [each["noise_seed"] for each in inputs if each.get("add_noise") == "enable"] == [77] * 3


def test_the_retry_runs_only_when_the_first_take_fails(canvas):
    passing = canvas.run(small("wan22_retry"))
    assert passes_by_step(passing.log) == [3, 1, 1, 1]

    failing = canvas.run(with_frozen_take("wan22_retry"))
    assert passes_by_step(failing.log) == [3, 1, 1, 1] * 2
    assert "strength 1.6" in failing.reports[0]
    assert "strength 1.6" not in passing.reports[0]
    assert not failing.clips[0][-1].equal(passing.clips[0][-1])


def test_the_retry_is_the_stronger_at_the_top_of_its_dial(canvas):
    graph = with_setting(with_frozen_take("wan22_retry"), "Retry's strength.value", "2")
    run = canvas.run(graph)
    assert "strength 1.25" in run.log
    assert "strength 2" in run.reports[0]


def test_a_take_that_fails_is_not_kept(canvas):
    assert canvas.run(with_frozen_take("wan22_keep_good_takes")).clips == []


def test_ltx25_samples_as_it_would_with_the_guider_of_comfyuis_template(canvas):
    canvas.skip_without({"LTXVDualCFGGuider"})
    dual = small("ltx25")
    for node in dual.values():
        if node["class_type"] == "CFGGuider":
            cfg = node["inputs"].pop("cfg")
            node["class_type"] = "LTXVDualCFGGuider"
            node["inputs"] |= {"video_cfg": cfg, "audio_cfg": cfg}
    ours = predictions(canvas.run(small("ltx25")).log)
    assert predictions(canvas.run(dual).log) == ours != []


def test_the_template_browser_lists_a_dozen_each_with_a_picture_of_its_own(canvas):
    url = f"{shared_server().url}/api/workflow_templates"
    assert canvas.page.evaluate("app.api.getWorkflowTemplates()")[PACK_NAME] == IN_BROWSER
    pictures = {requests.get(f"{url}/{PACK_NAME}/{n}.jpg", timeout=60).content for n in IN_BROWSER}
    assert [picture[:2] for picture in pictures] == [b"\xff\xd8"] * 12
