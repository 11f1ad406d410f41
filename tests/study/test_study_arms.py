import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unfreeze.client.errors import WorkflowError
from unfreeze.client.graph import of_class
from unfreeze.client.workflow import load_workflow
from unfreeze.filters.ranges import widgets_of
from unfreeze.motion.repair import RepairSettings
from unfreeze.study.advice import confound_warnings
from unfreeze.study.arms import build_arms
from unfreeze.study.asks import find_ask, is_hit
from unfreeze.study.cases import Case
from unfreeze.study.manifest import StoredArm
from unfreeze.study.plan import plan

INTENSITY, REPAIR = "MotionStoneIntensity", "MotionRepair"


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
    assert build_arms(["stock", "as_is"], WITH_ALG, ["ALGPatchModel.delay=0"])[0].graph == STOCK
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
        ("full,mode=fsat", "mode takes full, fast, filtered_only, not 'fsat'"),
        ("full,strength=3", "strength takes a number from 0 to 2"),
        ("dymos,strength=-3", "strength takes a number from -2 to 2"),
        ("dymos,delay=0.1", "no input delay"),
        ("full,duration=0.1,duration=0.2", "duration=0.1 changes nothing"),
        ("full,first.noise_seed=3", "a study sets every seed itself"),
        ("full,prompt={prompt} fast", "there is none"),
        ("sampler,object_motion=7", "can take the place of one KSampler"),
        ("repair", "one Save Video"),
        ("miniature_compare", "side by side"),
        ("miniature_adapter,batch_size=4", "4 clips, which would be scored as one"),
        ("full,delay=0/.1/.2/.3/.4/.5,duration=0/.1/.2/.3/.4/.5,factor=1/2/3/4/5/6", "200 arms"),
        ("stock,seed_offset=x", "whole number"),
        ("as_is", "stock and as_is are the same workflow"),
        ("stock", "Add a different one"),
    ],
)
def test_an_arm_that_would_not_do_what_it_says_is_refused(arm, message):
    with pytest.raises(ValueError, match=message):
        plan([Case()], build_arms(["stock", arm], STOCK), 1, 0)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("seed=3", "sets every seed"), ("mode=fast", "changes no arm"), ("stps=3", "no input stps")],
)
def test_a_common_setting_that_would_be_lost_is_refused(setting, message):
    with pytest.raises(WorkflowError, match=message):
        build_arms(["stock", "full"], WITH_ALG, [setting])


def test_a_common_setting_reaches_the_alg_that_an_arm_adds():
    stock, full = build_arms(["stock", "full"], STOCK, ["strength=1.5"])
    assert stock.graph == STOCK
    assert patch_on(full.graph, "second")["inputs"]["strength"] == 1.5


def test_the_grid_sweeps_strength():
    arms = build_arms(["grid,strength=0.5/1/1.5"], WITH_ALG)
    assert [arm.graph["alg"]["inputs"]["strength"] for arm in arms] == [0.5, 1, 1.5]
    assert arms[2].name == "full,strength=1.5"
    assert len(build_arms(["grid,strength=1.5"], WITH_ALG)) == 9


def test_algs_strength_is_not_mixed_up_with_another_nodes():
    both = WITH_ALG | {"start": node("LTXVImgToVideo", **STOCK["start"]["inputs"], strength=1)}

    def strengths(arm):
        return [graph(arm, both)[key]["inputs"].get("strength") for key in ("alg", "start")]

    assert strengths("full,strength=0.5") == strengths("as_is,ALG.strength=0.5") == [0.5, 1]
    assert strengths("full,LTXVImgToVideo.strength=0.5") == [None, 0.5]
    with pytest.raises(WorkflowError, match=r"Write ALG\.strength or LTXVImgToVideo\.strength"):
        strengths("as_is,strength=0.5")


WITH_DYMOS = STOCK | {
    "dymos": node("DyMoSPatchModel", model=["high", 0], strength=1),
    "first": sampler("dymos"),
}
WITH_BOTH = WITH_DYMOS | {
    "alg": node("ALGPatchModel", model=["dymos", 0]),
    "first": sampler("alg"),
}


def levers(graph):
    """Each lever on the first sampler's wire, with its strength."""
    found, patch = {}, patch_on(graph, "first")
    while patch["class_type"] != "UNETLoader":
        found[patch["class_type"].removesuffix("PatchModel")] = patch["inputs"].get("strength")
        patch = graph[patch["inputs"]["model"][0]]
    return found


def test_dymos_goes_on_each_samplers_own_model_and_sweeps():
    arms = build_arms(["dymos,strength=-0.6/1,duration=0.25"], STOCK)
    assert [patch_on(arm.graph, "second") for arm in arms] == [
        node("DyMoSPatchModel", model=["low", 0], strength=strength, duration=0.25)
        for strength in (-0.6, 1)
    ]
    assert not arms[0].needs_server


