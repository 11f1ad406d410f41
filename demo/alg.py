"""ALG's scene: the sharp and the blurred start image, and the steps that saw each."""

from collections.abc import Iterator, Sequence

from PIL import ImageDraw
from torch import Tensor

from ..filters.lowpass import DownUp
from ..media.captions import resize
from ..media.fonts import font_for
from .layout import HALF, WIDTH, as_frame, blank, heading, page, row

LATENT_SIDE = 60  # cells on the short side of Wan's latent at 480p
FRAMES_PER_STEP = 4
DIMMED = 0.25  # the brightness of a picture that a step does not see
BLURRED, SHARP = "#ffaa3c", "#8fd0ff"


def alg_scene(picture: Tensor, filtered_steps: Sequence[int], steps: int) -> Iterator[Tensor]:
    """For an (H, W, 3) picture, and the steps, from 1, that ALG reported for its job."""
    title = heading(
        "More Motion (ALG): what the model is shown, step by step",
        "In its first steps the model also gets a blurred start image, so that it is free to move.",
        "The blur is ALG's, drawn at Wan's scale. The steps are from a run on the bundled model.",
    )
    side = min(picture.shape[:2])
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    sharp = picture[top : top + side, left : left + side]
    small = resize(sharp, LATENT_SIDE, LATENT_SIDE).movedim(-1, 0)
    blurred = DownUp()(small[None])[0].movedim(0, -1)
    in_window = row(
        [(blurred, "Blurred: steers the motion"), (sharp, "Sharp: keeps the look")], HALF
    )
    after = row([(blurred * DIMMED, "No longer used"), (sharp, "Sharp: as without ALG")], HALF)
    for step in range(1, steps + 1):
        is_filtered = step in filtered_steps
        frame = page(
            title, in_window if is_filtered else after, _steps(step, filtered_steps, steps)
        )
        yield from [frame] * (3 * FRAMES_PER_STEP if is_filtered else FRAMES_PER_STEP)


def _steps(now: int, filtered_steps: Sequence[int], steps: int) -> Tensor:
    """A box for each step, filled once it has run."""
    strip = blank(90)
    draw, pitch = ImageDraw.Draw(strip), (WIDTH - 16) / steps
    for step in range(1, steps + 1):
        left, colour = 8 + pitch * (step - 1), BLURRED if step in filtered_steps else SHARP
        draw.rectangle((left, 20, left + pitch - 4, 48), colour if step <= now else None, colour)
    seen = "both pictures" if now in filtered_steps else "only the sharp picture"
    caption = f"Step {now} of {steps} sees {seen}"
    draw.text((8, 58), caption, "white", font_for(caption, 18))
    return as_frame(strip)
