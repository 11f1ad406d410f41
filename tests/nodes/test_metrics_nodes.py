"""VideoMetrics, on real DINOv2 weights in ComfyUI's own encoder, and MotionCompare."""

import json
from pathlib import Path

import comfy.clip_vision
import folder_paths
import pytest
import torch
from comfy_execution.graph_utils import ExecutionBlocker
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from servers import shared_server

from unfreeze.client.queue import Client
from unfreeze.media import fonts
from unfreeze.media.video import read_frames
from unfreeze.motion.dino import SMALL_DINO, load_encoder
from unfreeze.motion.frames import with_times
from unfreeze.motion.metrics import score_clip
from unfreeze.nodes.compare import MotionCompare
from unfreeze.nodes.metrics import VideoMetrics
from unfreeze.training.synthetic.scenes import Scene, load_stills, render

CONFIGS = Path(comfy.clip_vision.__file__).parent


def config(name, **changes):
    return json.loads((CONFIGS / name).read_text()) | changes


@pytest.fixture(scope="module")
def dino():
    """Load CLIP Vision knows only the large and giant sizes. This is its class at the small one."""
    small = {"hidden_size": 384, "num_attention_heads": 6, "num_hidden_layers": 12}
    model = comfy.clip_vision.ClipVisionModel(config("image_encoders/dino2_large.json", **small))
    missing, unexpected = model.load_sd(load_file(hf_hub_download(SMALL_DINO, "model.safetensors")))
    assert not missing
    assert not unexpected
    model.image_size = 224  # a fifth of the work of its usual 518
    return model


@pytest.fixture(scope="module")
def stills():
    return load_stills()


@pytest.fixture(autouse=True)
def temp_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path))


def clip(stills, **scene):
    return render(Scene(**scene), stills, frames=4, fps=8, size=(128, 192))


def metrics(images, fps=8, **inputs):
    return json.loads(VideoMetrics.execute(images, fps, **inputs).args[0])


def test_dino_tells_motion_from_a_changed_subject(dino, stills):
    moving = clip(stills, object_speed=30)
    fade = torch.linspace(0, 1, 4).view(-1, 1, 1, 1)
    kept = metrics(moving, subject_encoder=dino)
    lost = metrics(moving.lerp(clip(stills, seed=5), fade), subject_encoder=dino)
    assert kept["identity_drift"] < 0.3 < 0.6 < lost["identity_drift"]
    for name in ("subject_consistency", "i2v_subject_consistency", "background_consistency"):
        assert kept[name] > lost[name] + 0.1


def test_comfyuis_dino_agrees_with_transformers(dino, stills):
    images, start = clip(stills, object_speed=60)[::2], clip(stills, coverage=0.5)
    ours = metrics(images, start_image=start, subject_encoder=dino)
    theirs = score_clip(with_times(images, 8), start[0], subject_encoder=load_encoder(SMALL_DINO))
    for name in ("subject_consistency", "i2v_subject_consistency", "identity_drift"):
        assert ours[name] == pytest.approx(theirs[name], abs=0.01)
    assert ours["identity_drift"] > 0.05


@pytest.mark.parametrize("name", ["clip_vision_config_h.json", "clip_vision_siglip_384.json"])
def test_a_second_encoder_changes_only_the_background_score(dino, stills, name):
    tiny = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "image_size": 28}
    other = comfy.clip_vision.ClipVisionModel(config(name, **tiny, num_hidden_layers=2))
    seeded = torch.Generator().manual_seed(0)
    other.load_sd({k: torch.randn(v.shape, generator=seeded) for k, v in other.get_sd().items()})
    images = clip(stills, camera_speed=30)[::3]
    one = metrics(images, subject_encoder=dino)
    two = metrics(images, subject_encoder=dino, background_encoder=other)
    assert {name for name in one if one[name] != two[name]} == {"background_consistency"}


def test_dynamic_degree_follows_vbenchs_threshold(stills):
    # 6 px of 256 in an eighth of a second is 18.75% of the short side a second.
    pan = clip(stills, camera_speed=25)
    fast, slow = metrics(pan, fps=8), metrics(clip(stills, camera_speed=12.5))
    assert (fast["dynamic"], slow["dynamic"]) == (True, False)
    assert fast["dynamic_degree"] == pytest.approx(25 / 18.75, rel=0.2)
    assert metrics(pan, fps=16)["dynamic_degree"] > 1.5 * fast["dynamic_degree"]


