"""A folder's takes as one table, which the figures, the exports and the report all read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .cases import SEEDS
from .contents import ArmEntry, BlockEntry, Contents
from .folder import Record


class Take(NamedTuple):
    key: str
    seed: int
    record: Record  # without scores, unless they are by this study's meter and encoder


@dataclass(frozen=True)
class Row:
    number: int  # of the block, which it keeps as the study grows
    image: str  # a name that no other picture has
    digest: str
    prompt: str | None
    takes: list[Take | None]  # by arm; None where that arm was never asked to run


@dataclass(frozen=True)
class Results:
    arms: list[ArmEntry]  # the baseline first, each with a name of its own
    places: list[int]  # of the arms in the contents
    rows: list[Row]

    @property
    def takes(self) -> list[Take]:
        return [take for row in self.rows for take in row.takes if take]

    def records(self, arm: int) -> list[Record]:
        return [take.record for row in self.rows if (take := row.takes[arm])]


def gather(
    contents: Contents, read: Callable[[str], Record], places: Sequence[int], wanted: set[str]
) -> Results:
    """The jobs that are `wanted` now, by the arms at `places`, and all that was ever run."""

    def take(block: BlockEntry, place: int) -> Take | None:
        if not (key := block.jobs.get(str(place))):
            return None
        record, seed = read(key), (block.seed + contents.arms[place].seed_offset) % SEEDS
        return Take(key, seed, record) if key in wanted or record.clip or record.error else None

    every = range(len(contents.arms))
    table = [[take(block, place) for place in every] for block in contents.blocks]
    has_clips = {p for takes in table for p, t in enumerate(takes) if t and t.record.clip}
    shown = [*places, *sorted(has_clips - set(places))]
    names = _image_names(contents.blocks)
    rows = [
        Row(number, names[number - 1], block.digest, block.prompt, [takes[p] for p in shown])
        for number, (block, takes) in enumerate(zip(contents.blocks, table, strict=True), 1)
        if any(takes[place] for place in shown)
    ]
    uses = Counter(contents.arms[place].name for place in shown)
    arms = [
        replace(arm, name=f"{arm.name} (command {arm.command})")
        if uses[arm.name] > 1 and place not in places
        else arm
        for place in shown
        for arm in [contents.arms[place]]
    ]
    return Results(arms, shown, rows)


def _image_names(blocks: Sequence[BlockEntry]) -> list[str]:
    """The shortest ending of each picture's path that tells it from the other pictures."""
    endings, pictures = [], defaultdict(set)
    for block in blocks:
        parts = block.image.split("/")
        endings.append(["/".join(parts[-n:]) for n in range(1, len(parts) + 1)])
        for ending in endings[-1]:
            pictures[ending].add(block.digest)
    return [
        next((e for e in own if len(pictures[e]) == 1), f"{own[0]} ({block.digest[:6]})")
        for block, own in zip(blocks, endings, strict=True)
    ]
