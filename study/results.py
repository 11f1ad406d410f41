"""A study's takes as a table of blocks by arms, which the analysis, exports and report all read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .cases import SEED_COUNT
from .folder import JobRecord
from .manifest import Manifest, StoredArm, StoredBlock


class Take(NamedTuple):
    """The outcome of one job."""

    key: str
    seed: int
    record: JobRecord


@dataclass(frozen=True)
class BlockRow:
    number: int  # from 1; it stays the same as the study grows
    image: str  # a short name, unique to the start image
    digest: str
    prompt: str | None
    takes: list[Take | None]  # by arm; None where no command asked for that job


@dataclass(frozen=True)
class ResultTable:
    arms: list[StoredArm]  # the baseline first; their names are unique
    arm_indices: list[int]  # into `Manifest.arms`
    rows: list[BlockRow]

    def records(self, arm: int | None = None) -> list[JobRecord]:
        """Those of one arm, or of all."""
        arms = range(len(self.arms)) if arm is None else [arm]
        return [take.record for row in self.rows for i in arms if (take := row.takes[i])]


def collect_results(
    manifest: Manifest,
    read: Callable[[str], JobRecord],
    arm_indices: Sequence[int],
    requested: set[str],
) -> ResultTable:
    """This command's arms and `requested` jobs, then whatever earlier commands have run."""

    def take(block: StoredBlock, index: int) -> Take | None:
        if not (key := block.jobs.get(str(index))):
            return None
        record, seed = read(key), (block.seed + manifest.arms[index].seed_offset) % SEED_COUNT
        return Take(key, seed, record) if key in requested or record.clip or record.error else None

    table = [[take(block, i) for i in range(len(manifest.arms))] for block in manifest.blocks]
    with_clips = {i for takes in table for i, t in enumerate(takes) if t and t.record.clip}
    shown = [*arm_indices, *sorted(with_clips - set(arm_indices))]
    names = _image_names(manifest.blocks)
    rows = [
        BlockRow(number, names[number - 1], block.digest, block.prompt, [takes[i] for i in shown])
        for number, (block, takes) in enumerate(zip(manifest.blocks, table, strict=True), 1)
        if any(takes[index] for index in shown)
    ]
    arms = [manifest.arms[index] for index in shown]
    name_counts = Counter(arm.name for arm in arms)
    for position, arm in enumerate(arms):
        if position >= len(arm_indices) and name_counts[arm.name] > 1:
            arms[position] = replace(arm, name=f"{arm.name} (command {arm.command})")
    return ResultTable(arms, shown, rows)


def _image_names(blocks: Sequence[StoredBlock]) -> list[str]:
    """For each block, the shortest tail of its image's path that no other image shares."""
    tails, digests_by_tail = [], defaultdict(set)
    for block in blocks:
        parts = block.image.split("/")
        tails.append(["/".join(parts[-n:]) for n in range(1, len(parts) + 1)])
        for tail in tails[-1]:
            digests_by_tail[tail].add(block.digest)
    return [
        next((t for t in own if len(digests_by_tail[t]) == 1), f"{own[0]} ({block.digest[:6]})")
        for block, own in zip(blocks, tails, strict=True)
    ]
