"""Repair a video file into a new one, in memory that does not grow with its length."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...media.decoding import Pixels, frame_rate
from ...media.encoding import ENCODERS, at_steady_rate
from ...media.files import check_output, replacing, reserved
from ...media.folders import Say
from ...media.rewriting import Likeness, rewriting
from ...media.video import VIDEO_SUFFIXES, find_videos, read_frames
from . import Asks, Report, carry_out, plan_repair

# Given one reading's frames, and their number once that is known.
Watch = Callable[[Iterator[Tensor], int | None], Iterable[Tensor]]


@dataclass(frozen=True)
class Repaired:
    report: Report
    path: Path | None  # None for a frozen clip
    lost: tuple[str, ...] = ()  # what the new file cannot hold


def check_output_folder(folder: Path) -> None:
    if folder.suffix.lower() in VIDEO_SUFFIXES and not folder.is_dir():
        raise ValueError(f"--output takes a folder, and {folder} is a video's name. Give a folder.")
    check_output(folder / "a video.mp4", [".mp4"], must_be_new=False)


def outputs_for(path: Path, folder: Path, say: Say) -> Iterator[tuple[Path, Path]]:
    """Each video at `path`, and its new name less the suffix. Sub-folders are kept."""
    # Results that lie inside a searched folder are not repaired again.
    skipped = path.resolve() in folder.resolve().parents
    for file in find_videos([path], say):
        if not (skipped and folder.resolve() in file.resolve().parents):
            yield (
                file,
                folder / file.relative_to(path if path.is_dir() else path.parent).with_suffix(""),
            )


def repair_file(
    source: Path, stem: Path, asks: Asks, watch: Watch = lambda frames, _: frames
) -> Repaired:
    """Write to `stem` and a suffix, with a number after it if that file exists."""
    fps = frame_rate(source)

    def frames(*, deep: bool) -> Iterator[Tensor]:
        return at_steady_rate(read_frames(source, deep=deep), float(fps))

    plan = plan_repair(watch(frames(deep=False), None), float(fps), asks)
    if not plan.changes:
        report = Report(plan, plan.before)
        if report.frozen:
            return Repaired(report, None)
        with reserved(Path(f"{stem}{source.suffix}")) as target, replacing(target) as partial:
            shutil.copyfile(source, partial)
        return Repaired(report, target)

    like = Likeness.of(source)
    suffix = source.suffix if source.suffix.lower() in ENCODERS else ".mp4"
    edit = plan.sound_edit if plan.cut or plan.speed != 1 or suffix != source.suffix else None
    with reserved(Path(f"{stem}{suffix}")) as target, rewriting(like, target, fps, edit) as write:
        exact = watch(frames(deep=True), plan.count)
        report = carry_out(plan, exact, lambda _, frame: write(_pixels(frame, like)))
    return Repaired(report, target, like.lost)


def _pixels(frame: Tensor, like: Likeness) -> Pixels:
    kind, white = (np.uint16, 65535) if like.deep else (np.uint8, 255)
    # A warped frame lies in memory plane by plane, and is quickest to round that way.
    planes: Pixels = torch.add(0.5, frame, alpha=white).movedim(-1, 0).numpy().astype(kind)
    return np.stack(list(planes), -1)
