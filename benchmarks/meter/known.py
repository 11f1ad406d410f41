"""The meter on real clips that were altered so that the answer is known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from torch import Tensor
from tqdm import tqdm

from ...motion.meter import Measurement, Stretch, measure
from .alter import Case, make
from .cases import KINDS, draw_cases
from .clips import Clip
from .labelled import Source

CAMERA_TOLERANCE = 1.0
TIME_TOLERANCE = 0.2  # seconds


@dataclass(frozen=True)
class Result:
    case: Case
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
        errors = (
            max(abs(found.start - start), abs(found.end - end)) for found in self.found.frozen
        )
        return any(error <= TIME_TOLERANCE + 1e-6 for error in errors)

    def __str__(self) -> str:
        case, found = self.case, self.found
        camera = "unknown" if case.camera_motion is None else f"{case.camera_motion:.1f}"
        return (
            f"{case.kind}, {case.source.name}: {case.verdict} with camera {camera} "
            f"reads as {found.headline()} with camera {found.camera_motion:.1f}"
        )


def known_answers(half: str, each: int, seed: int) -> None:
    @cache
    def pixels(source: Source) -> tuple[Tensor, float]:
        clip = source.load()
        return (clip.frames * 255).round().byte(), clip.fps

    def load(source: Source) -> Clip:
        frames, fps = pixels(source)
        return Clip(frames / 255, fps)

    results = []
    for case in tqdm(list(draw_cases(half, each, seed)), unit="case", leave=False):
        clip, frozen = make(case, load)
        results.append(Result(case, frozen, measure(clip.frames, clip.fps)))
    if half == "tuning":
        for result in results:
            if False in (result.verdict_right, result.camera_right, result.times_right):
                print(result)
    clips = len({result.case.source for result in results})
    print(f"{len(results)} cases from {clips} clips of the {half} half")
    print_results(results)


def print_results(results: Sequence[Result]) -> None:
    print(f"{'':28}{'verdict right':>20}{'camera within 1':>20}{'times within 0.2 s':>20}")
    groups = {kind: [r for r in results if r.case.kind == kind] for kind in KINDS}
    for name, group in {**groups, "all": list(results)}.items():
        columns = zip(
            *((r.verdict_right, r.camera_right, r.times_right) for r in group), strict=True
        )
        print(f"{name:28}" + "".join(f"{_share(column):>20}" for column in columns))
    moved = [result for result in results if result.case.move]
    shares = {
        "frozen, but said to have a moving subject": (
            r.found.subject_moves for r in results if r.case.verdict == "frozen"
        ),
        "moving, but called frozen": (r.found.verdict == "frozen" for r in results if r.case.live),
        "camera within 1 on a known move": (r.camera_right for r in moved),
        "  with an overlay": (r.camera_right for r in moved if r.case.overlay),
        "  with a large subject that moves": (
            r.camera_right for r in moved if r.case.live and "large" in r.case.source.tags
        ),
        "ambiguous, where the camera is wrong": (
            r.found.ambiguous for r in results if r.camera_right is False
        ),
        "ambiguous, where it is right": (r.found.ambiguous for r in results if r.camera_right),
    }
    for name, outcomes in shares.items():
        print(f"{name:48}{_share(outcomes):>20}")


def _share(outcomes: Iterable[bool | None]) -> str:
    known = [outcome for outcome in outcomes if outcome is not None]
    return f"{sum(known)} of {len(known)}, {sum(known) / len(known):6.1%}" if known else ""