@pytest.mark.parametrize(
    ("workflow", "arm", "expected"),
    [
        (WITH_BOTH, "stock", {}),
        (WITH_BOTH, "dymos", {"DyMoS": 1}),
        (WITH_BOTH, "fast,strength=2", {"ALG": 2}),
        (WITH_BOTH, "as_is+dymos,strength=2", {"ALG": None, "DyMoS": 2}),
        (WITH_ALG, "dymos,strength=2", {"DyMoS": 2}),
        (WITH_DYMOS, "rope", {"ScaleROPE": None}),
        (WITH_DYMOS, "as_is,strength=2", {"DyMoS": 2}),
        (STOCK, "full+dymos,ALG.strength=2,DyMoS.strength=-1,factor=4", {"ALG": 2, "DyMoS": -1}),
    ],
)
def test_an_arm_has_the_levers_that_it_names_and_a_strength_reaches_one(workflow, arm, expected):
    assert levers(graph(arm, workflow)) == expected


@pytest.mark.parametrize("workflow", [STOCK, WITH_ALG, WITH_DYMOS])
def test_a_common_strength_reaches_each_arms_own_lever(workflow):
    arms = build_arms(["stock", "full", "dymos"], workflow, ["strength=1.5"])
    assert [levers(arm.graph) for arm in arms] == [{}, {"ALG": 1.5}, {"DyMoS": 1.5}]


@pytest.mark.parametrize(
    ("workflow", "arm", "common"),
    [
        (STOCK, "full+dymos,strength=1", []),
        (STOCK, "full+dymos,duration=0.3", []),
        (WITH_ALG, "full+dymos", ["strength=1"]),
        (WITH_BOTH, "as_is,strength=1", []),
    ],
)
def test_a_setting_that_both_levers_have_is_refused_as_ambiguous(workflow, arm, common):
    with pytest.raises(WorkflowError, match=r"Write ALG\.(\w+) or DyMoS\.\1"):
        graph(arm, workflow, common)


def test_dymoss_strength_is_not_mixed_up_with_another_nodes():
    both = WITH_DYMOS | {"start": node("LTXVImgToVideo", **STOCK["start"]["inputs"], strength=1)}
    made = graph("dymos,strength=0.5", both)
    assert (levers(made), made["start"]) == ({"DyMoS": 0.5}, both["start"])
    with pytest.raises(WorkflowError, match=r"Write DyMoS\.strength or LTXVImgToVideo\.strength"):
        graph("as_is,strength=0.5", both)


def test_dymos_goes_before_a_guider_with_no_negative():
    guided = {key: STOCK[key] for key in ("high", "image", "text", "start", "schedule")} | {
        "first": node("BasicGuider", model=["high", 0], conditioning=["start", 0]),
        "sample": node("SamplerCustomAdvanced", guider=["first", 0], sigmas=["schedule", 0]),
    }
    made = graph("dymos", guided)
    assert (levers(made), made["schedule"]) == ({"DyMoS": None}, guided["schedule"])
    assert graph("stock", made) == guided


def test_dymos_goes_with_the_sampler_and_the_repair():
    made = graph(
        "dymos+sampler+repair,sampler.object_motion=7,strength=1", load_workflow("wan22_4step")
    )
    (steering,) = of_class(made, "MotionStoneSampler").values()
    patches = [made[steering["inputs"][name][0]] for name in ("model", "low_noise_model")]
    assert [(p["class_type"], p["inputs"]["strength"]) for p in patches] == [
        ("DyMoSPatchModel", 1)
    ] * 2
    assert len(of_class(made, "MotionRepair", "ALGPatchModel")) == 1


@pytest.mark.parametrize(
    ("workflow", "arm", "common", "expected"),
    [
        ("miniature_adapter", "repair,object_motion=2", [], {INTENSITY: 8, REPAIR: 2}),
        ("miniature_adapter", "repair", ["object_motion=2"], {INTENSITY: 2}),
        ("miniature_adapter", "as_is,object_motion=2", [], {INTENSITY: 2}),
        ("wan22_4step", "repair", ["object_motion=2"], {REPAIR: 2}),
        (
            "wan22_4step",
            "sampler+repair,sampler.object_motion=4,repair.object_motion=6",
            [],
            {"MotionStoneSampler": 4, REPAIR: 6},
        ),
    ],
)
def test_a_setting_reaches_only_the_node_that_its_arm_names(workflow, arm, common, expected):
    nodes = graph(arm, load_workflow(workflow), common).values()
    found = {each["class_type"]: each["inputs"].get("object_motion") for each in nodes}
    assert {name: value for name, value in found.items() if value} == expected


