"""The small pictures that all analysis starts from."""

import pytest
import torch
import torch.nn.functional as F

from unfreeze.motion.frames import block_average, thumbnail, to_rgb


def noise(height, width):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (height, width, 3), dtype=torch.uint8, generator=generator)


@pytest.mark.parametrize("size", [(100, 150), (481, 833), (1080, 1920)])
def test_a_files_bytes_and_the_same_frame_as_floats_give_exactly_one_picture(size):
    frame = noise(*size)
    from_bytes = block_average(frame, 128, colour=False)
    assert torch.equal(from_bytes, block_average(to_rgb(frame), 128, colour=False))
    assert from_bytes.mean() == pytest.approx(0.5, abs=0.01)


def test_the_sum_of_many_white_rows_does_not_overflow():
    white = torch.full((400, 400, 3), 255, dtype=torch.uint8)
    assert torch.allclose(block_average(white, 2, colour=True), torch.tensor(1.0))


def test_a_thumbnail_is_the_mean_over_each_pixels_area():
    frame = noise(30, 50)
    finer = to_rgb(frame).movedim(-1, 0).repeat_interleave(2, 1).repeat_interleave(2, 2)
    assert torch.allclose(thumbnail(frame, (20, 20)), F.avg_pool2d(finer, (3, 5)), atol=1e-5)
