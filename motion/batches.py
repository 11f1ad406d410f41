"""ComfyUI decodes a batch of clips into one run of frames. Detect that, and split it."""

from torch import Tensor

from .frames import ClipError

_MIN_FRAMES = 5  # a clip of two latent frames
_MAX_CLIPS = 64
_SAMPLES = 32  # pixels compared along the short side
_MIN_JUMP = 0.002  # mean absolute difference in colour
_JUMP_RATIO = 2  # times the largest difference between the frames nearby
_RESTART_RATIO = 3  # how many times nearer to the first frame a clip's opening frame is


def split_clips(frames: Tensor, clips: int) -> list[Tensor]:
    """Views of each of the equally long clips in (T, H, W, C) frames."""
    if clips < 1 or len(frames) % clips:
        raise ClipError(
            f"{len(frames)} frames do not divide into {clips} clips of one length. "
            "Set clips to the batch_size that they were made with."
        )
    return [frames] if clips == 1 else list(frames.chunk(clips))


def count_clips(frames: Tensor) -> int:
    """How many clips the frames seem to hold, from jumps in the picture at even spacing."""
    if len(frames) < 2 * _MIN_FRAMES:
        return 1
    stride = max(1, min(frames.shape[1:3]) // _SAMPLES)
    small = frames[:, ::stride, ::stride].float().flatten(1)
    steps = small.diff(dim=0).abs().mean(1).tolist()
    from_first = (small - small[0]).abs().mean(1).tolist()

    def opens_a_clip(frame: int) -> bool:
        # Several neighbours, since animation holds each drawing for up to four frames.
        radius = _MIN_FRAMES - 1
        around = steps[frame - 1 - radius : frame - 1] + steps[frame : frame + radius]
        sudden = steps[frame - 1] > _JUMP_RATIO * max(around) + _MIN_JUMP
        back_to_start = from_first[frame - 1] > _RESTART_RATIO * from_first[frame] + _MIN_JUMP
        return bool(sudden or back_to_start)

    count, most_jumps = 1, 0
    for clips in range(2, min(_MAX_CLIPS, len(frames) // _MIN_FRAMES) + 1):
        if len(frames) % clips == 0:
            starts = range(len(frames) // clips, len(frames), len(frames) // clips)
            jumps = [steps[start - 1] for start in starts if opens_a_clip(start)]
            # After a frozen take there is no jump, but every take opens on the start image.
            furthest = max(from_first[start] for start in starts)
            restarts = furthest < max([0, *jumps]) / _RESTART_RATIO
            if len(jumps) > most_jumps and (len(jumps) == len(starts) or restarts):
                count, most_jumps = clips, len(jumps)
    return count
