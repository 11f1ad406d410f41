"""The work of `unfreeze measure`: measure files, print the results, and write their page."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..media.tables import format_table
from ..media.video import VideoClip
from ..motion.frames import TimedFrame
from ..motion.gate import Judgement, judge
from ..motion.meter import Measurement, measure_stream
from ..motion.metrics import Encoder, Fidelity, FidelityTally, as_scores
from ..motion.target import Target
from ..study.night import write_night_report
from .main import log, printable, with_option_names
from .videos import FileErrors, FileProgress, list_videos, map_files


@dataclass(frozen=True)
class MeasuredFile:
    file: Path
    motion: Measurement
    fidelity: Fidelity | None


def measure_files(
    paths: Sequence[Path], errors: FileErrors, *, with_fidelity: bool, encoder: Encoder | None
) -> list[MeasuredFile]:
    def measure(file: Path, progress: FileProgress) -> MeasuredFile:
        clip = VideoClip.open(file)
        tally = FidelityTally(subject_encoder=encoder) if with_fidelity else None

        def frames() -> Iterator[TimedFrame]:
            for done, timed_frame in enumerate(clip.unconverted()):
                progress(done, clip.frame_count)
                yield timed_frame

        motion = measure_stream(tally.watch(frames()) if tally else frames())
        return MeasuredFile(file, motion, tally.result() if tally else None)

    files = [file for file, _ in list_videos(paths, errors)]
    return [measured for _, measured in map_files(measure, files, errors)]


@dataclass(frozen=True)
class Listing:
    """The listed clips, in each form that the command gives them."""

    clips: Sequence[MeasuredFile]
    errors: FileErrors
    gate: Target
    args: argparse.Namespace  # for the options' names

    def judge(self, motion: Measurement) -> Judgement:
        judgement = judge(motion, self.gate)
        return replace(judgement, caveat=with_option_names(judgement.caveat, self.args))

    def write_page(self, page: Path) -> None:
        """A page that cannot be written is one more error, so that the scores are still printed."""
        takes = [(clip.file, clip.motion) for clip in self.clips]
        with self.errors.catching(page):
            write_night_report(page, takes, self.errors, self.judge)
            log(f"Report: {page}")

    def print_paths(self, end: bytes) -> None:
        """Written as bytes, so that a pipe gets each name exactly, with no newline translation."""
        for file in (clip.file for clip in self.clips):
            # The next program would take a leading dash for an option.
            name = f".{os.sep}{file}" if str(file).startswith("-") else str(file)
            if end == b"\n" and name.splitlines() != [name]:
                self.errors.add(file, f"{file} has a line break in its name. Use --format paths0.")
            else:
                shown = printable(name) if sys.stdout.isatty() else name
                sys.stdout.buffer.write(os.fsencode(shown) + end)

    def rows(self) -> list[dict[str, Any]]:
        """Each clip's report, as Video Metrics gives it."""
        return [
            {"file": str(clip.file)} | as_scores(clip.motion, clip.fidelity, self.gate)
            for clip in self.clips
            if clip.fidelity
        ]

    def csv(self) -> str:
        rows = self.rows()
        for row, motion in zip(rows, (clip.motion for clip in self.clips), strict=True):
            row["cuts"] = " ".join(f"{cut:.2f}" for cut in motion.cuts)
            row["stalls"] = ", ".join(f"{start:.2f} to {end:.2f}" for start, end in motion.stalls)
            row["events"] = ", ".join(event.describe() for event in motion.events)
            row["reason"] = self.judge(motion).reason
        return format_table(list(rows[0]), rows)

    def table(self, *, with_gate: bool) -> str:
        rows = [self._table_row(clip, with_gate) for clip in self.clips]
        lines = [list(rows[0]), *(list(row.values()) for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)

    def _table_row(self, clip: MeasuredFile, with_gate: bool) -> dict[str, str]:
        motion = clip.motion
        verdict = motion.short_headline()
        if motion.ambiguous:
            verdict += " (subject or camera unclear)"
        cells = {
            "object": f"{motion.object_motion:.1f}",
            "camera": f"{motion.camera_motion:.1f}",
            "verdict": verdict,
            "camera move": "none" if motion.camera_move == "still" else motion.camera_move,
            "dynamic": "yes" if motion.dynamic else "no",
            "other events": motion.other_events() or "none",
        }
        if clip.fidelity:
            cells["consistency"] = f"{clip.fidelity.subject_consistency:.3f}"
            cells["identity drift"] = f"{clip.fidelity.identity_drift:.3f}"
        if with_gate:
            judgement = self.judge(motion)
            why = "; ".join(miss.reason for miss in judgement.misses) or judgement.caveat
            answer = "pass" if judgement.passed else "fail"
            cells["gate"] = f"{answer}: {why}" if why else answer
        return cells | {"file": " ".join(printable(str(clip.file)).splitlines())}
