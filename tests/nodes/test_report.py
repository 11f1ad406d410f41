"""What an API caller learns of a run, from a real server with its cache."""

import json
import re
import time
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import av
import pytest
import requests
from servers import shared_server

from unfreeze.client.queue import Client
from unfreeze.client.workflow import load_workflow, with_setting
from unfreeze.miniature.loader import ADAPTER


class Graph(dict):
    """The miniature, with `sample` to add a sampler and `report` to end."""

    def __init__(self, **settings):
        self.model, vae, positive, negative, image = (["mini", number] for number in range(5))
        self.add("mini", "UnfreezeMiniature", **{"adapter": False} | settings)
        sizes = dict(width=128, height=128, length=9, batch_size=1)
        inputs = dict(vae=vae, positive=positive, negative=negative, start_image=image)
        self.add("start", "WanImageToVideo", **inputs, **sizes)
        self.positive, self.latent = ["start", 0], ["start", 2]

    def add(self, name, kind, **inputs):
        self[name] = {"class_type": kind, "inputs": inputs}
        return [name, 0]

    def alg(self, name="alg", model=None, **settings):
        return self.add(name, "ALGPatchModel", model=model or self.model, **settings)

    def ask(self, subject=8):
        dials = dict(object_motion=subject, camera_motion=3)
        self.positive = self.add("ask", "MotionStoneIntensity", conditioning=["start", 0], **dials)

    def sample(self, name, model, latent=None, first=0, last=4, seed=7):
        return self.add(
            name, "KSamplerAdvanced", model=model, positive=self.positive, negative=["start", 1],
            latent_image=latent or self.latent, steps=4, cfg=1, sampler_name="euler",
            scheduler="simple", start_at_step=first, end_at_step=last,
            add_noise="disable" if first else "enable", noise_seed=0 if first else seed,
            return_with_leftover_noise="enable",
        )  # fmt: skip

    def experts(self, high, low):
        return self.sample("low", low, self.sample("high", high, last=2), first=2)

    def save(self, latent, prefix):
        images = self.add("decode", "VAEDecode", samples=latent, vae=["mini", 1])
        video = self.add("video", "CreateVideo", images=images, fps=16)
        options = dict(filename_prefix=prefix, format="auto", codec="auto")
        self.add("save", "SaveVideo", video=video, **options)

    def run(self):
        url = shared_server().url
        reply = requests.post(f"{url}/prompt", json={"prompt": self}).json()
        assert not reply.get("node_errors"), reply
        while not (history := requests.get(f"{url}/history/{reply['prompt_id']}").json()):
            time.sleep(0.05)
        self.history = history[reply["prompt_id"]]
        self.events = dict(self.history["status"]["messages"])
        return self.events.get("execution_error", {}).get("exception_message")

    def report(self, latent, name="report"):
        self.add(name, "UnfreezeReport", latent=latent)
        assert self.run() is None
        shown = self.history["outputs"][name]
        report = json.loads(shown["report"][0])
        assert shown["text"] == [report["text"]]
        return report

    def label(self, node):
        return self.history["prompt"][2][node]["_meta"]["unfreeze"]


def filtered(report):
    return [entry["filtered_steps"] for entry in report["alg"]]


def test_the_report_is_in_the_history_also_when_the_job_or_the_sampler_is_cached():
    graph = Graph(scene=1)
    latent = graph.sample("sampler", graph.alg(duration=0.5))
    report = graph.report(latent)
    assert (report["version"], report["seed"], filtered(report)) == (1, 7, [[1, 2]])
    assert "filtered steps 1-2 of 4" in report["text"]
    assert graph.report(latent) == report
    assert "report" in graph.events["execution_cached"]["nodes"]

    moved = graph.add("copy", "LatentMultiply", samples=latent, multiplier=1.0)
    assert graph.report(moved, "another") == report
    assert "sampler" in graph.events["execution_cached"]["nodes"]
    assert graph.label("alg")["sampler"][0]["filtered_steps"] == [1, 2]


@pytest.mark.parametrize(
    ("on", "expected"), [("high low", [[1], []]), ("high", [[1]]), ("low", [[]]), ("", [])]
)
def test_it_follows_a_chain_through_samplers_with_and_without_a_patch(on, expected):
    graph = Graph(scene=2)
    models = (graph.alg(f"alg_{n}") if n in on else graph.model for n in ("high", "low"))
    report = graph.report(graph.experts(*models))
    assert (filtered(report), report["seed"]) == (expected, 7)
    assert ("needs ALG" in report["text"]) == (on == "low")
    assert ("Nothing of Unfreeze's acted" in report["text"]) == (not on)


def test_a_window_that_reaches_a_sampler_without_alg_is_named_as_unfinished():
    graph = Graph(scene=2)
    alg = graph.alg(duration=0.75)
    assert "did not filter step 3" in graph.report(graph.experts(alg, graph.model))["text"]
    report = graph.report(graph.experts(alg, alg))
    assert "did not filter" not in report["text"]
    assert [entry["sampler_node"] for entry in report["alg"]] == ["high", "low"]


