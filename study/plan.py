"""Planning a study's jobs: every case and seed, in every arm."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..client.errors import WorkflowError
from ..client.graph import SEED_INPUTS, Graph
from ..client.workflow import with_inputs
from ..media.files import digest
from .arms import Arm
from .cases import SEED_COUNT, Case

MAX_JOBS = 100_000


@dataclass(frozen=True, eq=False)
class Job:
    """One arm, run on one case with one seed."""

    arm: Arm
    case: Case
    block_seed: int  # before the arm's offset

    @property
    def seed(self) -> int:
        return (self.block_seed + self.arm.seed_offset) % SEED_COUNT

    @cached_property
    def key(self) -> str:
        """A digest of everything that decides the clip. Stored studies depend on its exact form."""
        graph = self._with_inputs(self.case.digest or None)
        nodes = {key: [node["class_type"], node["inputs"]] for key, node in graph.items()}
        return digest([nodes, self.arm.changed_adapters] if self.arm.changed_adapters else nodes)

    def graph(self, uploaded_image: str | None) -> Graph:
        """The workflow to queue, marked so that ComfyUI's cache serves only the model loaders.

        Otherwise a block's first arm would pay for encoding the image and prompt, and a repeated
        job would take no time. An unknown input is part of a node's cache key but never reaches it.
        """
        graph = self._with_inputs(uploaded_image)
        for key, node in graph.items():
            if node != self.arm.graph.get(key) or node["inputs"].keys() & SEED_INPUTS:
                node["inputs"]["unfreeze_run"] = uuid.uuid4().hex
        return graph

    def _with_inputs(self, image: str | None) -> Graph:
        try:
            prompt = fill_prompt(self.arm.prompt, self.case.prompt)
            return with_inputs(self.arm.graph, image=image, prompt=prompt, seed=self.seed)
        except WorkflowError as error:
            raise WorkflowError(f"Arm {self.arm.name}: {error}") from error


Block = list[Job]  # one case and seed, in each arm


def fill_prompt(arm_prompt: str, case_prompt: str | None) -> str | None:
    """The prompt that a job is sent with. None is the workflow's own."""
    if arm_prompt == "{prompt}":
        return case_prompt
    if case_prompt is None and "{prompt}" in arm_prompt:
        raise WorkflowError("{prompt} stands for a case's own, and there is none. Give --prompt.")
    return arm_prompt.replace("{prompt}", case_prompt or "")


def plan(cases: Sequence[Case], arms: Sequence[Arm], seeds: int, study_seed: int) -> list[Block]:
    """The blocks, ordered by seed and then by case, so that a partial study covers every case."""
    if len(arms) < 2:
        raise ValueError("A study compares arms with a baseline. Add a different one with --arm.")
    if not 0 < len(cases) * len(arms) * seeds <= MAX_JOBS:
        raise ValueError(
            f"{len(cases)} cases, {len(arms)} arms and {seeds} seeds must make 1 to "
            f"{MAX_JOBS:,} jobs. Change --seeds, or split the study."
        )
    blocks: dict[tuple[str, str | None, int], Block] = {}
    for repeat in range(seeds):
        for case in cases:
            # The seed largely decides the motion, so cases that shared one would be correlated.
            derived = int(digest([study_seed, repeat, case.digest, case.prompt])[:8], 16)
            seed = derived if case.seed is None else (case.seed + repeat) % SEED_COUNT
            block = [Job(arm, case, seed) for arm in arms]
            _refuse_identical_arms(block)
            blocks.setdefault((case.digest, case.prompt, seed), block)
    return list(blocks.values())


def _refuse_identical_arms(block: Block) -> None:
    seen: dict[str, Job] = {}
    for job in block:
        if (first := seen.setdefault(job.key, job)) is not job:
            raise ValueError(
                f"The arms {first.arm.name} and {job.arm.name} are the same workflow. Drop one, or "
                "to see what chance alone does, add ,seed_offset=1000 to the second."
            )
