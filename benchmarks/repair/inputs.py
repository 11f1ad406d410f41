"""Which real generations the repair is tested on."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from ..clips import (
    HALVES,
    LABELLED_SECONDS,
    RealClip,
    in_turn,
    labelled_clips,
    load_clip,
    load_video,
    videos_by_subfolder,
)


@dataclass(frozen=True)
class Inputs:
    """What every part is given."""

    folder: Path | None  # of real clips; without it, the template previews
    sounds: Path | None
    count: int  # the most clips that a part takes
    tuning: bool  # which of the previews
    work: Path  # an empty folder for the part's files

    def clips(
        self, side: int, seconds: float, suits: Callable[[RealClip], object], fps: int | None = None
    ) -> Iterator[RealClip]:
        """The clips that suit, from each subfolder in turn, with their numbers in their names.

        Each is cut to `seconds`, shrunk to a short `side`, and subsampled to about `fps`. Its rate
        is rounded, as an MP4 will hold it.
        """
        groups: list[Iterable[RealClip]]
        if self.folder:
            load = partial(load_video, side=side, seconds=seconds, fps=fps)
            groups = [map(load, paths) for paths in videos_by_subfolder(self.folder)]
        else:
            groups = [self._previews(side, fps)]
        suitable = (filter(suits, (replace(c, fps=round(c.fps)) for c in each)) for each in groups)
        for number, clip in enumerate(islice(in_turn(suitable), self.count)):
            yield replace(clip, name=f"{number} {clip.name}")

    def _previews(self, side: int, fps: float | None) -> Iterator[RealClip]:
        """The labelled seconds of single shots whose subject keeps moving, the strongest first."""
        labels = [label for half in HALVES for label in labelled_clips(half)]
        labels.sort(key=lambda label: (-(label.object_level or 0), zlib.crc32(label.name.encode())))
        for label in labels:
            # A third of the templates, by a hash of the name. The rest are held out.
            is_for_tuning = zlib.crc32(label.name.rpartition("-")[0].encode()) % 3 == 0
            keeps_moving = label.object_level and not label.tags & {"cut", "pauses"}
            if keeps_moving and is_for_tuning == self.tuning:
                clip = load_clip(label.name, side=side, fps=fps)
                count, width = round(LABELLED_SECONDS * clip.fps), clip.pixels.shape[2] // 2 * 2
                yield replace(clip, pixels=clip.pixels[:count, :, :width])