def test_a_batchs_seed_is_said_to_be_the_batchs():
    graph = Graph(scene=2)
    graph["start"]["inputs"]["batch_size"] = 2
    report = graph.report(graph.sample("sampler", graph.model))
    assert report["batch_size"] == 2
    assert report["text"].endswith("Seed: 7, for the whole batch of 2")


def test_the_history_holds_the_shipped_scouts_report_and_the_scores():
    graph = with_setting(load_workflow("miniature_scout"), "camera_motion", "8")
    graph = with_setting(graph, "object_motion", "6")  # No draft is near 9 and 8 at once.
    ids = {node["class_type"]: key for key, node in graph.items()}
    outputs = Client(shared_server().url).run(graph).outputs
    (scores,) = outputs[ids["MotionStoneEstimate"]]["text"]
    assert float(re.search(r"Camera motion: ([\d.]+)", scores)[1]) > 5
    assert float(re.search(r"Object motion: ([\d.]+)", scores)[1]) > 5
    assert "Finished draft" in outputs[ids["UnfreezeReport"]]["text"][0]


def test_an_equal_latent_from_a_graph_without_alg_has_no_record():
    graph = Graph(scene=3)
    off = graph.alg(strength=0)
    assert "ALG is off" in graph.report(graph.sample("sampler", off))["text"]
    assert graph.report(graph.sample("sampler", graph.model))["alg"] == []


def test_each_of_two_branches_gets_its_own_record_also_through_a_switch():
    graph = Graph(scene=4)
    short, long = (
        graph.sample(f"sampler {d}", graph.alg(f"alg {d}", duration=d)) for d in (0.25, 0.75)
    )
    assert filtered(graph.report(short, "a")) == [[1]]
    assert filtered(graph.report(long, "b")) == [[1, 2, 3]]
    chosen = graph.add("switch", "ComfySwitchNode", switch=True, on_false=short, on_true=long)
    assert filtered(graph.report(chosen)) == [[1, 2, 3]]
    changed = graph.report(graph.add("half", "LatentMultiply", samples=chosen, multiplier=0.5))
    assert (changed["alg"], changed["complete"], changed["seed"]) == ([], False, None)


def test_the_first_of_two_alg_nodes_says_that_it_did_not_act():
    graph = Graph(scene=5)
    report = graph.report(graph.sample("sampler", graph.alg("second", graph.alg("first"))))
    assert [entry["node"] for entry in report["alg"]] == ["second"]
    assert "did not act" in graph.label("first")["sampler"][0]["text"]


def test_a_refusal_from_inside_the_sampler_is_put_on_the_node_that_refused():
    graph = Graph(scene=5)
    prompts = dict(positive=graph.positive, negative=["start", 1], empty_conditioning=["start", 1])
    model = graph.add("off", "DyMoSPatchModel", model=graph.alg(), strength=0)
    graph.add(
        "sampler", "SamplerCustomAdvanced", latent_image=graph.latent,
        guider=graph.add("guider", "PerpNegGuider", model=model, cfg=2, neg_scale=1, **prompts),
        noise=graph.add("noise", "RandomNoise", noise_seed=1),
        sampler=graph.add("euler", "KSamplerSelect", sampler_name="euler"),
        sigmas=graph.add("sigmas", "ManualSigmas", sigmas="1, 0.5, 0"),
    )  # fmt: skip
    graph.add("report", "UnfreezeReport", latent=["sampler", 0])
    assert "ALG cannot work with" in graph.run()
    assert graph.label("alg")["sampler"][0]["text"].startswith("Refused: ALG cannot work with")
    assert graph.label("off") == {}


def test_a_saved_video_holds_the_record_also_when_only_the_saving_ran():
    graph = Graph(scene=6)
    latent = graph.sample("sampler", graph.alg(strength=1.5))
    for prefix in ("first", "second"):
        graph.save(latent, prefix)
        assert graph.run() is None
        (file,) = graph.history["outputs"]["save"]["images"]
        with av.open(BytesIO(requests.get(f"{shared_server().url}/view", file).content)) as video:
            saved = json.loads(video.metadata["prompt"])
        assert saved["alg"]["_meta"]["unfreeze"]["sampler"][0]["strength"] == 1.5


def test_intensities_are_refused_exactly_when_the_sampling_model_ignores_them():
    graph = Graph(scene=7)
    adapted = graph.add(
        "adapter", "MotionStoneAdapter", model=graph.model, adapter_name="miniature (bundled)"
    )
    graph.ask()
    piped = graph.add("pipe", "ComfySwitchNode", switch=True, on_false=graph.model, on_true=adapted)
    assert graph.report(graph.sample("sampler", piped))["adapter"][0]["asked"] == [[8, 3]]
    # Only the sampler is rewired, so the node that asks is served from the cache.
    for model in (graph.model, graph.alg()):
        graph.sample("sampler", model)
        error = graph.run()
        assert "would ignore the target" in error
        assert "bypass Motion Target" in error

    del graph["sampler"]
    assert graph.report(graph.experts(adapted, graph.model))["adapter"]
    graph.experts(graph.model, adapted)
    assert "would ignore the target" in graph.run()
    assert graph.events["execution_error"]["node_id"] == "high"


