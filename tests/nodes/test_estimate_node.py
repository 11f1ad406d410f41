"""MotionStoneEstimate in the real host."""

import json
from fractions import Fraction
from pathlib import Path

import comfy.utils
import folder_paths
import pytest
import torch
import torch.nn.functional as F
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import InputImpl, Types
from comfy_extras.nodes_void import OpticalFlowLoader
from PIL import Image, ImageColor
from safetensors.torch import save_file
from servers import shared_server
from torchvision.models.optical_flow import raft_large

from unfreeze.client.queue import Client
from unfreeze.media.video import write_video
from unfreeze.motion import plot
from unfreeze.motion.estimator import Estimator, load_estimator
from unfreeze.nodes.estimate import BUNDLED_ESTIMATOR, MotionStoneEstimate
from unfreeze.nodes.model_folder import FOLDER
from unfreeze.nodes.repair import MotionRepair
from unfreeze.training.synthetic.scenes import load_stills


@pytest.fixture(scope="module")
def frames():
    """A 48-pixel patch that moves right by 4 pixels a frame over a fixed photo."""
    stills = load_stills()
    frames = stills[1][:128, 200:328].repeat(5, 1, 1, 1)
    for t, frame in enumerate(frames):
        frame[20:68, 30 + 4 * t : 78 + 4 * t] = stills[6][:48, :48]
    return frames


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path))
    monkeypatch.setattr(folder_paths, "filename_list_cache", {})
    for name in (FOLDER, "optical_flow"):
        (tmp_path / name).mkdir()
        monkeypatch.setitem(
            folder_paths.folder_names_and_paths, name, ([str(tmp_path / name)], set())
        )


def estimate(images, fps=8, **inputs):
    return MotionStoneEstimate.PREPARE_CLASS_CLONE(None).execute(images, fps, **inputs)


def test_scores_report_and_plot(frames):
    output = estimate(frames)
    subject, camera, report, _, verdict, data = output.args
    assert (subject, camera) == pytest.approx((5.07, 1), abs=0.2)
    assert report.startswith(f"Verdict: moving subject\nObject motion: {subject:.1f} of 10")
    assert report.endswith("Scored at 8 fps.")
    assert (verdict, output.ui["text"]) == ("moving", [report])
    data = json.loads(data)
    assert (data["version"], data["verdict"], data["object_motion"]) == (1, verdict, subject)
    assert [moment["start"] for moment in data["timeline"]] == [0, 0.125, 0.25, 0.375]
    assert estimate(frames, fps=4).args[0] == pytest.approx(3.5, abs=0.2)

    (shown,) = output.ui["images"]
    picture = Image.open(Path(folder_paths.get_temp_directory(), shown["filename"]))
    x = (plot.LEFT + plot.RIGHT) // 2 + 20
    column = [picture.getpixel((x, y)) for y in range(plot.TOP, plot.BOTTOM)]
    height = 1 - column.index(ImageColor.getrgb(plot.OBJECT)) / len(column)
    assert 1 + 9 * height == pytest.approx(subject, abs=0.3)


@pytest.mark.parametrize("bar", [0, 24])
def test_the_overlay_marks_the_object_and_nothing_far_from_it(frames, bar):
    boxed = F.pad(frames, (0, 0, 0, 0, bar, bar))
    overlay = estimate(F.pad(boxed, (0, 1), value=1.0)).args[3]
    assert overlay.shape == boxed.shape
    tinted = ((overlay - boxed).abs().amax(-1) > 0.05)[2, bar : bar + 128]
    assert tinted[24:64, 42:82].float().mean() > 0.95
    tinted[:88, 14:110] = False  # The flow's windows blur the outline, most on smooth ground.
    assert not tinted.any()


def test_a_bad_file_is_named_without_the_servers_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "input_directory", str(tmp_path))
    (tmp_path / "bad.mp4").write_text("not a video")
    for name, message in (("bad.mp4", r"^bad\.mp4 is not a video"), ("", "Upload a clip")):
        with pytest.raises(ValueError, match=message):
            estimate(None, video=InputImpl.VideoFromFile(str(tmp_path / name)))
        with pytest.raises(ValueError, match=message):
            MotionRepair.execute(InputImpl.VideoFromFile(str(tmp_path / name)))


def test_a_video_is_scored_at_its_own_rate(frames, tmp_path):
    write_video(tmp_path / "clip.mp4", frames, 4)
    in_memory = Types.VideoComponents(images=frames, frame_rate=Fraction(4))
    from_file = InputImpl.VideoFromFile(str(tmp_path / "clip.mp4"))
    expected = estimate(frames, fps=4).args
    for video in (InputImpl.VideoFromComponents(in_memory), from_file):
        subject, _, report, overlay, _, _ = estimate(None, fps=16, video=video).args
        assert subject == pytest.approx(expected[0], abs=0.2)
        assert "Scored at 4 fps, the video's own rate" in report
        assert (overlay - expected[3]).abs().mean() < 0.03
    trimmed = from_file.as_trimmed(0.5, 0.75)
    assert json.loads(estimate(None, video=trimmed).args[5])["frames"] == 3


