"""Pairs of clips, labelled as in MotionStone: 2 or 1 if the first moves much or slightly more,
-2 or -1 if the second does, and 0 if there is nothing to compare."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import torch
from torch import Tensor

from ...media.tables import Row, TableError, read_table
from ...motion.meter.verdict import STILL

SLIGHT_GAP, LARGE_GAP = 0.5, 2.0  # differences in intensity that count as labels 1 and 2
SLIGHTLY = SLIGHT_GAP

_CLIPS = ("first", "second")
_AXES = ("object_motion", "camera_motion")
_MOVES = "moving_object"
_YES_OR_NO = {
    "": True,
    "1": True,
    "yes": True,
    "true": True,
    "0": False,
    "no": False,
    "false": False,
}


class LabelledPair(NamedTuple):
    first: str
    second: str
    object_motion: int
    camera_motion: int


def pseudo_labels(first: Tensor, second: Tensor) -> Tensor:
    """(..., 2) labels from two clips' (..., 2) object and camera intensities."""
    gap = first - second
    labels = gap.sign() * ((gap.abs() >= SLIGHT_GAP).float() + (gap.abs() >= LARGE_GAP).float())
    labels[..., 0] *= torch.maximum(first, second)[..., 0] > STILL
    return labels


def describe_order(gaps: Tensor, labels: Tensor) -> list[str]:
    """Per axis, how many pairs with a label other than 0 have a score gap of the label's sign."""
    right, counts = (gaps * labels > 0).sum(0).tolist(), labels.count_nonzero(0).tolist()
    return [
        f"{hits / count:.1%} of {count}" if count else "no pairs"
        for hits, count in zip(right, counts, strict=True)
    ]


def describe_agreement(scores: Tensor, reference: Tensor) -> list[str]:
    """The same over all pairs of (clips, 2) scores, with pseudo-labels from `reference`."""
    first, second = torch.triu_indices(len(scores), len(scores), 1)
    labels = pseudo_labels(reference[first], reference[second])
    return describe_order(scores[first] - scores[second], labels)


def read_pairs(path: Path, videos: Sequence[str]) -> list[LabelledPair]:
    """The rows of a CSV, with each clip as the one of `videos` that it names."""
    finder = _Finder(videos, path.parent)
    pairs = []
    for row in read_table(path, (*_CLIPS, *_AXES), (_MOVES,)):
        first, second = (finder.find(row, column) for column in _CLIPS)
        if first == second:
            raise TableError(f"{row.where} compares {row['first']} with itself. Name two clips.")
        subject, camera = (_label(row, column) for column in _AXES)
        pairs.append(LabelledPair(first, second, subject * _has_moving_object(row), camera))
    if not any(pair.object_motion or pair.camera_motion for pair in pairs):
        raise TableError(f"Every label in {path} is 0 or empty, which teaches nothing. Add some.")
    return pairs


def _label(row: Row, column: str) -> int:
    number = _whole_number(row[column]) or "0"
    if not re.fullmatch(r"-?[012]", number):
        raise TableError(f'{row.where}: {column} is "{row[column]}". Write -2, -1, 0, 1 or 2.')
    return int(number)


def _has_moving_object(row: Row) -> bool:
    answer = _YES_OR_NO.get(_whole_number(row[_MOVES]).casefold())
    if answer is None:
        raise TableError(f'{row.where}: {_MOVES} is "{row[_MOVES]}". Write 1 or 0.')
    return answer


def _whole_number(cell: str) -> str:
    """Without what spreadsheets add: a plus, a typographic minus, zero decimals, an apostrophe."""
    plain = re.sub(r"^[\u2212\u2013]", "-", unicodedata.normalize("NFKC", cell).removeprefix("'"))
    return re.sub(r"^\+(?=\d)|(?<=\d)([.,]0+)?([eE]\+0+)?$", "", plain)


class _Finder:
    """Finds a video by its path from the table, or by any unambiguous end of its path."""

    def __init__(self, videos: Sequence[str], folder: Path) -> None:
        self.folder = folder.absolute()
        self.by_file = {os.path.normpath(Path(video).absolute()): video for video in videos}
        self.by_ending: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for video in videos:
            for form in (Path(video).absolute(), Path(video).absolute().with_suffix("")):
                parts = _parts(str(form))
                for start in range(len(parts)):
                    self.by_ending[parts[start:]].add(video)

    def find(self, row: Row, column: str) -> str:
        name = row[column]
        exact = self.by_file.get(os.path.normpath(self.folder / name.replace("\\", "/")))
        matches = [exact] if exact else sorted(self.by_ending.get(_parts(name), ()))
        if not matches:
            raise TableError(
                f'{row.where}: {column} is "{name}", which is not among the videos. '
                "Correct the name, or give the folder that holds it."
            )
        if len(matches) > 1:
            raise TableError(
                f'{row.where}: "{name}" could be {matches[0]} or {matches[1]}. '
                "Write it with its folder and extension."
            )
        return matches[0]


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")).parts
