"""The nodes that work on frames give on a fake GPU what they give on the CPU."""

import pytest
import torch
from comfy_extras.nodes_video import CreateVideo

from unfreeze.motion.meter import measure
from unfreeze.nodes.compare import MotionCompare
from unfreeze.nodes.estimate import BUNDLED_ESTIMATOR, MotionStoneEstimate
from unfreeze.nodes.gate import MotionGate
from unfreeze.nodes.metrics import VideoMetrics
from unfreeze.nodes.repair import MotionRepair
from unfreeze.training.synthetic.scenes import Scene, load_stills, render


@pytest.fixture(scope="module")
def clip():
    """Large enough to be resized for measuring, as every real clip is."""
    return render(Scene(20, 4, seed=1), load_stills(), frames=9, fps=8, size=(160, 288))


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("frames_on", ["cpu", "cuda"])  # the second under ComfyUI's --gpu-only
def test_the_meter(use_gpu, clip, dtype, frames_on):
    mask = torch.zeros(clip.shape[1:3])
    mask[:16] = 1
    expected = measure(clip.to(dtype), 8, ignore_mask=mask)
    gpu = use_gpu()
    found = measure(
        clip.to(frames_on, dtype), 8, ignore_mask=mask.to(frames_on), device=torch.device("cuda")
    )
    assert any(file.startswith("motion/meter/") for file in gpu.used)
    assert found.verdict == expected.verdict == "moving"
    assert found.object_motion == pytest.approx(expected.object_motion, abs=0.05)
    assert found.camera_motion == pytest.approx(expected.camera_motion, abs=0.05)


@pytest.mark.parametrize("frames_on", ["cpu", "cuda"])
def test_the_measuring_node_with_the_learned_estimator(use_gpu, clip, frames_on):
    def scores(images):
        return MotionStoneEstimate.execute(images=images, fps=8, estimator=BUNDLED_ESTIMATOR)[:2]

    expected = scores(clip)
    gpu = use_gpu()
    assert scores(clip.to(frames_on)) == pytest.approx(expected, abs=0.05)
    assert any(file.startswith("motion/estimator/") for file in gpu.used)


@pytest.mark.parametrize("frames_on", ["cpu", "cuda"])
def test_the_gate(use_gpu, clip, frames_on):
    use_gpu()
    takes = [take.to(frames_on) for take in (clip[:1].repeat(9, 1, 1, 1), clip)]
    images, passed, *_ = MotionGate.execute(images=takes, fps=[8]).result
    assert passed
    assert torch.equal(images.cpu(), clip)


@pytest.mark.parametrize(
    "node",
    [
        lambda clip: MotionCompare.execute(clip, clip.flip(0), 8)[1],
        lambda clip: VideoMetrics.execute(clip, 8, start_image=clip[:1])[0],
    ],
    ids=["compare", "metrics"],
)
def test_the_other_measuring_nodes(use_gpu, clip, node):
    expected = node(clip)
    use_gpu()
    assert node(clip.cuda()) == expected


@pytest.mark.parametrize("frames_on", ["cpu", "cuda"])
def test_the_repair(use_gpu, clip, frames_on):
    def repaired(frames):
        late = torch.cat([frames[:1].expand(8, -1, -1, -1), frames])
        late[12] *= 1.6  # a flash
        settings = {"lock_camera": True, "fix_flashes": True, "object_motion": 3.0}
        video = MotionRepair.execute(CreateVideo.execute(late, 8)[0], **settings)[0]
        return video.get_components().images.cpu()

    expected = repaired(clip)
    gpu = use_gpu()
    found = repaired(clip.to(frames_on))
    assert found.shape == expected.shape
    assert (found - expected).abs().mean() < 1e-3
    assert any(file.startswith("motion/repair/") for file in gpu.used)
