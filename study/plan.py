"""The jobs of a study. A block is one start image, prompt and seed, run once in every arm."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from ..client.workflow import Graph, WorkflowError, with_inputs
from ..media.files import digest
from .arms import Arm
from .cases import Case

MOST_JOBS = 100_000


@dataclass(frozen=True)
class Job:
    key: str  # a digest of all that is sent, so a changed setting never meets an old result
    arm: Arm
    case: Case
    seed: int

    def graph(self, uploaded_image: str | None) -> Graph:
        """What to queue, marked so that ComfyUI reuses the loaded models and nothing else.

        Otherwise a block's first arm would pay for encoding the image and prompt, and a repeated
        job would take no time. An unknown input is part of a node's cache key but never reaches it.
        """
        graph = with_inputs(
            self.arm.graph, image=uploaded_image, prompt=self.case.prompt, seed=self.seed
        )
        for key, node in graph.items():
            if node != self.arm.graph.get(key) or node["inputs"].keys() & {"seed", "noise_seed"}:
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
            seed = own if case.seed is None else case.seed + repeat
            block = [_job(arm, case, seed + arm.seed_offset) for arm in arms]
            _refuse_twins(block)
            blocks.setdefault(block[0].key, block)
    return list(blocks.values())


def _job(arm: Arm, case: Case, seed: int) -> Job:
    try:
        graph = with_inputs(arm.graph, image=case.digest or None, prompt=case.prompt, seed=seed)
    except WorkflowError as error:
        raise WorkflowError(f"Arm {arm.name}: {error}") from error
    sent = {key: [node["class_type"], node["inputs"]] for key, node in graph.items()}
    return Job(digest(sent), arm, case, seed)


def _refuse_twins(block: Block) -> None:
    seen: dict[str, Job] = {}
    for job in block:
        if (twin := seen.setdefault(job.key, job)) is not job:
            raise ValueError(
                f"The arms {twin.arm.name} and {job.arm.name} are the same workflow. Drop one, or "
                "to see what chance alone does, add ,seed_offset=1000 to the second."
            )
