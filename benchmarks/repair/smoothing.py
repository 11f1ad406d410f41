"""How much shake is left after smoothing, and how much of the move, beside vid.stab."""

from itertools import cycle
from pathlib import Path

import numpy as np

from ...motion.repair import RepairSettings
from ...training.synthetic.faults import CameraDrift, add_drift
from ..clips import RealClip
from ..printing import count_true, print_table
from . import files, judge, vidstab
from .inputs import Clips
from .locking import FPS, NAME_WIDTH, QUICK_ENCODING, SECONDS, crop_and_refusal

SIDE = 256
# In percent of the short side:
MOVE_PERCENT = 12.0  # from the first frame to the last
MAX_OWN_SHAKE = 0.1

MOVE_TOLERANCE = 0.1  # of the move
SMOOTH_ONLY = RepairSettings(trim_frozen=False, smooth_camera=True)
MOVES = {
    "pan": CameraDrift(pan=1, shake=0.05, perspective=True),
    "push in": CameraDrift(zoom=1, shake=0.02),
    "pan and tilt": CameraDrift(pan=-1, tilt=0.5, shake=0.03),
}


def has_smooth_camera(clip: RealClip) -> bool:
    """It may travel or orbit. But a shake of its own would be taken out, and count as an error."""
    return judge.own_shake(clip.pixels.numpy(), clip.fps) < MAX_OWN_SHAKE


def report_smoothing(clips: Clips, folder: Path) -> None:
    rows, figures = [], []
    chosen = clips.load(SIDE, SECONDS, has_smooth_camera, FPS)
    for number, ((name, clip), move) in enumerate(zip(chosen, cycle(MOVES))):
        frames = add_drift(clip.frames, MOVES[move], MOVE_PERCENT)
        source = files.save(frames, clip.fps, folder / f"{number} {name}.mp4")
        smoothed, report = files.run_repair(source, SMOOTH_ONLY)
        stabilised = vidstab.stabilise(source, *QUICK_ENCODING, tripod=False)

        shaky, ours, theirs = (
            judge.added_camera(clip.pixels.numpy(), files.read(path))
            for path in (source, smoothed, stabilised)
        )
        shakes = [float(judge.shake(tracks, clip.fps).mean()) for tracks in (shaky, ours, theirs)]
        kept = [judge.share_of_move(tracks, shaky) for tracks in (ours, theirs)]
        crop, refusal = crop_and_refusal(report)
        figures.append([*shakes, *kept, crop])
        rows.append((name[-NAME_WIDTH:], move, *_cells(figures[-1]), refusal))
    if not rows:
        raise ValueError("OpenCV finds a smooth camera in none of the clips. Give others.")

    print_table(
        "Shake, as RMS in percent of the short side; and the share of the move that is kept",
        (
            "clip",
            "move",
            "before",
            "ours",
            "vid.stab",
            "our move",
            "its move",
            "crop",
            "refusal",
        ),
        [*rows, ("median", "", *_cells(np.median(figures, axis=0).tolist()), "")],
    )
    before, our_shake, their_shake, our_move, *_ = np.transpose(figures)
    print("Under half of vid.stab's shake:", count_true(our_shake < their_shake / 2))
    print(f"Move within {MOVE_TOLERANCE:.0%}:", count_true(abs(our_move - 1) <= MOVE_TOLERANCE))
    print("Made worse by ours:", count_true(our_shake > before))


def _cells(figures: list[float]) -> list[str]:
    *shakes, our_move, their_move, crop = figures
    shares = our_move, their_move, crop
    return [*(f"{shake:.3f}" for shake in shakes), *(f"{share:.0%}" for share in shares)]
