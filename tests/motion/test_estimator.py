import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from patch_clips import patch_clip
from torch.nn.functional import adaptive_avg_pool2d, conv2d
from torch.overrides import TorchFunctionMode

from unfreeze.media.weights import WeightsError, save_weights
from unfreeze.motion.estimator import BUNDLED, KIND, VERSION, load_estimator
from unfreeze.motion.estimator.cues import GRID, _on_grid, reorient, stream_cues
from unfreeze.motion.estimator.tada import TAdaConv
from unfreeze.motion.frames import ClipError, with_times
from unfreeze.training.estimator.labels import pseudo_labels
from unfreeze.training.estimator.train import estimator_loss
from unfreeze.training.synthetic.scenes import Scene, load_stills, random_scene, render

STILLS = load_stills()


@pytest.fixture(scope="module")
def bundled():
    return load_estimator(BUNDLED)


def film(scene, frames=5, fps=8, size=(128, 160)):
    return render(scene, STILLS, frames=frames, fps=fps, size=size)


@given(frames=st.integers(1, 5), stride=st.integers(1, 2), seed=st.integers(0, 99))
def test_tadaconv_equals_a_rescaled_kernel_for_each_frame(frames, stride, seed):
    torch.manual_seed(seed)
    layer, x = TAdaConv(4, 6, stride), torch.randn(2, frames, 4, 5, 5)
    assert (layer.calibration(x) == 1).all()
    torch.nn.init.normal_(layer.expand.weight)
    literal = [
        conv2d(frame, layer.base.weight * alpha[:, None, None], layer.base.bias, stride, 1)
        for frame, alpha in zip(x.flatten(0, 1), layer.calibration(x).flatten(0, 1), strict=True)
    ]
    torch.testing.assert_close(layer(x).flatten(0, 1), torch.stack(literal))


def test_a_frames_kernel_depends_on_its_neighbours_and_on_the_whole_clip():
    torch.manual_seed(0)
    layer, x = TAdaConv(16, 4), torch.randn(1, 9, 16, 3, 3)
    torch.nn.init.normal_(layer.expand.weight)
    swapped, brighter_end = (
        x[:, [0, 8, 2, 3, 4, 5, 6, 7, 1]],
        x + (torch.arange(9) == 8)[:, None, None, None],
    )
    first = layer.calibration(x)[0, 0]
    for changed in (swapped, brighter_end):
        assert not torch.allclose(layer.calibration(changed)[0, 0], first, atol=1e-3)


@pytest.mark.parametrize(("label", "hinge"), [(2, 7.0), (1, 3.5), (0, 0.0), (-1, 0.0), (-2, 0.0)])
def test_the_loss_by_hand(label, hinge):
    scores = torch.tensor([[[2.0, 5.0], [5.0, 4.0]]])  # the second's object moves 3 more
    labels = torch.tensor([[label, 0]])
    assert estimator_loss(scores, labels, scores) == hinge
    assert estimator_loss(scores, labels, scores + torch.tensor([2, 1])) == hinge + 0.1 * (4 + 1)
    assert estimator_loss(scores.flip(1, 2), -labels.flip(1), scores.flip(1, 2)) == hinge


def test_pseudo_labels_follow_the_gap():
    first = torch.tensor([[8.0, 1.0], [4.0, 5.0], [1.0, 1.0], [1.5, 1.5]])
    second = torch.tensor([[2.0, 1.8], [4.2, 9.0], [2.0, 1.0], [1.0, 1.0]])
    assert pseudo_labels(first, second).tolist() == [[2, -1], [0, -2], [-1, 0], [0, 1]]


def cues_of(clip, fps=8):
    return torch.cat(list(stream_cues(with_times(clip, fps))))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("mirror", lambda clip: clip.flip(2)),
        ("flip", lambda clip: clip.flip(1)),
        ("transpose", lambda clip: clip.transpose(1, 2)),
    ],
)
def test_turning_the_cues_equals_turning_the_clip(name, change):
    clip = film(Scene(30, 10, heading=0.5), frames=2, size=(128, 128))
    ways = {"mirror": False, "flip": False, "transpose": False, name: True}
    assert (reorient(cues_of(clip), **ways) - cues_of(change(clip))).abs().mean() < 1e-3


