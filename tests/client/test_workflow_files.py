"""Reading API workflows, and finding the inputs for a picture, a prompt and a seed in them."""

import json
from pathlib import Path

import pytest

from unfreeze.client.errors import WorkflowError
from unfreeze.client.workflow import (
    canvas_files,
    load_workflow,
    model_links,
    shipped_workflows,
    with_inputs,
    with_setting,
)

REAL_MODELS = [name for name in shipped_workflows() if not name.startswith(("miniature", "repair"))]
RELEASED_NODES = json.loads(Path(__file__).with_name("released_nodes.json").read_bytes())


def untitled(name):
    """As someone else would have built it: without the titles that mark the places."""
    graph = load_workflow(name)
    return {key: {"class_type": n["class_type"], "inputs": n["inputs"]} for key, n in graph.items()}


def changes(before, after):
    return {
        (node["class_type"], name): value
        for key, node in after.items()
        for name, value in node["inputs"].items()
        if value != before[key]["inputs"][name]
    }


@pytest.mark.parametrize("name", REAL_MODELS)
def test_the_places_are_found_from_the_wiring_alone(name):
    titled = load_workflow(name)
    filled = with_inputs(untitled(name), image="a.png", prompt="runs")
    changed = {
        titled[key]["_meta"]["title"]
        for key, node in filled.items()
        if node["inputs"] != titled[key]["inputs"]
    }
    assert changed == {"Start image", "Prompt"}


def test_a_first_last_workflow_keeps_its_end_image():
    graph = untitled("wan22") | {"0": {"class_type": "LoadImage", "inputs": {"image": "end.png"}}}
    start = next(node for node in graph.values() if node["class_type"] == "WanImageToVideo")
    start["inputs"]["end_image"] = ["0", 0]
    filled = with_inputs(graph, image="a.png")
    assert filled["0"]["inputs"]["image"] == "end.png"
    assert filled[start["inputs"]["start_image"][0]]["inputs"]["image"] == "a.png"


def test_two_prompts_are_refused_until_one_has_the_title():
    graph = untitled("wan22")
    graph["98"] = {"class_type": "CLIPTextEncode", "inputs": {"text": "another"}}
    graph["99"] = {"class_type": "KSampler", "inputs": {"positive": ["98", 0]}}
    with pytest.raises(WorkflowError, match=r"98 could each be it.*title 'Prompt'"):
        with_inputs(graph, prompt="runs")
    graph["98"]["_meta"] = {"title": "prompt "}
    assert with_inputs(graph, prompt="runs")["98"]["inputs"]["text"] == "runs"


def test_a_seed_reaches_every_sampler_and_the_original_is_kept():
    graph = load_workflow("wan22_compare")
    samplers = [n for n in with_inputs(graph, seed=7).values() if "noise_seed" in n["inputs"]]
    assert [node["inputs"]["noise_seed"] for node in samplers] == [7] * 4
    assert graph == load_workflow("wan22_compare")


@pytest.mark.parametrize(
    ("target", "text", "expected"),
    [
        ("ALGPatchModel.mode", "fast", {("ALGPatchModel", "mode"): "fast"}),
        ("algpatchmodel.Duration", ".3", {("ALGPatchModel", "duration"): 0.3}),
        ("Negative prompt.text", "12", {("CLIPTextEncode", "text"): "12"}),
        (
            "ALGPatchModel.restore_first_frame",
            "False",
            {("ALGPatchModel", "restore_first_frame"): False},
        ),
    ],
)
def test_a_setting_takes_the_type_of_its_input(target, text, expected):
    graph = load_workflow("wan22")
    assert changes(graph, with_setting(graph, target, text)) == expected


@pytest.mark.parametrize(
    ("target", "text", "message"),
    [
        ("ALGPatchModel.durration", "1", "no input"),
        ("ALGPatchModel.duration", "0,2", "takes a number"),
        ("ALGPatchModel.duration", "true", "takes a number"),
        ("ALGPatchModel.duration", "nan", "takes a number"),
        ("ALGPatchModel.restore_first_frame", "2", "true or false"),
    ],
)
def test_a_bad_setting_is_refused(target, text, message):
    with pytest.raises(WorkflowError, match=message):
        with_setting(load_workflow("wan22"), target, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, wrapped):
    graph = load_workflow("wan21")
    content = {"prompt": graph, "client_id": "x"} if wrapped else graph
    (tmp_path / "w.json").write_text(json.dumps(content, ensure_ascii=False), encoding)
    assert load_workflow(tmp_path / "w.json") == graph


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not JSON"),
        ("[]", "not a workflow"),
        ('{"1": {"inputs": {}}}', "not a workflow"),
        ('{"nodes": [], "links": []}', "canvas workflow.*Export"),
        ('{"1": {"class_type": "A", "inputs": {"x": ["2", 0]}}}', "node 2, which is missing"),
    ],
)
def test_a_file_that_cannot_be_queued_says_why(tmp_path, content, message):
    (tmp_path / "w.json").write_text(content)
    with pytest.raises(WorkflowError, match=message):
        load_workflow(tmp_path / "w.json")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(WorkflowError, match="wan22_4step"):
        load_workflow("wan23")


def test_one_of_our_canvas_files_stands_for_its_api_form():
    assert all(load_workflow(file) == load_workflow(name) for name, file in canvas_files().items())


@pytest.mark.parametrize("file", sorted(canvas_files().values()), ids=lambda file: file.stem)
def test_a_template_links_its_models(file):
    for node in json.loads(file.read_bytes())["nodes"]:
        for name in (x for x in node["widgets_values"] if str(x).endswith(".safetensors")):
            assert name in [model["name"] for model in node["properties"]["models"]]
            assert f"/{name}" in model_links()[name]["url"]


@pytest.mark.parametrize(("name", "classes"), RELEASED_NODES.items(), ids=RELEASED_NODES)
def test_a_released_workflow_keeps_its_name_and_node_ids(name, classes):
    graph = load_workflow(name)
    released = dict(enumerate(classes.split(), 1))
    gone = {
        "miniature_dials": ["VAEDecode"],  # The sampler gives the frames itself.
        "wan22_dials": ["VAEDecode"],
        "wan22_long_shot": ["CreateVideo", "MotionRepair", "GetVideoComponents"] * 3,
    }
    for kind in gone.get(name, ()):
        first = next(key for key in released if released[key] == kind)
        assert str(first) not in graph
        del released[first]
    assert {key: graph[str(key)]["class_type"] for key in released} == released
