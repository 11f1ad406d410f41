"""The frames that playing faster needs: the model goes on from a take's last frame."""

from dataclasses import replace

import torch
from torch import Tensor

from ...motion.meter import Measurement
from ..drafts.reader import LatentReader
from ..drafts.segments import SamplingState, SegmentedRun
from ..families.restart import restarted_from

# The mean difference, in 0..1, over which a continuation does not open on the frame it was given.
MAX_JOIN_DIFFERENCE = 0.08
MAX_GAIN = 1.25  # the most by which contrast is changed, either way, to match colours


def continue_take(
    run: SegmentedRun, reader: LatentReader, take: SamplingState, last_frame: Tensor
) -> Tensor:
    """The frames of a run that has `last_frame` as its start image, and the levers of `take`."""
    restart = restarted_from(run.call, last_frame, reader.encode)
    state = run.start(take.seed, take.alg_strength, take.dymos_strength)
    state = run.advance(replace(state, edit_call=restart), run.steps)
    return reader.decode(state.samples, restart(run.call))


def why_no_join(last_frame: Tensor, continuation: Tensor, motion: Measurement) -> str:
    """Why a continuation would spoil the take. Empty if it goes on from it."""
    if motion.verdict not in ("moving", "stalls"):
        return f"not used ({motion.headline()})"
    opening = _matched_to(last_frame, continuation[:1], continuation[0])[0]
    if (opening - last_frame).abs().mean() > MAX_JOIN_DIFFERENCE:
        return "not used, since they do not start from the take's last frame"
    return ""


def join(frames: Tensor, continuation: Tensor) -> Tensor:
    """One (2T - 1, H, W, 3) clip. The continuation's first frame is a double, and is dropped."""
    later = _matched_to(frames[-1], continuation[1:], continuation[0])
    # Colours can also shift after that frame. The median leaves out the pixels that moved.
    later += (frames[-1] - later[0]).flatten(0, 1).median(0).values
    return torch.cat([frames, later.clamp_(0, 1)])


def _matched_to(picture: Tensor, frames: Tensor, double: Tensor) -> Tensor:
    """`frames` under the gain and offset that give `double` the colours of `picture`."""
    (spread, mean), (wanted_spread, wanted_mean) = (
        torch.std_mean(frame.float(), (0, 1)) for frame in (double, picture)
    )
    gain = ((wanted_spread + 1e-6) / (spread + 1e-6)).clamp(1 / MAX_GAIN, MAX_GAIN)
    return torch.addcmul(wanted_mean - gain * mean, frames, gain).to(frames.dtype)
