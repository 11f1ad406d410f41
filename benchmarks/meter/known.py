"""The meter on real clips that were altered so that the answer is known."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ...motion.meter import measure
from ..clips import labelled_clips
from ..tables import TOTAL, Row, Rows
from .kinds import draw_cases

CAMERA_TOLERANCE = 1.0  # points of the score
TIME_TOLERANCE = 0.2 + 1e-6  # seconds, with room for rounding


def known_answers(folder: Path | None, half: str, each: int, seed: int) -> Rows:
    """On the single shots in `folder` or, without one, on a `half` of the labelled previews."""
    if folder:
        from .shots import label_shots  # here, since it needs OpenCV

    cases = list(draw_cases(label_shots(folder) if folder else labelled_clips(half), each, seed))
    if not cases:
        raise ValueError(f"{folder} has too few clips with a textured backdrop. Give 5 or more.")
    yield Row("used", {"cases": len(cases), "clips": len({case.source for case in cases})})
    load = cache(lambda clip: clip.load())
    for case in cases:
        frames, fps, frozen = case.render(load)
        found, camera_right = measure(frames, fps), None
        if case.camera_motion is not None:
            camera_right = abs(found.camera_motion - case.camera_motion) <= CAMERA_TOLERANCE
            side = "right" if camera_right else "wrong"
            yield Row(f"the camera is {side}", {"called ambiguous": found.ambiguous})
        checks = {
            "verdict right": found.verdict == case.verdict,
            "camera within 1": camera_right,
            "times within 0.2 s": frozen and is_among(frozen, found.frozen),
        }
        # Listing the blind half's failures would let them guide the tuning.
        is_listed = half == "tuning" and False in checks.values()
        yield Row(case.kind, checks, f"{case.source.name} ({found.verdict})" if is_listed else "")
        yield Row(TOTAL, checks)
        if case.plays or case.verdict == "frozen":
            opposite = found.verdict == "frozen" if case.plays else found.subject_moves
            yield Row("moving or frozen", {"called the opposite": opposite})


def is_among(span: tuple[float, float], found: Iterable[tuple[float, float]]) -> bool:
    """Whether both of its ends, in seconds, are near those of one span that was found."""
    errors = (max(abs(start - span[0]), abs(end - span[1])) for start, end in found)
    return any(error <= TIME_TOLERANCE for error in errors)