def through_a_switch(graph, latent):
    return graph.add(
        "switch", "ComfySwitchNode", switch=True, on_false=graph.latent, on_true=latent
    )


def through_a_pipe(graph, latent):
    graph.add("unpack", "Pipe", pipe=graph.add("pack", "Pipe", latent=latent))
    return ["unpack", 1]


def through_a_file(graph, latent):
    graph.add("store", "SaveLatent", samples=latent, filename_prefix="stage")
    assert graph.run() is None
    (file,) = graph.history["outputs"]["store"]["latents"]
    return graph.add("load", "LoadLatent", latent=f"{file['filename']} [output]")


@pytest.mark.parametrize("hide", [through_a_switch, through_a_pipe, through_a_file])
def test_a_plain_second_sampler_runs_on_a_latent_whose_origin_is_hidden(hide):
    graph = Graph(scene=9, adapter=True)
    graph.ask()
    first = graph.sample("high", graph.model, last=2)
    plain = graph.add("plain", "UnfreezeMiniature", adapter=False)
    report = graph.report(graph.sample("low", plain, hide(graph, first), first=2))
    assert report["complete"] is False
    assert "This report is incomplete. A switch, a pipe or a loaded file" in report["text"]


def test_a_switch_with_nothing_of_ours_behind_it_hides_nothing():
    graph = Graph(scene=9)
    latent = through_a_switch(graph, graph.latent)
    assert graph.report(graph.sample("sampler", graph.alg(), latent))["complete"] is True
    graph.ask()
    graph.sample("sampler", graph.model, latent)
    assert "would ignore the target" in graph.run()


@contextmanager
def altered_host(part, how):
    def alter(how):
        graph = Graph()
        graph.add("alter", "AlterHost", part=part, how=how)
        assert graph.run() is None

    alter(how)
    try:
        yield
    finally:
        alter("restore")


UNREAD, UNSENT = "could not read this job's graph", "could not be sent"
PRIVATE_PARTS = [
    ("comfy_execution.utils.get_executing_context", "delete", UNREAD),
    ("comfy_execution.utils.get_executing_context", "return None", UNREAD),
    ("comfy_execution.progress.get_progress_state", "delete", UNREAD),
    ("comfy_execution.progress.get_progress_state", "return None", UNREAD),
    ("comfy_execution.graph_utils.is_link", "delete", UNREAD),
    ("execution.PromptQueue.get_current_queue_volatile", "delete", UNSENT),
    ("execution.PromptQueue.get_current_queue_volatile", "return None", UNSENT),
    ("server.PromptServer.instance", "delete", UNSENT),
    ("comfy_api.latest.ui.ImageSaveHelper.save_animated_webp", "delete", UNSENT),
]


@pytest.mark.parametrize(("part", "how", "words"), PRIVATE_PARTS)
def test_sampling_goes_on_without_a_private_part_and_the_report_says_so(part, how, words):
    # A scene of its own, so that nothing comes from the cache.
    graph = Graph(scene=100 + PRIVATE_PARTS.index((part, how, words)), adapter=True)
    graph.ask()
    settings = dict(vae=["mini", 1], drafts=2, stop_when_near=False)
    scout = graph.add("scout", "MotionStoneScout", model=graph.alg(), **settings)
    plain = graph.add("plain", "UnfreezeMiniature", adapter=False)
    with altered_host(part, how):
        report = graph.report(graph.experts(scout, plain))
    assert report["complete"] is False
    assert "This report is incomplete" in report["text"]
    assert words in report["text"]


def test_without_the_graph_the_report_still_has_what_the_last_sampler_did():
    graph = Graph(scene=10)
    with altered_host("comfy_execution.progress.get_progress_state", "delete"):
        report = graph.report(graph.sample("sampler", graph.alg()))
    assert (filtered(report), report["seed"], report["complete"]) == ([[1]], 7, False)


@pytest.mark.parametrize("wired", [False, True], ids=["typed", "wired"])
def test_an_adapter_is_cached_until_it_is_replaced_under_its_name(wired):
    folders = requests.get(f"{shared_server().url}/internal/folder_paths").json()
    path = Path(folders["motionstone"][0], "replaced.safetensors")
    path.write_bytes(ADAPTER.read_bytes())
    try:
        graph = Graph(scene=8)
        name = path.name
        if wired:
            name = graph.add("name", "ComfySwitchNode", switch=True, on_false=name, on_true=name)
        model = graph.add("adapter", "MotionStoneAdapter", model=graph.model, adapter_name=name)
        assert graph.report(graph.sample("sampler", model))["adapter"]
        assert graph.run() is None
        assert "adapter" in graph.events["execution_cached"]["nodes"]
        path.write_bytes(ADAPTER.read_bytes()[:-4] + b"1234")
        assert "is damaged" in graph.run()
    finally:
        path.unlink()
