"""The jobs of a study. A block is one start image, prompt and seed, run once in every arm."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from ..client.errors import WorkflowError
from ..client.graph import Graph
from ..client.inputs import SEED_INPUTS
from ..client.workflow import with_inputs
from ..media.files import digest
from .arms import Arm
from .cases import SEEDS, Case

MOST_JOBS = 100_000


@dataclass(frozen=True, eq=False)
class Job:
    key: str  # a digest of all that makes the clip, so a changed setting never meets an old result
    arm: Arm
    case: Case
    block_seed: int

    @property
    def seed(self) -> int:
        return (self.block_seed + self.arm.seed_offset) % SEEDS

    def graph(self, uploaded_image: str | None) -> Graph:
        """What to queue, marked so that ComfyUI reuses the loaded models and nothing else.

        Otherwise a block's first arm would pay for encoding the image and prompt, and a repeated
        job would take no time. An unknown input is part of a node's cache key but never reaches it.
        """
        graph = _filled(self.arm, uploaded_image, self.case.prompt, self.seed)
        for key, node in graph.items():
            if node != self.arm.graph.get(key) or node["inputs"].keys() & SEED_INPUTS:
                node["inputs"]["unfreeze_run"] = uuid.uuid4().hex
        return graph


Block = list[Job]


def plan(cases: Sequence[Case], arms: Sequence[Arm], seeds: int, study_seed: int) -> list[Block]:
    """Every case's first seed comes first, so that half a study covers all the cases."""
    if len(arms) < 2:
        raise ValueError("A study compares arms with a baseline. Add a different one with --arm.")
    if not 0 < len(cases) * len(arms) * seeds <= MOST_JOBS:
        raise ValueError(
            f"{len(cases)} cases, {len(arms)} arms and {seeds} seeds must make 1 to "
            f"{MOST_JOBS:,} jobs. Change --seeds, or split the study."
        )
    blocks: dict[str, Block] = {}
    for repeat in range(seeds):
        for case in cases:
            # A seed largely settles the motion, so cases that shared one would not be independent.
            own = int(digest([study_seed, repeat, case.digest, case.prompt])[:8], 16)
            seed = own if case.seed is None else (case.seed + repeat) % SEEDS
            block = [job_for(arm, case, seed) for arm in arms]
            _refuse_twins(block)
            blocks.setdefault(digest([case.digest, case.prompt, seed]), block)
    return list(blocks.values())


def job_for(arm: Arm, case: Case, block_seed: int) -> Job:
    graph = _filled(arm, case.digest or None, case.prompt, (block_seed + arm.seed_offset) % SEEDS)
    sent = {key: [node["class_type"], node["inputs"]] for key, node in graph.items()}
    return Job(digest([sent, arm.replaced] if arm.replaced else sent), arm, case, block_seed)


def _filled(arm: Arm, image: str | None, prompt: str | None, seed: int) -> Graph:
    try:
        return with_inputs(arm.graph, image=image, prompt=arm.prompt_for(prompt), seed=seed)
    except WorkflowError as error:
        raise WorkflowError(f"Arm {arm.name}: {error}") from error


def _refuse_twins(block: Block) -> None:
    seen: dict[str, Job] = {}
    for job in block:
        if (twin := seen.setdefault(job.key, job)) is not job:
            raise ValueError(
                f"The arms {twin.arm.name} and {job.arm.name} are the same workflow. Drop one, or "
                "to see what chance alone does, add ,seed_offset=1000 to the second."
            )
