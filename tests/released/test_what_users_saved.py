"""Files as version 0.1.0 wrote them, in data/released/0.1.0, and its results from them."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from comfy_extras.nodes_wan import WanImageToVideo
from safetensors.torch import load_file
from servers import shared_server
from tiny_jobs import Job, pictures

from unfreeze.cli.main import main
from unfreeze.client.queue import Client
from unfreeze.motion.estimator import load_estimator
from unfreeze.nodes.intensity import MotionStoneIntensity
from unfreeze.nodes.miniature import UnfreezeMiniature
from unfreeze.sampler.adapter import apply_adapter

RELEASED = Path(__file__).parents[1] / "data/released/0.1.0"
RESULTS = load_file(RELEASED / "results.safetensors")


@pytest.mark.parametrize("name", ["scout_api", "compare_api"])
def test_an_api_workflow_runs(name):
    graph = json.loads((RELEASED / f"{name}.json").read_bytes())
    assert len(Client(shared_server().url).run(graph).videos) == 1


def test_an_adapter_samples_as_it_did():
    model, vae, positive, negative, image = UnfreezeMiniature.execute(adapter=False).result
    model = apply_adapter(model, RELEASED / "adapter.safetensors")
    positive = MotionStoneIntensity.execute(model, positive, 8, 2)[0]
    wired = WanImageToVideo.execute(positive, negative, vae, 128, 128, 9, 1, start_image=image)
    job = Job(model, *wired.result).but(latent={"samples": torch.zeros(1, 12, 3, 16, 16)})
    found = job.sample(2, 1.0)[..., ::4, ::4]
    torch.testing.assert_close(found, RESULTS["adapter"], atol=1e-4, rtol=0)


def test_an_estimator_scores_as_it_did():
    clip = torch.stack([pictures()[0].roll(2 * n, 1) for n in range(9)])
    scores = load_estimator(RELEASED / "estimator.safetensors").score(clip, 16)
    assert scores == pytest.approx(RESULTS["estimator"].tolist(), abs=1e-3)


# Each trainer's arguments, and the settings that went into the names of its cached clips.
RUNS = {
    "adapter": (
        ["miniature", "clips", "--rank=1", "--learning-rate=0.01"],
        {"width": 128, "height": 128, "frames": 9, "fps": 16.0, "encoders": "miniature"},
    ),
    "estimator": (["clips", "--width=2", "--batch-size=2"], {"cues": 1}),
}


@pytest.fixture(params=RUNS)
def kind(request, tmp_path, monkeypatch):
    """In a folder with a run that stopped after 2 steps of 4."""
    kind = request.param
    monkeypatch.chdir(shutil.copytree(RELEASED / "training", tmp_path / "run"))
    Path(f"{kind}.cache").mkdir()
    for video in Path("clips").glob("*.mp4"):  # A cached clip's name holds its video's place.
        stamp = f"{video.resolve()} {video.stat().st_size} {video.stat().st_mtime_ns}"
        key = hashlib.sha256(json.dumps([1, RUNS[kind][1], stamp], sort_keys=True).encode())
        Path(f"{kind}.{video.stem}.clip").rename(f"{kind}.cache/{key.hexdigest()[:20]}.clip")
    return kind


def train(kind, *words):
    return main(["train", kind, *RUNS[kind][0], "-o", f"{kind}.safetensors", "--steps=4", *words])


def test_a_checkpoint_resumes_with_its_own_scores_to_the_same_weights(kind, capsys):
    assert train(kind) == 0
    assert "Resuming at step 2 of 4" in capsys.readouterr().out
    found, expected = (load_file(each / f"{kind}.safetensors") for each in (Path(), RELEASED))
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=2e-3)


def test_a_checkpoint_resumes_without_its_cache_and_says_so(kind, capsys):
    shutil.rmtree(f"{kind}.cache")
    assert train(kind, "--seed=1") == 1
    assert train(kind) == 0
    assert "Resuming at step 2 of 4.\nThe scores that this run began" in capsys.readouterr().out


def test_a_checkpoint_still_refuses_other_clips(kind, capsys):
    for suffix in ("mp4", "txt"):
        shutil.copy(f"clips/scene-00000.{suffix}", f"clips/more.{suffix}")
    assert train(kind) == 1
    assert "other settings: clips was" in capsys.readouterr().err
