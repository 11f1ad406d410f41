"""The scout and the sampler in a real server: what its history and its saved files hold."""

import json
import time
from io import BytesIO
from pathlib import Path

import av
import numpy as np
import pytest
import requests
from servers import shared_server

WORKFLOW = Path(__file__).parents[2] / "workflows/api/miniature_scout.json"
MINIATURE, START, SCOUT, ASK, SAMPLER, SAVE, REPORT = "1", "2", "3", "4", "5", "8", "10"


@pytest.fixture
def graph():
    """At 6 steps, in a scene whose first seed is slow."""
    graph = json.loads(WORKFLOW.read_text(encoding="utf-8"))
    graph[MINIATURE]["inputs"] |= {"scene": 4, "prompt": "zoom in"}
    graph[SAMPLER]["inputs"] |= {"seed": 4, "steps": 6}
    return graph


def run(graph):
    url = shared_server().url
    job = requests.post(f"{url}/prompt", json={"prompt": graph}).json()["prompt_id"]
    while not (history := requests.get(f"{url}/history/{job}").json()):
        time.sleep(0.05)
    assert history[job]["status"]["completed"], history[job]["status"]["messages"][-1]
    return history[job]


def saved(history):
    """The video's frames, and the graph that it holds."""
    (file,) = history["outputs"][SAVE]["images"]
    with av.open(BytesIO(requests.get(f"{shared_server().url}/view", file).content)) as video:
        frames = np.stack([frame.to_ndarray() for frame in video.decode(video=0)])
        return frames, json.loads(video.metadata["prompt"])


def test_a_scouted_take_is_made_again_from_its_file_or_from_the_history(graph):
    graph["alg"] = {"class_type": "ALGPatchModel", "inputs": {"model": [MINIATURE, 0]}}
    graph[SCOUT]["inputs"] |= {"model": ["alg", 0], "drafts": 4}
    history = run(graph)
    frames, in_file = saved(history)
    (facts,) = in_file[SCOUT]["_meta"]["unfreeze"][SAMPLER]
    report = json.loads(history["outputs"][REPORT]["report"][0])
    assert report["seed"] == facts["seed"] != 4
    assert report["alg"][0]["strength"] == facts["alg_strength"] != 1
    assert history["prompt"][2][SCOUT]["_meta"] == in_file[SCOUT]["_meta"]

    del in_file[SCOUT], in_file[ASK]
    in_file["alg"]["inputs"]["strength"] = facts["alg_strength"]
    plain = {"seed": facts["seed"], "model": ["alg", 0], "positive": [START, 0]}
    in_file[SAMPLER]["inputs"] |= plain
    assert np.array_equal(saved(run(in_file))[0], frames)


def test_the_samplers_report_is_in_the_history_also_when_it_was_cached(graph):
    del graph[SCOUT], graph[ASK], graph[SAMPLER]["inputs"]["denoise"]
    graph[SAMPLER]["class_type"] = "MotionStoneSampler"
    wires = {"model": [MINIATURE, 0], "vae": [MINIATURE, 1], "positive": [START, 0]}
    graph[SAMPLER]["inputs"] |= wires | {"object_motion": 8, "camera_motion": 4}
    first, again = run(graph), run(graph)
    assert SAMPLER in dict(again["status"]["messages"])["execution_cached"]["nodes"]
    assert again["outputs"][SAMPLER] == first["outputs"][SAMPLER]
    report = json.loads(first["outputs"][SAMPLER]["report"][0])
    assert (report["version"], report["passed"]) == (1, True)
    assert report["asked"]["object"] == {"value": 8, "rule": "about"}
    assert report["text"] in first["outputs"][REPORT]["text"][0]
    assert len(first["outputs"][SAMPLER]["images"]) == 1


def test_the_custom_sampler_gives_its_frames_and_knows_faint_tracks_by_their_node(graph):
    def node(kind, **inputs):
        return {"class_type": kind, "inputs": inputs}

    line = {"start_x": 0.2, "start_y": 0.5, "end_x": 0.8, "end_y": 0.5, "mid_x": 0.5, "mid_y": 0.5}
    spread = {"num_tracks": 1, "track_spread": 0, "bezier": False, "interpolation": "linear"}
    size = {"width": 128, "height": 128, "num_frames": 9}
    graph["tracks"] = node("GenerateTracks", **size, **line, **spread)
    graph[START] = node(
        "WanMoveTrackToVideo", **graph[START]["inputs"], tracks=["tracks", 0], strength=0.1
    )
    model = [MINIATURE, 0]
    graph["noise"] = node("RandomNoise", noise_seed=4)
    graph["guider"] = node("BasicGuider", model=model, conditioning=[START, 0])
    graph["euler"] = node("KSamplerSelect", sampler_name="euler")
    graph["sigmas"] = node("BasicScheduler", model=model, scheduler="simple", steps=2, denoise=1)
    wires = {name: [name, 0] for name in ("noise", "guider", "sigmas")} | {"sampler": ["euler", 0]}
    wires |= {"latent_image": [START, 2], "vae": [MINIATURE, 1]}
    asked = {"object_motion": 10, "camera_motion": 10, "max_runs": 2}
    graph[SAMPLER] = node("MotionStoneSamplerCustom", **wires, **asked)
    (video,) = (each for each in graph.values() if each["class_type"] == "CreateVideo")
    video["inputs"]["images"] = [SAMPLER, 4]
    del graph[SCOUT], graph[ASK]

    history = run(graph)
    report = json.loads(history["outputs"][SAMPLER]["report"][0])
    assert (report["runs"], report["ruled_out"]["retime"]) == (2, "this clip has tracks")
    assert len(saved(history)[0]) == 9