def test_a_setting_of_two_nodes_that_the_arm_names_both_or_neither_is_refused():
    with pytest.raises(WorkflowError, match=r"Write repair\.(\w+) or sampler\.\1"):
        graph("sampler+repair,object_motion=7", load_workflow("wan22_4step"))
    with pytest.raises(WorkflowError, match=rf"Write repair\.(\w+) or {INTENSITY}\.\1"):
        graph("as_is,object_motion=7", graph("repair", load_workflow("miniature_adapter")))


def test_every_setting_of_the_repair_reaches_it_alone_with_no_server():
    workflow = load_workflow("ltx23")  # which has a frame_rate of its own
    defaults = {name: widget.default for name, widget in widgets_of(RepairSettings).items()}
    made = graph("repair" + "".join(f",{k}={v}" for k, v in defaults.items()), workflow)
    assert made.pop("study repair")["inputs"].items() >= defaults.items()
    assert made.items() <= graph("repair", workflow).items()


@pytest.mark.parametrize(("name", "stages"), [("minimax_h3", 1), ("ltx23", 2)])
def test_the_custom_sampler_takes_the_place_of_a_guiders_first_stage(name, stages):
    stock = dict(reversed(graph("stock", load_workflow(name)).items()))  # the sound's VAE first
    *_, key = of_class(stock, "SamplerCustomAdvanced")
    (decode,) = of_class(stock, "VAEDecode", "VAEDecodeTiled").values()
    stock["denoised"] = node("LatentMultiply", samples=[key, 1])
    made = graph("sampler,object_motion=7", stock)
    wanted = stock[key]["inputs"] | {"vae": decode["inputs"]["vae"], "object_motion": 7}
    assert made[key]["class_type"] == "MotionStoneSamplerCustom"
    assert made[key]["inputs"].items() >= wanted.items()
    assert made["denoised"]["inputs"]["samples"] == [key, 0]
    assert len(of_class(made, "SamplerCustomAdvanced")) == stages - 1
    assert find_ask(made) == {"object_motion": [6, 8]}
    rest = node("SamplerCustomAdvanced", latent_image=[key, 0])
    with pytest.raises(WorkflowError, match="a whole schedule"):
        graph("sampler,object_motion=7", stock | {"rest": rest})


def test_an_arms_prompt_is_used():
    arms = build_arms(["stock", "stock,prompt={prompt}, fast", "stock,text.text=a bird"], STOCK)
    (block,) = plan([Case(prompt="a dog")], arms, 1, 0)
    sent = [job.graph(None)["text"]["inputs"]["text"] for job in block]
    assert sent == ["a dog", "a dog, fast", "a bird"]


def test_the_sampler_takes_the_place_of_both_experts_samplers():
    workflow = load_workflow("wan22_4step")
    high, low = (stage["inputs"] for stage in of_class(workflow, "KSamplerAdvanced").values())
    (arm,) = build_arms(["as_is+sampler,object_motion=7"], workflow)
    ((key, made),) = of_class(arm.graph, "MotionStoneSampler", "KSamplerAdvanced").items()
    wanted = {"model": high["model"], "low_noise_model": low["model"], "switch_step": 2}
    wanted |= {"steps": 4, "cfg": 1, "fps": 16, "object_motion": 7, "camera_rule": "any"}
    assert made["inputs"].items() >= wanted.items()
    assert any([key, 0] in other["inputs"].values() for other in arm.graph.values())
    with pytest.raises(WorkflowError, match="Say what motion"):
        graph("sampler", workflow)
    halfway = node("SaveLatent", samples=low["latent_image"])
    with pytest.raises(WorkflowError, match="SaveLatent reads the first sampler"):
        graph("sampler,object_motion=7", workflow | {"halfway": halfway})


@pytest.mark.parametrize(
    ("arm", "hit", "miss"),
    [
        ("sampler,object_motion=7,camera_motion=1", (6.0, 2.0), (6.0, 2.1)),
        ("sampler,object_motion=7,object_rule=at least", (10, 9), (5, 1)),
        ("full+repair,lock_camera=true", (1, 1.5), (9, 3)),
        ("repair,object_motion=4", (4.9, 9), (5.2, 1)),
        ("miniature_adapter,object_motion=2,camera_motion=9", (2, 9), (9, 2)),
    ],
)
def test_an_arm_knows_what_it_asks_for(arm, hit, miss):
    (made,) = build_arms([arm], load_workflow("wan22_4step"))
    takes = [{"verdict": "moving", "object_motion": o, "camera_motion": c} for o, c in (hit, miss)]
    assert [is_hit(find_ask(made.graph), take) for take in takes] == [True, False]


