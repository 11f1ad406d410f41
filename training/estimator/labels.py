"""Pairwise motion labels as in MotionStone, from the meter or from a CSV.

A label is 2 or 1 if the first clip moves much or slightly more, -2 or -1 if the second does, and
0 if there is nothing to compare.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import torch
from torch import Tensor

from ...media.tables import Row, read_table
from ...motion.meter.verdict import STILL_INTENSITY

SLIGHT_GAP, LARGE_GAP = 0.5, 2.0  # points of intensity between two clips for labels 1 and 2

_CLIP_COLUMNS = ("first", "second")
_LABEL_COLUMNS = ("object_motion", "camera_motion")
_MOVING_COLUMN = "moving_object"
_YES, _NO = ("", "1", "yes", "true"), ("0", "no", "false")


class LabelledPair(NamedTuple):
    first: str
    second: str
    object_motion: int
    camera_motion: int


def pseudo_labels(first: Tensor, second: Tensor) -> Tensor:
    """(..., 2) labels from two clips' (..., 2) object and camera intensities."""
    gap = first - second
    labels = gap.sign() * ((gap.abs() >= SLIGHT_GAP).float() + (gap.abs() >= LARGE_GAP).float())
    labels[..., 0] *= torch.maximum(first, second)[..., 0] > STILL_INTENSITY
    return labels


def describe_order(gaps: Tensor, labels: Tensor) -> list[str]:
    """Ranking accuracy per axis: of the nonzero labels, the share whose sign the score gap has."""
    right, counts = (gaps * labels > 0).sum(0).tolist(), labels.count_nonzero(0).tolist()
    return [
        f"{hits / count:.1%} of {count}" if count else "no pairs"
        for hits, count in zip(right, counts, strict=True)
    ]


def describe_agreement(scores: Tensor, reference: Tensor) -> list[str]:
    """Ranking accuracy over all pairs of (clips, 2) scores, with pseudo-labels from `reference`."""
    first, second = torch.triu_indices(len(scores), len(scores), 1)
    labels = pseudo_labels(reference[first], reference[second])
    return describe_order(scores[first] - scores[second], labels)


def read_pairs(path: Path, videos: Sequence[str]) -> list[LabelledPair]:
    """The labelled pairs in a CSV, with each clip's name resolved to one of `videos`."""
    index = _VideoIndex(videos, path.parent)
    pairs = []
    for row in read_table(path, (*_CLIP_COLUMNS, *_LABEL_COLUMNS), (_MOVING_COLUMN,)):
        first, second = (index.find(row, column) for column in _CLIP_COLUMNS)
        if first == second:
            raise ValueError(f"{row.where} compares {row['first']} with itself. Name two clips.")
        subject, camera = (_label(row, column) for column in _LABEL_COLUMNS)
        pairs.append(LabelledPair(first, second, subject if _has_moving_object(row) else 0, camera))
    if not any(pair.object_motion or pair.camera_motion for pair in pairs):
        raise ValueError(f"Every label in {path} is 0 or empty, which teaches nothing. Add some.")
    return pairs


def _label(row: Row, column: str) -> int:
    number = _normalise_number(row[column]) or "0"
    if not re.fullmatch(r"-?[012]", number):
        raise ValueError(f'{row.where}: {column} is "{row[column]}". Write -2, -1, 0, 1 or 2.')
    return int(number)


def _has_moving_object(row: Row) -> bool:
    answer = _normalise_number(row[_MOVING_COLUMN]).casefold()
    if answer not in _YES + _NO:
        raise ValueError(f'{row.where}: {_MOVING_COLUMN} is "{row[_MOVING_COLUMN]}". Write 1 or 0.')
    return answer in _YES


def _normalise_number(cell: str) -> str:
    """Undo a spreadsheet's formatting: a plus, a typographic minus, ".0", a leading apostrophe."""
    plain = re.sub(r"^[\u2212\u2013]", "-", unicodedata.normalize("NFKC", cell).removeprefix("'"))
    return re.sub(r"^\+(?=\d)|(?<=\d)([.,]0+)?([eE]\+0+)?$", "", plain)


class _VideoIndex:
    """Looks up a video by its path relative to the CSV, or by any unique suffix of its path."""

    def __init__(self, videos: Sequence[str], folder: Path) -> None:
        self.folder = folder.absolute()
        self.by_file = {os.path.normpath(Path(video).absolute()): video for video in videos}
        self.by_suffix: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for video in videos:
            for form in (Path(video).absolute(), Path(video).absolute().with_suffix("")):
                parts = _parts(str(form))
                for start in range(len(parts)):
                    self.by_suffix[parts[start:]].add(video)

    def find(self, row: Row, column: str) -> str:
        name = row[column]
        exact = self.by_file.get(os.path.normpath(self.folder / name.replace("\\", "/")))
        matches = [exact] if exact else sorted(self.by_suffix.get(_parts(name), ()))
        if not matches:
            raise ValueError(
                f'{row.where}: {column} is "{name}", which is not among the videos. '
                "Correct the name, or give the folder that holds it."
            )
        if len(matches) > 1:
            raise ValueError(
                f'{row.where}: "{name}" could be {matches[0]} or {matches[1]}. '
                "Write it with its folder and extension."
            )
        return matches[0]


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")).parts