def test_masks_say_what_counts(frames):
    on_patch = torch.zeros(1, 64, 64)
    on_patch[:, 5:40, 10:52] = 1
    in_corner = torch.zeros(1, 64, 64)
    in_corner[:, 54:, :20] = 1
    assert estimate(frames, subject_mask=on_patch).args[4] == "moving"
    assert estimate(frames, subject_mask=in_corner, ignore_mask=on_patch).args[4] == "frozen"
    assert estimate(frames, ignore_mask=on_patch).args[4] == "frozen"
    with pytest.raises(ValueError, match="cannot use masks"):
        estimate(frames, ignore_mask=on_patch, estimator=BUNDLED_ESTIMATOR)


def test_it_takes_exactly_one_clip(frames):
    video = InputImpl.VideoFromComponents(Types.VideoComponents(frames, Fraction(8)))
    with pytest.raises(ValueError, match="Unplug one"):
        estimate(frames, video=video)
    with pytest.raises(ValueError, match="Wire images or video"):
        estimate(None)
    assert "batch" not in estimate(frames.repeat(4, 1, 1, 1)).args[2]  # a loop is one clip


def test_in_the_queue_the_overlay_is_drawn_only_once_it_is_wired():
    size = {"width": 64, "height": 64, "batch_size": 3, "color": 0x707070}
    graph = {
        "1": {"class_type": "EmptyImage", "inputs": size},
        "2": {"class_type": "CreateVideo", "inputs": {"images": ["1", 0], "fps": 30}},
        "3": {"class_type": "MotionStoneEstimate", "inputs": {"video": ["2", 0], "fps": 0}},
    }
    client = Client(shared_server().url)
    shown = client.run(graph).outputs["3"]
    assert "Scored at 30 fps" in shown["text"][0]
    # A plot's file name is new each time that the node runs.
    verdict = {"class_type": "PreviewAny", "inputs": {"source": ["3", 4]}}
    outputs = client.run(graph | {"4": verdict}).outputs
    assert (outputs["3"], outputs["4"]["text"]) == (shown, ["frozen"])
    overlay = {"class_type": "PreviewImage", "inputs": {"images": ["3", 3]}}
    outputs = client.run(graph | {"4": overlay}).outputs
    assert (outputs["3"] != shown, len(outputs["4"]["images"])) == (True, 3)

    graph["3"]["inputs"] = {"images": ["1", 0], "fps": 0}
    with pytest.raises(ValueError, match="Set it to the rate"):
        client.run(graph)


def test_progress_reaches_the_end(frames, monkeypatch):
    shares = []
    monkeypatch.setattr(
        comfy.utils, "PROGRESS_BAR_HOOK", lambda done, total, *_, **__: shares.append(done / total)
    )
    estimate(frames)
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1


def test_raft_from_the_hosts_loader_replaces_the_flow(frames, tmp_path):
    """Its weights are random, so this shows the wiring only."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        save_file(raft_large().state_dict(), tmp_path / "optical_flow" / "raft.safetensors")
    patcher = OpticalFlowLoader.execute("raft.safetensors").args[0]
    seen = []
    patcher.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs))
    assert estimate(frames[:2], optical_flow=patcher).args[:2] != estimate(frames[:2]).args[:2]
    ((first, second),) = seen
    assert first.shape == second.shape == (1, 3, 256, 256)
    assert -1 <= first.min() < -0.5 < 0.5 < first.max() <= 1


def test_a_given_flow_is_read_in_its_own_pixels_and_direction():
    photo = load_stills()[0]
    pan = torch.stack([photo[:256, 4 * t : 4 * t + 384] for t in range(3)])

    class TrueFlow(torch.nn.Module):
        def forward(self, first, _):
            return [torch.tensor([-4.0, 0.0]).view(1, 2, 1, 1).expand(1, 2, *first.shape[2:])]

    cpu = torch.device("cpu")
    motion = json.loads(estimate(pan, optical_flow=ModelPatcher(TrueFlow(), cpu, cpu)).args[5])
    assert motion["camera_speed"] == pytest.approx(100 * 4 * 8 / 256, rel=0.01)
    assert (motion["verdict"], motion["camera_move"]) == ("camera only", "pan right")


def test_an_estimator_gives_the_scores(frames, tmp_path):
    learned = load_estimator()
    learned.save(tmp_path / FOLDER / "mine.safetensors")
    options = MotionStoneEstimate.define_schema().inputs[3].options
    assert options[1:] == [BUNDLED_ESTIMATOR, "mine.safetensors"]
    for name in options[1:]:
        subject, camera, report, *_ = estimate(frames, estimator=name).args
        assert (subject, camera) == learned.score(frames, 8) != estimate(frames).args[:2]
        assert f"Scores by {name}" in report
    with pytest.raises(FileNotFoundError, match="models/motionstone"):
        estimate(frames, estimator="absent.safetensors")


def test_an_estimator_replaced_under_its_name_is_not_served_from_the_cache(tmp_path):
    def fingerprint(width):
        Estimator(width).save(tmp_path / FOLDER / "mine.safetensors")
        return MotionStoneEstimate.fingerprint_inputs(estimator="mine.safetensors")

    assert fingerprint(2) != fingerprint(4)
