"""A study's takes as a table of blocks by arms, which the analysis, exports and report all read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from .asks import Ask, is_hit
from .cases import SEED_COUNT
from .folder import JobRecord
from .manifest import Manifest, StoredArm, StoredBlock
from .plan import fill_prompt


@dataclass(frozen=True)
class Take(JobRecord):
    """A job's record, with the seed and the prompt that it was sent."""

    key: str = ""  # empty where no command asked for that job
    seed: int = 0
    prompt: str | None = None

    def hits(self, ask: Ask) -> bool | None:
        return is_hit(ask, self.scores) if ask and self.scores else None


@dataclass(frozen=True)
class BlockRow:
    number: int  # from 1; it stays the same as the study grows
    image: str  # a short name, unique to the start image
    digest: str
    prompt: str | None
    takes: list[Take]  # by arm


@dataclass(frozen=True)
class ResultTable:
    arms: list[StoredArm]  # the baseline first
    names: list[str]  # the arms', made unique
    arm_indices: list[int]  # into `Manifest.arms`
    rows: list[BlockRow]
    unfinished: int  # the jobs with no scores, from any command, but for those of outdated arms

    def scored(self, arm: int) -> list[Take]:
        return [row.takes[arm] for row in self.rows if row.takes[arm].scores]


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
    takes: dict[tuple[int, int], Take] = {}  # by the block's number and the arm's index
    unfinished = 0
    for number, block in enumerate(manifest.blocks, 1):
        for index, key in ((int(index), key) for index, key in block.jobs.items()):
            arm, record = manifest.arms[index], read(key)
            unfinished += not record.scores and index not in outdated
            if key in requested or record.clip or record.error:
                seed = (block.seed + arm.seed_offset) % SEED_COUNT
                prompt = fill_prompt(arm.prompt, block.prompt)
                takes[number, index] = Take(**vars(record), key=key, seed=seed, prompt=prompt)

    earlier = {index for (_, index), take in takes.items() if take.clip} - set(arm_indices)
    shown = [*arm_indices, *sorted(earlier)]
    arms, names = [manifest.arms[index] for index in shown], []
    for index, arm in zip(shown, arms, strict=True):
        is_marked = index in outdated or arm.name in names
        names.append(f"{arm.name} (command {arm.command})" if is_marked else arm.name)
    images, rows = _image_names(manifest.blocks), []
    for number, block in enumerate(manifest.blocks, 1):
        row = [takes.get((number, index), Take()) for index in shown]
        if any(take.key for take in row):
            rows.append(BlockRow(number, images[number - 1], block.digest, block.prompt, row))
    return ResultTable(arms, names, shown, rows, unfinished)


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
