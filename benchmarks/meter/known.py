"""The meter on real clips that were altered so that the answer is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tqdm import tqdm

from ...motion.meter import Measurement, Stretch, measure
from ..clips import labelled_clips
from ..printing import count_true, print_table
from .cases import MeterCase
from .kinds import KINDS, draw_cases

CAMERA_TOLERANCE = 1.0  # points of the score
TIME_TOLERANCE = 0.2 + 1e-6  # seconds, with room for rounding


@dataclass(frozen=True)
class GradedCase:
    """A check is None where the case has no known answer to it."""

    case: MeterCase
    frozen: Stretch | None
    found: Measurement

    @property
    def verdict_right(self) -> bool:
        return self.found.verdict == self.case.verdict

    @property
    def camera_right(self) -> bool | None:
        truth = self.case.camera_motion
        return None if truth is None else abs(self.found.camera_motion - truth) <= CAMERA_TOLERANCE

    @property
    def times_right(self) -> bool | None:
        if self.frozen is None:
            return None
        start, end = self.frozen
        errors = (max(abs(each.start - start), abs(each.end - end)) for each in self.found.frozen)
        return any(error <= TIME_TOLERANCE for error in errors)

    @property
    def checks(self) -> tuple[bool | None, ...]:
        return self.verdict_right, self.camera_right, self.times_right

    def __str__(self) -> str:
        case, found = self.case, self.found
        camera = "unknown" if case.camera_motion is None else f"{case.camera_motion:.1f}"
        return (
            f"{case.kind}, {case.source.name}: {case.verdict} with camera {camera} "
            f"reads as {found.headline()} with camera {found.camera_motion:.1f}"
        )


def report_known_answers(folder: Path | None, half: str, each: int, seed: int) -> None:
    """On the single shots in `folder` or, without one, on a `half` of the labelled previews."""
    if folder:
        from .shots import label_shots  # here, since it needs OpenCV

    cases = list(draw_cases(label_shots(folder) if folder else labelled_clips(half), each, seed))
    if not cases:
        raise ValueError(f"{folder} has too few clips with a textured backdrop. Give 5 or more.")
    load, graded = cache(lambda clip: clip.load()), []
    for case in tqdm(cases, unit="case", leave=False):
        frames, fps, frozen = case.render(load)
        graded.append(GradedCase(case, frozen, measure(frames, fps)))
    if half == "tuning":  # Listing the blind half's failures would let them guide the tuning.
        print(*(g for g in graded if False in g.checks), sep="\n")

    groups = {kind: [g for g in graded if g.case.kind == kind] for kind in KINDS} | {"all": graded}
    sources = {g.case.source for g in graded}
    print_table(
        f"{len(graded)} cases from {len(sources)} clips of {folder or f'the {half} half'}",
        ("", "verdict right", "camera within 1", "times within 0.2 s"),
        [
            (name, *map(count_true, zip(*(g.checks for g in group), strict=True)))
            for name, group in groups.items()
            if group
        ],
    )
    _print_across_kinds(graded)


def _print_across_kinds(graded: Sequence[GradedCase]) -> None:
    with_move = [g for g in graded if g.case.move]
    outcomes = {
        "frozen, but said to have a moving subject": (
            g.found.subject_moves for g in graded if g.case.verdict == "frozen"
        ),
        "moving, but called frozen": (g.found.verdict == "frozen" for g in graded if g.case.plays),
        "camera within 1 on a known move": (g.camera_right for g in with_move),
        "  with an overlay": (g.camera_right for g in with_move if g.case.overlay),
        "  with a large subject that moves": (
            g.camera_right for g in with_move if g.case.plays and "large" in g.case.source.tags
        ),
        "ambiguous, where the camera is wrong": (
            g.found.ambiguous for g in graded if g.camera_right is False
        ),
        "ambiguous, where it is right": (g.found.ambiguous for g in graded if g.camera_right),
    }
    rows = [(name, count_true(values)) for name, values in outcomes.items()]
    print_table("Across the kinds", ("", "cases"), rows)
