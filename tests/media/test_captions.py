import pytest
import torch

from unfreeze.media.captions import Tile, caption_grid


def test_full_size_clips_are_copied_exactly():
    left, right = torch.rand(2, 3, 256, 300, 3)
    grid = caption_grid([[Tile(left, "a"), Tile(right, "b")]])
    top = (grid[0, :, 0] == left[0, 0, 0]).all(-1).nonzero().item()
    assert torch.equal(grid[:, top : top + 256, :300], left)
    assert torch.equal(grid[:, top : top + 256, -300:], right)


def test_unlike_clips_keep_their_shape_and_the_short_one_holds():
    short = torch.tensor([0.5, 1.0]).view(2, 1, 1, 1).expand(2, 20, 10, 4)
    grid = caption_grid([[Tile(short, "")], [Tile(torch.zeros(5, 30, 30, 1), "")]], min_side=50)
    assert len(grid) == 5
    assert grid.shape[1] % 2 == grid.shape[2] % 2 == 0
    assert (grid[4, ..., 0] > 0.99).sum() == 100 * 50
    assert (grid[4, ..., 0] == 0).sum() == 100 * 100


def test_captions_are_drawn_and_long_ones_wrap():
    def draw(caption):
        return caption_grid([[Tile(torch.zeros(1, 32, 32, 3), caption)]])

    assert not torch.equal(draw("object 3"), draw("object 8"))
    assert torch.equal(draw("café"), draw("cafe"))
    assert draw("a").shape[1] < draw("word " * 20).shape[1] < draw("word " * 10_000).shape[1] < 512


def test_an_empty_clip_is_refused():
    with pytest.raises(ValueError, match="at least one frame"):
        caption_grid([[Tile(torch.zeros(0, 8, 8, 3), "")]])