def test_without_an_encoder_no_number_is_made_up(stills):
    still = clip(stills)
    report, dynamic, _, flickering, colour, *rest = VideoMetrics.execute(still, 8).args
    assert (dynamic, flickering, colour) == (False, 1, 0)
    assert json.loads(report)["subject_consistency"] is None
    assert [isinstance(value, ExecutionBlocker) for value in rest[:4]] == [True] * 4
    assert rest[4:] == pytest.approx([1, 0], abs=1e-4)
    assert "3 frames" in VideoMetrics.execute(still[:2], 8).args[9].message
    assert metrics(still, start_image=still * 0.8)["colour_drift"] > 5


def test_in_the_queue_scores_show_and_a_missing_one_stops_only_its_reader():
    size = {"width": 32, "height": 32, "batch_size": 3, "color": 0x808080}
    graph = {
        "1": {"class_type": "EmptyImage", "inputs": size},
        "2": {"class_type": "VideoMetrics", "inputs": {"images": ["1", 0], "fps": 8}},
        "3": {"class_type": "PreviewAny", "inputs": {"source": ["2", 3]}},
    }
    client = Client(shared_server().url)
    result = client.run(graph)
    assert result.outputs["3"]["text"] == ["1.0"]
    assert "dynamic_degree: 0.000 (static)" in result.outputs["2"]["summary"][0]
    assert json.loads(result.outputs["2"]["text"][0])["fps"] == 8
    graph["3"]["inputs"]["source"] = ["2", 5]
    assert "3" not in client.run(graph).outputs


def test_a_single_picture_is_refused(stills):
    with pytest.raises(ValueError, match="at least 2 frames"):
        metrics(clip(stills)[:1])
    with pytest.raises(ValueError, match=r"images_b: .*at least 2 frames"):
        MotionCompare.execute(clip(stills), clip(stills)[:1], 8)


def test_compare_reports_both_clips_and_every_input_shows(stills):
    inputs = {"images_a": clip(stills), "images_b": clip(stills, object_speed=40), "fps": 8}
    images, report = MotionCompare.execute(**inputs, label_a="CFG", label_b="ALG").args
    assert images.shape[0] == 4
    assert "CFG\nVerdict: frozen" in report
    assert "ALG\nVerdict: moving" in report
    assert "ALG against CFG: object motion +" in report
    for change in ({"fps": 4}, {"label_a": "stock"}, {"label_b": "fast"}):
        changed = MotionCompare.execute(**{"label_a": "CFG", "label_b": "ALG"} | inputs | change)
        assert not changed.args[0].equal(images)


def test_in_the_queue_compare_plays_its_result_with_nothing_wired_to_it(tmp_path):
    size = {"width": 32, "height": 32, "batch_size": 3}
    sides = {"images_a": ["a", 0], "images_b": ["b", 0], "fps": 8}
    graph = {
        "a": {"class_type": "EmptyImage", "inputs": size | {"color": 0xFF0000}},
        "b": {"class_type": "EmptyImage", "inputs": size | {"color": 0x0000FF}},
        "compare": {"class_type": "MotionCompare", "inputs": sides},
    }
    client = Client(shared_server().url)
    result = client.run(graph)
    assert "B against A" in result.outputs["compare"]["text"][0]
    client.download(result.videos[0], tmp_path / "shown.mp4")
    frames = [frame for _, frame in read_frames(tmp_path / "shown.mp4")]
    assert len(frames) == 3
    assert frames[0][-20, [20, -20]].round().tolist() == [[1, 0, 0], [0, 0, 1]]


def test_a_label_that_no_font_has_is_replaced_in_the_picture_and_explained(stills, monkeypatch):
    monkeypatch.setattr(fonts, "SYSTEM_FONTS", ())
    still = clip(stills)
    images, report = MotionCompare.execute(still, still, 8, label_b="有引导").args
    assert images.equal(MotionCompare.execute(still, still, 8).args[0])
    assert "有引导\nVerdict" in report
    assert "The picture says B for this label" in report


def test_compare_says_when_the_clips_are_the_same(stills):
    assert "identical" in MotionCompare.execute(clip(stills), clip(stills), 8).args[1]
