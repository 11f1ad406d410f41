"""The warp's sharpness, and the filling of the border that it leaves empty."""

import pytest
import torch
from repair_scenes import SIZE, drift, error

from unfreeze.motion.vision.warp import (
    as_frame,
    as_planes,
    fill_border,
    homography_grid,
    in_view,
    sample,
    warp,
)


def waves(view):
    x, y = homography_grid(view[None], SIZE, view.device)[0]
    return (0.5 + 0.2 * torch.sin(70 * x) + 0.2 * torch.sin(50 * y))[..., None]


def test_a_warp_is_sharper_than_bilinear_and_its_strips_do_not_show():
    (view,) = drift([1], zoom=0.01, roll=0.01)
    grid = homography_grid(view[None], SIZE, view.device)
    moved, truth = waves(view.inverse()), waves(torch.eye(3))
    whole, soft = (as_frame(sample(as_planes(moved), grid, sharp=s)) for s in (True, False))
    result, inside = warp(moved, view), (slice(4, -4),) * 2
    assert torch.allclose(result, whole, atol=1e-5)
    assert error(result[inside], truth[inside]) < error(soft[inside], truth[inside]) / 3


@pytest.mark.parametrize("move", [{"pan": 0.1}, {"zoom": 0.1}, {"roll": 0.1}, {"zoom": -0.1}])
def test_all_of_a_gap_is_filled_and_nothing_far_from_one(move):
    views, picture = drift([1], **move), torch.zeros(128, 192, 3)
    fill_border(picture, views, torch.ones_like(picture))
    gap = ~in_view(homography_grid(views, picture.shape[:2], picture.device))
    near = torch.nn.functional.max_pool2d(gap.float(), 9, 1, 4)[0] > 0
    assert (picture[gap[0]] == 1).all()
    assert (picture[~near] == 0).all()
