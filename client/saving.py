"""Bringing a job's videos home as MP4 files, without ever losing one."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from ..media.encoding import convert_video
from ..media.files import reserved
from .queue import Client, Output


def save_videos(
    client: Client,
    videos: Sequence[Output],
    path: Path,
    *,
    replace: bool,
    left: Callable[[Output], object],
) -> Iterator[Path]:
    """Save each and yield its file: `path`, numbered if that is taken.

    With `replace`, the first takes `path` whatever is there. If saving fails or is interrupted,
    `left` is called with each video that only the server has.
    """
    for number, video in enumerate(videos):
        try:
            with nullcontext(path) if replace and not number else reserved(path) as free:
                save_as_mp4(client, video, free)
        except BaseException:
            for unsaved in videos[number:]:
                left(unsaved)
            raise
        yield free


def save_as_mp4(client: Client, video: Output, path: Path) -> None:
    suffix = Path(video.filename).suffix.lower()
    if suffix == ".mp4":
        client.download(video, path)
        return
    with tempfile.TemporaryDirectory(prefix="unfreeze-") as folder:
        original = Path(folder, f"video{suffix}")
        client.download(video, original)
        convert_video(original, path)
