"""The second way: an early reference, as in Time-to-Move (arXiv 2511.08633).

A take is retimed, forwards only, and moved to another camera path. A new run starts from that clip
under heavy noise. For a few steps its known part is set again after each step, and then the model
runs free. Camera paths are as in `motion.vision.camera`.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...motion import scale
from ...motion.meter import Measurement
from ...motion.vision.camera import (
    SIMILARITY_RIDGE,
    camera_flow,
    chain_steps,
    fit_terms,
    homographies,
    terms_of,
)
from ...motion.vision.maps import magnitude
from ...motion.vision.resample import blur_in_time, gaussian_pool
from ...motion.vision.warp import as_planes, homography_grid, in_view, sample
from ..drafts.reader import LatentReader
from ..drafts.segments import SamplingState, SegmentedRun, draft_seeds

# Noise levels for the latent of 81 frames of 480p on Wan. `noise_limits` scales them.
ENTRY_NOISE = 0.9  # a reference goes in at this level or above
RELEASE_NOISE = 0.8  # and is held no lower than this
WAN_480P_VALUES = 16 * 21 * 60 * 104

PIXELS_PER_VALUE = 1.0  # of a reference, for each value of the latent
STEADY_SECONDS = 0.5  # over which a camera's own direction is averaged
# How each move shifts the scene: right, down and outwards.
MOVE_TERMS = {
    "pan left": (1, 0, 0),
    "pan right": (-1, 0, 0),
    "tilt up": (0, 1, 0),
    "tilt down": (0, -1, 0),
    "zoom in": (0, 0, 1),
    "zoom out": (0, 0, -1),
}
NO_DIRECTION = ("still", "unsteady")  # the meter's names


class ReferenceChange(NamedTuple):
    tempo: float  # the factor on playback
    camera_aim: float | None  # an intensity; None retimes the camera with the rest
    camera_move: str | None  # None keeps the take's own direction

    def text(self) -> str:
        camera = "" if self.camera_aim is None else f", camera at {self.camera_aim:.1f}"
        move = f", {self.camera_move}" if self.camera_move else ""
        return f"{self.tempo:.2f} times the speed{camera}{move}"


class Reference(NamedTuple):
    frames: Tensor  # (T, H, W, 3). Where nothing is known, the nearest edge or frame is repeated
    known: Tensor  # (T, h, w), 1 where the take shows that place at that time


def noise_limits(values: int) -> tuple[float, float]:
    """The entry and release levels for a latent of this many values.

    The ratio of noise to signal that hides as much grows with the root of their number.
    """
    factor = math.sqrt(values / WAN_480P_VALUES)
    entry, release = (factor * level / (1 - level) for level in (ENTRY_NOISE, RELEASE_NOISE))
    return entry / (1 + entry), release / (1 + release)


def reference_steps(run: SegmentedRun, reader: LatentReader) -> range:
    """The steps before which a reference is set. Empty if the schedule has none high enough."""
    entry, release = (
        sum(level >= limit - 1e-6 for level in run.noise_levels[1 : run.steps])
        for limit in noise_limits(reader.values)
    )
    if not entry:
        return range(0)
    return range(1 if run.call.has_sound else entry, release + 1)


def first_step(run: SegmentedRun, steps: range) -> int:
    """Where a run with a reference starts. Sound has no reference, so it starts from pure noise."""
    return 0 if run.call.has_sound else steps.start


def build_reference(
    frames: Tensor,
    fps: float,
    motion: Measurement,
    change: ReferenceChange,
    latent_values: int,
    device: torch.device,
) -> Reference:
    """Of a (T, H, W, 3) take. It is drawn at the latent's detail, and enlarged for the encoder."""
    count, *size, _ = frames.shape
    shrink = max(1.0, math.sqrt(frames[..., 0].numel() / (PIXELS_PER_VALUE * latent_values)))
    small_size = [round(side / shrink) for side in size]
    small = torch.cat(
        [gaussian_pool(as_planes(frame.to(device)), small_size, shrink / 3) for frame in frames]
    )

    numbers = torch.arange(count, dtype=torch.float64)
    positions = (numbers * change.tempo).clamp(max=count - 1)
    old_path = motion.camera_path(numbers / fps).double()
    new_path = motion.camera_path(positions / fps).double()
    if change.camera_aim is not None:
        own_move = "zoom in" if motion.camera_move in NO_DIRECTION else None  # It leaves no border.
        speed = scale.camera_speed(change.camera_aim)
        new_path = steady_path(old_path, fps, size, speed, change.camera_move or own_move)

    before = positions.long().clamp(max=count - 2)
    first_grid, second_grid = (
        homography_grid(old_path[index] @ new_path.inverse(), small_size, device)
        for index in (before, before + 1)
    )
    share = (positions - before).float().to(device)[:, None, None, None]
    before = before.to(device)
    moved = sample(small[before], first_grid).lerp_(sample(small[before + 1], second_grid), share)
    known = (in_view(first_grid) & in_view(second_grid)).float().cpu()
    known[numbers * change.tempo > count - 1] = 0

    enlarged = torch.empty_like(frames)
    moved = moved.contiguous(memory_format=torch.channels_last)  # as the frames lie in memory
    for source, target in zip(moved.split(1), enlarged.split(1), strict=True):
        target.copy_(F.interpolate(source, size, mode="bilinear").movedim(1, -1).to(target))
    return Reference(enlarged, known)


