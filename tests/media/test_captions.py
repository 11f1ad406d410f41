import pytest
import torch

from unfreeze.media.captions import Tile, caption_grid
from unfreeze.media.fonts import undrawable


def draw(caption):
    return caption_grid([[Tile(torch.zeros(1, 32, 32, 3), caption)]])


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
    assert not torch.equal(draw("object 3"), draw("object 8"))
    assert draw("a").shape[1] < draw("a" * 60).shape[1]
    assert draw("a").shape[1] < draw("word " * 20).shape[1] < draw("word " * 10_000).shape[1] < 512


@pytest.mark.parametrize(
    ("one", "other"), [("до", "ещ"), ("引导", "原始"), ("가", "나"), ("é", "ö")]
)
def test_other_scripts_are_drawn_as_letters_and_not_as_equal_boxes(one, other):
    if undrawable(one + other):
        pytest.skip("no installed font has these letters")
    assert not torch.equal(draw(one), draw(other))


def test_a_letter_that_no_font_has_is_known():
    assert undrawable("a b\U0010fffd") == {"\U0010fffd"}


@pytest.mark.parametrize(
    "shapes",
    [
        [(81, 480, 832), (2, 1080, 1920)],
        [(81, 1080, 1920), (2, 480, 832)],
        [(81, 832, 480), (2, 480, 1920)],
        [(81, 480, 832), (81, 2160, 3840)],
    ],
)
def test_a_grid_is_at_most_three_times_its_clips(shapes, monkeypatch):
    def too_large_to_fill(size, value):
        raise MemoryError(torch.Size(size).numel())

    clips = [torch.zeros(1).expand(*shape, 3) for shape in shapes]
    monkeypatch.setattr(torch, "full", too_large_to_fill)
    with pytest.raises(MemoryError) as asked:
        caption_grid([[Tile(clip, "label\nscores\nverdict") for clip in clips]])
    assert asked.value.args[0] <= 3 * sum(clip.numel() for clip in clips)


def test_an_empty_clip_is_refused():
    with pytest.raises(ValueError, match="at least one frame"):
        caption_grid([[Tile(torch.zeros(0, 8, 8, 3), "")]])