def test_the_bundled_estimator_orders_unseen_scenes_by_their_true_motion(bundled):
    scenes = [random_scene(seed, "plain") for seed in range(24)]
    scores = torch.tensor([bundled.score(film(scene), 8) for scene in scenes])
    truth = torch.tensor([[scene.object_motion, scene.camera_motion] for scene in scenes])
    more = truth[:, None] - truth >= 0.5
    right = (more & (scores[:, None] > scores)).sum((0, 1)) / more.sum((0, 1))
    assert (right >= 0.9).all()
    assert BUNDLED.stat().st_size < 2_000_000


@pytest.mark.parametrize(
    "scene",
    [Scene(), Scene(camera_speed=10, move="zoom"), Scene(object_speed=35)],
    ids=["still", "zoom", "object"],
)
def test_the_axes_are_apart_at_any_rate_length_and_shape(bundled, scene):
    truth = pytest.approx((scene.object_motion, scene.camera_motion), abs=1)
    assert bundled.score(film(scene, frames=2), 8) == truth
    assert bundled.score(film(scene, frames=30, fps=24, size=(192, 108)), 24) == truth


@pytest.mark.parametrize(
    ("frames", "fps", "cause"),
    [
        (torch.zeros(1, 32, 32, 3), 8, "at least 2 frames"),
        (torch.zeros(3, 32, 32, 3), 0, "fps is 0"),
        (torch.full((3, 32, 32, 3), torch.nan), 8, "NaN"),
    ],
)
def test_a_clip_that_cannot_be_scored_is_refused(bundled, frames, fps, cause):
    with pytest.raises(ClipError, match=cause):
        bundled.score(frames, fps)


@given(height=st.integers(16, 70), width=st.integers(16, 70))
def test_the_grid_is_adaptive_average_pooling(height, width):
    planes = torch.randn(2, 3, height, width, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(_on_grid(planes), adaptive_avg_pool2d(planes, GRID))


def test_the_bundled_estimator_gives_the_scores_that_it_was_released_with(bundled):
    wide = patch_clip(4, pan=1).repeat_interleave(2, 1).repeat_interleave(3, 2)
    assert bundled.score(patch_clip(), 8) == pytest.approx((5.2071, 1.2150), abs=1e-3)
    assert bundled.score(wide, 16) == pytest.approx((8.2597, 6.5155), abs=1e-3)


def test_nothing_that_apples_gpus_lack_runs_on_the_device():
    used = set()

    class OnDevice(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if any(isinstance(arg, torch.Tensor) and arg.is_meta for arg in args):
                used.add(function.__name__)
                assert all(getattr(arg, "dtype", None) != torch.float64 for arg in args)
            return function(*args, **kwargs or {})

    network = load_estimator().to("meta").network
    with OnDevice():
        (cues,) = stream_cues(with_times(film(Scene(), 3, size=(256, 448)), 8), "meta")
        network(cues[None])
    assert {"grid_sample", "conv2d"} <= used
    assert not [name for name in used if name.startswith(("adaptive", "interpolate", "linalg"))]


def test_weights_that_hold_nan_or_overflow_are_refused(tmp_path):
    broken = load_estimator()
    for layer in broken.network.layers:
        layer.base.weight.data *= 1e30
    with pytest.raises(WeightsError, match="overflowed"):
        broken.score(patch_clip(frames=2), 8)
    broken.network.stem.bias.data[0] = torch.nan
    broken.save(tmp_path / "diverged.safetensors")
    with pytest.raises(WeightsError, match=r"diverged\.safetensors holds NaN"):
        load_estimator(tmp_path / "diverged.safetensors")


def test_a_file_with_other_tensors_is_refused_by_name(bundled, tmp_path):
    path = tmp_path / "odd.safetensors"
    save_weights(path, dict(list(bundled.state_dict().items())[:-1]), kind=KIND, version=VERSION)
    with pytest.raises(WeightsError, match=r"odd\.safetensors does not hold"):
        load_estimator(path)
