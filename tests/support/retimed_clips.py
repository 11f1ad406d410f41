"""A clip retimed with the pack's interpolation alone."""

from unfreeze.motion.vision.interpolate import bracketing_frames, interpolate_frame


def frames_at(frames, positions):
    """A (T, H, W, C) clip at rising, fractional frame numbers."""
    result = frames.new_empty(len(positions), *frames.shape[1:])
    brackets = bracketing_frames(frames, map(float, positions))
    for index, (first, second, share) in enumerate(brackets):
        result[index] = second if share == 1 else interpolate_frame(first, second, share)
    return result
