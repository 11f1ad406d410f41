"""A study's takes as a table of blocks by arms, which the analysis, exports and report all read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .cases import SEED_COUNT
from .folder import JobRecord
from .manifest import Manifest, StoredArm, StoredBlock
from .plan import fill_prompt


class Take(NamedTuple):
    """The outcome of one job, with the seed and the prompt that it was sent."""

    key: str
    seed: int
    prompt: str | None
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
    unfinished: int  # the jobs with no scores, from any command, but for those of outdated arms

    def records(self, arm: int) -> list[JobRecord]:
        return [take.record for row in self.rows if (take := row.takes[arm])]


def collect_results(
    manifest: Manifest,
    read: Callable[[str], JobRecord],
    arm_indices: Sequence[int],
    requested: Collection[str],
    outdated: Collection[int] = (),
) -> ResultTable:
    """This command's arms and `requested` jobs, then whatever earlier commands have run.

    The `outdated` arms came from another workflow or --set, so they get their command's number.
    """
    table: list[dict[int, Take]] = []
    unfinished = 0
    for block in manifest.blocks:
        table.append({})
        for index, key in ((int(index), key) for index, key in block.jobs.items()):
            arm, record = manifest.arms[index], read(key)
            unfinished += not record.scores and index not in outdated
            if key in requested or record.clip or record.error:
                seed = (block.seed + arm.seed_offset) % SEED_COUNT
                table[-1][index] = Take(key, seed, fill_prompt(arm.prompt, block.prompt), record)

    shown, arms = list(arm_indices), [manifest.arms[index] for index in arm_indices]
    with_clips = {index for takes in table for index, take in takes.items() if take.record.clip}
    for index in sorted(with_clips - set(arm_indices)):
        arm = manifest.arms[index]
        if index in outdated or any(arm.name == other.name for other in arms):
            arm = replace(arm, name=f"{arm.name} (command {arm.command})")
        shown.append(index)
        arms.append(arm)
    names = _image_names(manifest.blocks)
    rows = [
        BlockRow(number, names[number - 1], block.digest, block.prompt, list(map(takes.get, shown)))
        for number, (block, takes) in enumerate(zip(manifest.blocks, table, strict=True), 1)
        if takes.keys() & shown
    ]
    return ResultTable(arms, shown, rows, unfinished)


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