def test_only_the_saved_video_may_not_be_stitched():
    stitch = node("ImageStitch", image1=["image", 0], image2=["image", 0])
    before = STOCK | {
        "stitch": stitch,
        "start": node("WanImageToVideo", start_image=["stitch", 0]),
        "decode": node("VAEDecode", samples=["first", 0]),
        "save": node("VHS_VideoCombine", images=["decode", 0]),
    }
    assert graph("as_is", before) == before
    with pytest.raises(WorkflowError, match=r"side by side, from ImageStitch \(node stitch\)"):
        graph("as_is", before | {"save": node("VHS_VideoCombine", images=["stitch", 0])})


SWEEPS = st.dictionaries(
    st.sampled_from(["strength", "duration", "delay"]),
    st.lists(st.integers(0, 100).map(lambda n: n / 100), min_size=1, max_size=3, unique=True),
)


@given(st.sampled_from(["full", "FAST", "filtered_only"]), SWEEPS, st.sampled_from(["", " "]))
def test_an_arm_gives_every_combination_once_and_its_name_makes_it_again(mode, sweeps, gap):
    settings = [f"{name}{gap}={gap}{'/'.join(map(str, values))}" for name, values in sweeps.items()]
    arms = build_arms([f",{gap}".join([mode, *settings])], STOCK)
    wanted = [{}]
    for name, values in sweeps.items():
        wanted = [each | {name: value} for each in wanted for value in values]
    base = {"model": ["high", 0], "mode": mode.lower()}
    assert [patch_on(arm.graph, "first")["inputs"] for arm in arms] == [base | w for w in wanted]
    assert all(graph(arm.name) == arm.graph for arm in arms)


WORDS = "full grid stock dymos repair + , = / . 0.5 1 -1 nan 1e999 ² strength cfg prompt ALG. \0 ~"


@given(
    st.lists(
        st.lists(st.sampled_from([*WORDS.split(), " ", "9" * 400]), max_size=8),
        min_size=5,
        max_size=5,
    )
)
def test_any_text_is_an_arm_that_can_be_sent_or_is_refused_by_name(texts):
    for start in ("", "full,", "full,strength=", "stock,seed_offset="):
        for words in texts:
            try:
                arms = build_arms([start + "".join(words)], STOCK)
            except WorkflowError:
                continue
            json.dumps([arm.graph for arm in arms], allow_nan=False)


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


def test_seeds_wrap_round_at_comfyuis_largest():
    arms = build_arms(["stock", "stock,seed_offset=5"], STOCK)
    blocks = plan([Case(seed=2**64 - 1)], arms, 2, 0)
    assert [[job.seed for job in block] for block in blocks] == [[2**64 - 1, 4], [0, 5]]


@pytest.mark.parametrize(
    ("texts", "common", "listed"),
    [
        (
            ["as_is,object_motion=3", "full,strength=1.5"],
            [],
            "Intensity.object_motion (8 against 3)",
        ),
        (["stock,steps=4", "modes"], ["steps=6"], "KSampler.steps (6 against 4)"),
        (["full,strength=2", "fast"], [], "ALGPatchModel.strength (the default against 2)"),
        (["stock,steps=4", "sampler,object_motion=2"], ["steps=20"], "steps (20 against 4)"),
        (["wan22_4step,cfg=2", "wan22_4step+sampler,object_motion=2"], [], "cfg (1 against 2)"),
        (["dymos,strength=1", "full"], ["ALG.strength=2"], None),
        (["stock,prompt=zoom in", "full"], [], "in Prompt.text. "),
        (["as_is,object_motion=3", "as_is,object_motion=8,seed_offset=9"], [], None),
        (["stock", "grid", "fast,prompt=zoom in", "sampler,object_motion=2"], ["steps=6"], None),
    ],
)
def test_a_difference_that_an_arms_name_does_not_give_is_listed(texts, common, listed):
    arms = build_arms(texts, load_workflow("miniature_adapter"), common)
    found = confound_warnings(list(map(StoredArm.from_arm, arms)), [arm.name for arm in arms])
    assert [listed in sentence for sentence in found] == [True] * bool(listed)


def test_a_list_with_commas_is_shown_how_to_sweep():
    with pytest.raises(WorkflowError, match=r"write strength=1/1\.5"):
        build_arms(["full,strength=1,1.5"], STOCK)


def test_only_an_input_that_was_wired_is_said_to_take_a_wire():
    inputs = {"codec": ["COMFY_DYNAMICCOMBO_V3", {}], "video": ["VIDEO", {}]}
    schemas = {"SaveVideo": {"input": {"required": inputs}}}
    workflow = STOCK | {"save": node("SaveVideo", video=["first", 0], a=["first", 1], codec="auto")}
    chosen, unwired = build_arms(["stock,codec=h264", "stock,video=1"], workflow)
    chosen.check_values(schemas)
    with pytest.raises(WorkflowError, match="video takes a wire"):
        unwired.check_values(schemas)
