"""The work of `unfreeze measure`: measure files, print the results, and write their page."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..media.tables import format_table
from ..media.video import VideoClip
from ..motion.frames import TimedFrame
from ..motion.gate import Selection, judge
from ..motion.meter import Event, Measurement, measure_stream
from ..motion.metrics import Encoder, Fidelity, FidelityTally, as_scores
from ..study.night import write_night_report
from .main import log, printable
from .videos import FileErrors, FileProgress, list_videos, map_files, print_json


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


def write_report(
    page: Path, clips: Sequence[MeasuredFile], errors: FileErrors, selection: Selection
) -> None:
    """A page that cannot be written is one more error, so that the scores are still printed."""
    with errors.catching(page):
        write_night_report(page, [(c.file, c.motion) for c in clips], errors, selection.gate)
        log(f"Report: {page}")


def print_paths(files: Sequence[Path], end: bytes, errors: FileErrors) -> None:
    """Written as bytes, so that a pipe gets each name exactly, with no newline translation."""
    for file in files:
        # The next program would take a leading dash for an option.
        name = f".{os.sep}{file}" if str(file).startswith("-") else str(file)
        if end == b"\n" and name.splitlines() != [name]:
            errors.add(file, f"{file} has a line break in its name. Use --format paths0.")
        else:
            sys.stdout.buffer.write(
                os.fsencode(printable(name) if sys.stdout.isatty() else name) + end
            )


def print_scores(
    clips: Sequence[MeasuredFile], errors: FileErrors, selection: Selection, output_format: str
) -> None:
    rows = [
        {"file": str(clip.file)} | as_scores(clip.motion, clip.fidelity, selection.gate)
        for clip in clips
        if clip.fidelity
    ]
    if output_format == "json":
        print_json(rows, errors)
    elif clips:
        if output_format == "csv":
            text = _as_csv(rows)
        else:
            text = _as_table([_table_row(clip, selection) for clip in clips])
        sys.stdout.buffer.write(text.encode(errors="replace"))


def _as_csv(rows: Sequence[dict[str, Any]]) -> str:
    def flatten(row: dict[str, Any]) -> dict[str, Any]:
        cuts = (f"{cut:.2f}" for cut in row["cuts"])
        stalls = (f"{stall['start']:.2f} to {stall['end']:.2f}" for stall in row["stalls"])
        events = (Event(**event).describe() for event in row["events"])
        return row | {
            "cuts": " ".join(cuts),
            "stalls": ", ".join(stalls),
            "events": ", ".join(events),
        }

    return format_table(list(rows[0]), map(flatten, rows))


def _as_table(rows: Sequence[dict[str, str]]) -> str:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def _table_row(clip: MeasuredFile, selection: Selection) -> dict[str, str]:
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
    if selection.passed is False:
        cells["fails because"] = judge(motion, selection.gate).reason
    return cells | {"file": " ".join(printable(str(clip.file)).splitlines())}
