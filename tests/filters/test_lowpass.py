import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.functional import gaussian_blur, pil_to_tensor

from unfreeze.filters.lowpass import DownUp, Gaussian

sides = st.integers(1, 48)
filters = st.builds(DownUp, st.floats(1, 16)) | st.builds(
    Gaussian, st.floats(0, 100), st.floats(0, 1)
)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


# torch's resize goes wrong when it leaves a single column, which no real latent comes to.
@given(sides, st.integers(16, 48), st.floats(1, 8))
def test_down_up_matches_pillow(height, width, factor):
    picture = noise(height, width)
    small = max(1, round(width / factor)), max(1, round(height / factor))
    expected = Image.fromarray(picture.numpy()).resize(small, Image.BILINEAR)
    expected = pil_to_tensor(expected.resize((width, height), Image.BILINEAR))[0]
    assert torch.allclose(DownUp(factor)(picture), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("height", "fraction", "kernel"), [(60, 0.05, 3), (90, 0.05, 5), (9, 0, 3)]
)
def test_gaussian_matches_torchvision(height, fraction, kernel):
    pictures = noise(2, height, 20)
    expected = gaussian_blur(pictures, kernel, 1.5)
    assert torch.allclose(Gaussian(1.5, fraction)(pictures), expected, atol=1e-5)


@given(filters, sides, sides, st.sampled_from([torch.float32, torch.float16, torch.bfloat16]))
def test_keeps_shape_type_and_input(low_pass, height, width, dtype):
    video = noise(2, 3, 2, height, width).to(dtype)
    before = video.clone()
    soft = low_pass(video)
    assert (soft.shape, soft.dtype) == (video.shape, dtype)
    assert torch.equal(soft, low_pass(video.float()).to(dtype))
    assert soft.float().square().sum() <= video.float().square().sum() * 1.3
    soft += 1
    assert torch.equal(video, before)


@given(filters, sides, sides)
def test_flat_colour_is_unchanged(low_pass, height, width):
    flat = torch.tensor([-2.0, 0.5, 3]).view(3, 1, 1).expand(3, height, width)
    assert torch.allclose(low_pass(flat), flat, atol=1e-4)


@pytest.mark.parametrize("low_pass", [DownUp(), DownUp(4), Gaussian()])
def test_channel_means_are_kept(low_pass):
    latent = noise(16, 60, 104) + torch.arange(16.0).view(16, 1, 1)
    assert torch.allclose(low_pass(latent).mean((1, 2)), latent.mean((1, 2)), atol=0.01)


def test_a_level_scales_the_resize_ratio():
    assert 1 / DownUp(4).at_level(0.5).factor == pytest.approx(0.625)
    assert not DownUp(4).at_level(0).changes(60, 104)
    assert not Gaussian().at_level(0).changes(60, 104)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -1])
@pytest.mark.parametrize(
    ("kind", "name"), [(DownUp, "factor"), (Gaussian, "sigma"), (Gaussian, "kernel_size")]
)
def test_bad_settings_are_named(kind, name, bad):
    with pytest.raises(ValueError, match=f"{name} is .* Set it to"):
        kind(**{name: bad})
