"""Which real generations the repair is tested on."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

from ..clips import (
    HALVES,
    LABELLED_SECONDS,
    RealClip,
    labelled_clips,
    load_clip,
    load_video,
    videos_in_turn,
)


@dataclass(frozen=True)
class Clips:
    """The real clips that a part may choose from: a folder's, or else the template previews."""

    folder: Path | None
    count: int  # the most that a part takes
    tuning: bool = False  # which of the previews

    def paths(self) -> list[Path]:
        """All of the folder's files, taking one from each subfolder in turn."""
        return videos_in_turn(self.folder) if self.folder else []

    def previews(self) -> list[str]:
        """The names of the template previews in which the subject keeps moving."""
        return [name for name in moving_clips() if is_for_tuning(name) == self.tuning]

    def load(
        self,
        side: int = 288,
        seconds: float = 4.0,
        where: Callable[[RealClip], object] = lambda _: True,
        fps: float | None = None,
    ) -> Iterator[tuple[str, RealClip]]:
        """Up to `count` clips that `where` accepts, as many from each subfolder, with their names.

        Each is cut to `seconds`, shrunk to a short `side`, and subsampled to about `fps`.
        """

        def accepted_in(subfolder: Path) -> Iterator[tuple[str, RealClip]]:
            for path in (path for path in paths if path.parent == subfolder):
                loaded = load_video(path, side=side, seconds=seconds, fps=fps)
                if where(clip := RealClip(loaded.pixels, round(loaded.fps))):
                    yield path.stem, clip

        if paths := self.paths():
            groups = map(accepted_in, dict.fromkeys(path.parent for path in paths))
            return islice(filter(None, chain.from_iterable(zip_longest(*groups))), self.count)
        previews = ((name, load_opening(name, side, fps)) for name in self.previews())
        return islice(((name, clip) for name, clip in previews if where(clip)), self.count)


def is_for_tuning(name: str) -> bool:
    """A third of the templates, by a hash of the name. The rest are held out."""
    return zlib.crc32(name.rpartition("-")[0].encode()) % 3 == 0


def moving_clips() -> list[str]:
    """Single shots whose subject keeps moving, the strongest motion first."""
    clips = [
        clip
        for half in HALVES
        for clip in labelled_clips(half)
        if clip.object_level and not clip.tags & {"cut", "pauses"}
    ]
    clips.sort(key=lambda clip: (-(clip.object_level or 0), zlib.crc32(clip.name.encode())))
    return [clip.name for clip in clips]


def load_opening(name: str, side: int, fps: float | None = None) -> RealClip:
    """The labelled seconds, at an even width and a whole frame rate, as an MP4 will hold them."""
    clip = load_clip(name, side=side, fps=fps)
    count, width = round(LABELLED_SECONDS * clip.fps), clip.pixels.shape[2] // 2 * 2
    return RealClip(clip.pixels[:count, :, :width], round(clip.fps))
