"""`unfreeze bench control --replay`: every ask on every clip of a folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import comfy.utils
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ....media.captions import Tile, caption_grid
from ....media.video import find_videos, to_pixels, write_video
from ...printing import count_true, print_table
from .footage import LENGTH, load_footage
from .trials import SPEEDS, JudgedTake, run_asks

MOST_RUNS = 3.25  # plain runs that a change of speed may cost
SHEET_COLUMNS = 7  # frames
VIDEO_COLUMNS = 5  # clips


def report_replay(folder: Path, asks: Sequence[str], steps: int, keep: Path | None) -> None:
    comfy.utils.set_progress_bar_enabled(False)
    clips = {path: load_footage(path) for path in find_videos([folder])}
    if keep:
        if keep.exists():
            raise ValueError(f"{keep} exists. Give --keep a new folder.")
        keep.mkdir(parents=True)

    by_ask = defaultdict(list)
    for number, (path, footage) in enumerate(clips.items(), 1):
        rows, tiles = [], [Tile(footage.frames[:LENGTH], "the plain take")]
        for ask, frames, take in run_asks(footage, asks, steps):
            by_ask[ask].append(take)
            rows.append(_row(ask, take))
            tiles.append(Tile(frames, f"{ask}: {_verdict(take)}"))
        header = "", "asked", "plain", "got", "speed", "runs", "node says", "the footage says"
        print_table(path.name, header, rows)
        if keep:
            _save(tiles, footage.fps, keep, f"{number:02} {path.stem}")
    print_summary(by_ask)


def _row(ask: str, take: JudgedTake) -> tuple[object, ...]:
    return (
        ask,
        f"{take.dials.object}, {take.dials.camera}",
        *(f"{subject:.1f}, {camera:.1f}" for subject, camera in (take.plain_scores, take.scores)),
        take.match.speed,
        take.runs,
        "passed" if take.passed else "missed",
        _verdict(take),
    )


def _verdict(take: JudgedTake) -> str:
    words = [f"{len(frames)} {flaw}" for flaw, frames in take.match.flaws.items() if frames]
    if not words:
        words.append("met" if take.is_met else "missed")
    if take.is_plain or take.match.is_warped:
        words.append("plain" if take.is_plain else "warped")
    if take.repair_locks is not None:
        words.append("the repair locks" if take.repair_locks else "the repair refuses")
    return ", ".join(words)


def print_summary(by_ask: Mapping[str, Sequence[JudgedTake]]) -> None:
    takes = [take for group in by_ask.values() for take in group]
    if not takes:
        raise ValueError("No clip has a fixed camera, which the ask `move` needs. Add other asks.")
    flaws = list(takes[0].match.flaws)
    rows = [
        (
            ask,
            len(group),
            *(sum(bool(take.match.flaws[flaw]) for take in group) for flaw in flaws),
            sum(take.is_met and not take.match.is_spoiled for take in group),
            sum(take.plain_would_do for take in group),
            sum(take.passed and (take.match.is_spoiled or not take.is_met) for take in group),
            f"{np.mean([take.runs for take in group]):.2f} ({max(t.runs for t in group):.2f})",
        )
        for ask, group in by_ask.items()
    ]
    header = "", "clips", *flaws, "met", "plain would do", "false passes", "runs (most)"
    print_table("Clips with each flaw, and with the ask met by an unspoiled clip", header, rows)

    retimes = [take for ask in SPEEDS for take in by_ask.get(ask, ())]
    cameras = {ask: by_ask.get(ask, ()) for ask in ("drift", "still")}
    checks = {
        "spoiled, of all results": [take.match.is_spoiled for take in takes],
        f"speeds met in {MOST_RUNS} plain runs": [_is_cheap_hit(take) for take in retimes],
        "of those that the plain take misses": [
            _is_cheap_hit(take) for take in retimes if not take.plain_would_do
        ],
    }
    for ask, group in cameras.items():
        checks[f"{ask}: locked, where the repair locks"] = [
            take.is_locked for take in group if take.repair_locks
        ]
        checks[f"{ask}: the plain take and a miss, where it refuses"] = [
            take.is_plain and not take.passed for take in group if take.repair_locks is False
        ]
    checks["on target at once: the plain take, for one run, one decode, no encode"] = [
        take.is_plain and (take.runs, take.decodes, take.encodes) == (1, 1, 0)
        for take in takes
        if take.plain_would_do
    ]
    print_table("In all", ("", ""), [(name, count_true(each)) for name, each in checks.items()])


def _is_cheap_hit(take: JudgedTake) -> bool:
    return take.is_met and not take.match.is_spoiled and take.runs <= MOST_RUNS


def _save(tiles: Sequence[Tile], fps: float, folder: Path, name: str) -> None:
    """A contact sheet with a row for each result, and a video that plays them all at once."""
    side = min(tiles[0].frames.shape[1:3])
    strips = [[Tile(_strip(tile.frames), tile.caption)] for tile in tiles]
    Image.fromarray(to_pixels(caption_grid(strips, min_side=side)[0])).save(folder / f"{name}.png")
    rows = [tiles[at : at + VIDEO_COLUMNS] for at in range(0, len(tiles), VIDEO_COLUMNS)]
    write_video(folder / f"{name}.mp4", caption_grid(rows, min_side=side), fps)


def _strip(frames: Tensor) -> Tensor:
    shown = torch.linspace(0, len(frames) - 1, SHEET_COLUMNS).round().long()
    return torch.cat(frames[shown].unbind(), dim=1)[None]