def steady_path(
    path: Tensor, fps: float, size: list[int], speed: float, move: str | None
) -> Tensor:
    """A path at `speed` on the meter's scale: that of `move`, or else `path` without its shake."""
    cells = [round(8 * side / min(size)) for side in size]
    if move:
        terms = F.pad(torch.tensor(MOVE_TERMS[move]).float(), (0, 5)).expand(len(path) - 1, -1)
    else:
        steps = terms_of(path[1:] @ path[:-1].inverse(), size).float()
        flow = camera_flow(steps, cells).flatten(2)
        isotropic = flow.new_tensor([[1], [0], [1]]).expand(len(flow), 3, flow.shape[-1])
        terms = fit_terms(isotropic, flow, cells, stride=1, ridge=SIMILARITY_RIDGE)
        terms = blur_in_time(terms, STEADY_SECONDS * fps)
    own_speed = 100 * fps * magnitude(camera_flow(terms, cells)).mean() / min(size)
    rates = homographies((terms * speed / (own_speed + 1e-9)).double(), size) - torch.eye(3)
    return chain_steps(torch.linalg.matrix_exp(rates))


def follow_reference(
    run: SegmentedRun, reader: LatentReader, take: SamplingState, reference: Reference, number: int
) -> SamplingState:
    """A finished run that follows `reference`, with the levers of `take`.

    Reference `number` 0 has the take's noise, which keeps its look. That noise also pulls the model
    back to the take's motion, so each later one draws its own.
    """
    seed = draft_seeds(take.seed + 1, number + 1)[-1] if number else take.seed
    call, steps = run.call, reference_steps(run, reader)
    clean = call.video_of(reader.with_frames(take.samples, reference.frames))
    clean[:, :, 0] = call.video_of(take.samples)[:, :, 0].cpu()  # the start image, at full detail
    cells = reader.length - 1, *clean.shape[3:]
    known = torch.zeros_like(clean[:, :1])  # Frames after the clip's are guides.
    known[:, :, 1 : reader.length] = 1 - F.adaptive_max_pool3d(1 - reference.known[None, 1:], cells)

    state = run.start(seed, take.alg_strength, take.dymos_strength)
    if first := first_step(run, steps):
        state = replace(state, step=first, samples=run.noised(clean, seed, first))
    for step in steps:
        state = run.advance(state, step)
        video = call.video_of(state.samples)
        held = video.lerp(run.noised(clean, seed, step).to(video), known.to(video))
        state = replace(state, samples=call.with_video(state.samples, held))
    # The levers acted in the take that the reference shows, so its seed and record are kept.
    return replace(run.advance(state, run.steps), seed=take.seed, entries=take.entries)
