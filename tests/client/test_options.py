"""Each option is used or refused by name, judged against a real server's schemas."""

import json
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from servers import shared_server

from unfreeze.client.errors import WorkflowError
from unfreeze.client.graph import reads_mask
from unfreeze.client.options import with_options
from unfreeze.client.queue import Client
from unfreeze.client.workflow import with_report, with_setting


def node(class_type, title=None, **inputs):
    return {"class_type": class_type, "inputs": inputs, "_meta": {"title": title or class_type}}


def sampler(latent, title):
    wires = {"model": ["alg", 0], "positive": ["text", 0], "latent_image": latent}
    return node("KSampler", title, **wires, seed=1, steps=4, cfg=1, sampler_name="euler")


GRAPH = {
    "picture": node("LoadImage", image="a.png"),
    "text": node("CLIPTextEncode", "Prompt", text="old"),
    "alg": node("ALGPatchModel", restore_first_frame=True),
    "start": node("VAEEncode", pixels=["picture", 0]),
    "1": sampler(["start", 0], "First"),
    "2": sampler(["1", 0], "v2.1 Second"),
    "spare": sampler(["2", 0], "Spare"),
    "decode": node("VAEDecode", samples=["2", 0]),
    "save": node("SaveImage", images=["decode", 0]),
}


@cache
def schemas():
    classes = {node["class_type"] for node in GRAPH.values()}
    return Client(shared_server().url).node_schemas({*classes, "UnfreezeReport", "ComfySwitchNode"})


def changes(before, after):
    return {
        (key, name): value
        for key in after
        for name, value in after[key]["inputs"].items()
        if (name, value) not in before[key]["inputs"].items()
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["ALGPatchModel.strength=1.5"], {("alg", "strength"): 1.5}),  # not in the file
        (["mode = FAST"], {("alg", "mode"): "fast"}),
        (["V2.1 second.steps=6"] * 2, {("2", "steps"): 6}),
        (["cfg=2", "2.cfg=3"], {("1", "cfg"): 2, ("2", "cfg"): 3, ("spare", "cfg"): 2}),
        ([f"First.seed={2**64 - 1}"], {("1", "seed"): 2**64 - 1}),
    ],
)
def test_a_setting_is_used(options, expected):
    for known in (None, schemas()):  # as `run` does, before the server starts and after
        graph = with_options(GRAPH, "a.png", "old", None, options, known)
    assert changes(GRAPH, graph) == expected


def test_alg_names_the_alg_nodes_whatever_their_titles():
    graph = {"7": node("ALGGuider", "Mine", strength=1), "8": node("LoraLoader", strength=1)}
    assert changes(graph, with_setting(graph, "ALG.strength", "2")) == {("7", "strength"): 2}


def test_a_setting_can_give_the_prompt():
    graph = with_options(GRAPH, "a.png", None, None, ["Prompt.text=E=mc2"], schemas())
    assert changes(GRAPH, graph) == {("text", "text"): "E=mc2"}
    with pytest.raises(WorkflowError, match="needs a prompt"):
        with_options(GRAPH, "a.png", None, None, [], None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["mode=fsat"], "mode takes full, fast, filtered_only, not 'fsat'"),
        (["steps=4.5"], "steps takes a whole number"),
        (["steps=0"], "steps takes a number from 1 to"),
        (["cfg=1,5"], "cfg takes a number, not '1,5'"),
        (["First.model=3"], "First.model takes a wire"),
        (["First.step=3"], "no input First.step. First has: .*steps"),
        (["strenght=1.5"], "Did you mean ALGPatchModel.strength"),
        (["More Motion.strength=1.5"], "Did you mean ALGPatchModel.strength"),
        (["Spare.steps=3"], "Node spare, which takes --set Spare.steps=3, leads to no output"),
        (["image=b.png"], "--set image=b.png would replace the picture"),
        (["seed=3"], "--set seed=3 would replace --seed"),
        (["text=new"], "--set text=new would replace --prompt"),
        (["First.steps=3", "steps=5"], "--set steps=5 would replace --set First.steps=3"),
    ],
)
def test_a_setting_that_would_be_misread_or_do_nothing_is_refused(options, message):
    with pytest.raises(WorkflowError, match=message):
        with_options(GRAPH, "a.png", "a cat", 7, options, schemas())


TEXTS = st.one_of(
    st.text(max_size=6),
    st.text("0123456789.,-+e_ ²٣", max_size=6),
    st.floats().map(repr),
    st.integers(-5, 200).map(str),
    st.sampled_from(["TRUE", "false", "heun", "9" * 400, "9" * 5000, "1e999", "inf", "[1, 0]"]),
)


@settings(max_examples=400)
@given(st.sampled_from(["1.seed", "1.cfg", "1.steps", "alg.restore_first_frame"]), TEXTS)
def test_any_text_is_refused_by_name_or_is_the_value_that_comfyui_would_use(target, text):
    key, name = target.split(".")
    groups = schemas()[GRAPH[key]["class_type"]]["input"]
    kind, limits = (groups["required"] | groups.get("optional", {}))[name]
    for known in (None, schemas()):
        try:
            value = with_setting(GRAPH, target, text, known)[key]["inputs"][name]
        except WorkflowError as error:
            refusal = str(error)
        else:
            refusal = None
            assert json.loads(json.dumps(value, allow_nan=False)) == value
            typed = text.lower() == "true" if kind == "BOOLEAN" else float(text)
            assert value == pytest.approx(typed)
        assert refusal is None or (refusal.startswith(target) and len(refusal) < 200)
    if refusal is None:
        assert {"INT": int, "FLOAT": float, "BOOLEAN": bool}[kind](value) == value
        assert limits.get("min", value) <= value <= limits.get("max", value)


@given(st.integers(0, 2**64 - 1), st.floats(0, 100), st.text(), st.randoms())
def test_a_value_arrives_exactly_and_changes_nothing_else(seed, cfg, text, random):
    for target, value in {("1", "seed"): seed, ("2", "cfg"): cfg, ("text", "text"): text}.items():
        spelled = "".join(random.choice([c.upper(), c]) for c in ".".join(target))
        graph = with_setting(GRAPH, spelled, str(value), schemas())
        assert graph[target[0]]["inputs"][target[1]] == value
        assert changes(GRAPH, graph).keys() <= {target}


def added(graph):
    return [n["inputs"] for key, n in with_report(graph, schemas()).items() if key not in graph]


def test_a_report_is_added_after_the_last_sampler_that_runs():
    assert added(GRAPH) == [{"latent": ["2", 0]}]
    assert not added(with_report(GRAPH, schemas()))
    assert not added(GRAPH | {"alg": node("ModelSamplingSD3")})


def test_an_added_report_never_forces_a_lazy_retry():
    switch = node("ComfySwitchNode", switch=True, on_true=["2", 0], on_false=["spare", 0])
    graph = GRAPH | {"switch": switch, "decode": node("VAEDecode", samples=["switch", 0])}
    assert {"latent": ["spare", 0]} not in added(graph)


def test_transparency_is_a_mask_only_where_it_is_wired_as_one():
    assert not reads_mask(GRAPH)
    assert reads_mask(GRAPH | {"mask": node("InvertMask", mask=["picture", 1])})
