"""Real clips, cut down to what the replay model plays."""

import math

import numpy as np
import torch
from PIL import Image, ImageOps

from ...clips import RealClip

LENGTH = 33  # frames of a take
AREA = 256 * 160  # pixels of a frame
SIDE_STEP = 16  # pixels; Wan's sides are multiples of it
FPS = 16  # Wan's


def as_footage(clip: RealClip, length: int = LENGTH, area: int = AREA) -> RealClip:
    """The frames that a take of `length` shows at twice the speed, with about `area` pixels each.

    Frames are dropped to come near Wan's rate, as far as the clip is long enough.
    """
    needed = 2 * length - 1
    count, height, width = clip.pixels.shape[:3]
    if count < needed:
        raise ValueError(
            f"{clip.name} is too short. It has {count} frames, and playing twice as fast takes "
            f"{needed}. Take it out of the folder."
        )
    step = max(1, min(round(clip.fps / FPS), (count - 1) // (needed - 1)))
    scale = math.sqrt(area / (height * width)) / SIDE_STEP
    size = SIDE_STEP * round(width * scale), SIDE_STEP * round(height * scale)
    pictures = (Image.fromarray(frame.numpy()) for frame in clip.pixels[::step][:needed])
    fitted = np.array([ImageOps.fit(picture, size) for picture in pictures])
    return RealClip(torch.from_numpy(fitted), clip.fps / step, clip.name)
