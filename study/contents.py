"""What a study's folder holds: every command, arm and block that it has ever been given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..client.errors import WorkflowError
from ..client.graph import Graph, is_link
from ..client.inputs import SEED_INPUTS, image_nodes, prompt_nodes
from .arms import Arm
from .asks import Ask
from .cases import Case
from .plan import Block, job_for
from .settings import PROMPT

_NO_SETTING = (*SEED_INPUTS, "filename_prefix")


@dataclass
class ArmEntry:
    name: str
    command: int = 0  # the last that ran it, from 1
    seed_offset: int = 0
    ask: Ask = field(default_factory=dict)
    # Both by CLASS#ID: the inputs that are no wires, and those of them that its name sets.
    values: dict[str, dict[str, Any]] = field(default_factory=dict)
    named: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, arm: Arm, command: int = 0) -> "ArmEntry":
        entry = cls(arm.name, command, arm.seed_offset, arm.ask)
        filled = {*image_nodes(arm.graph), *prompt_nodes(arm.graph)}  # by each case
        for key, node in arm.graph.items():
            label = f"{node['class_type']}#{key}"
            entry.values[label] = {
                name: value
                for name, value in node["inputs"].items()
                if not (is_link(value) or name in _NO_SETTING)
                if not (key in filled and isinstance(value, str))
            }
            if names := [name for name in node["inputs"] if (key, name) in arm.named]:
                entry.named[label] = names
        entry.values["Prompt"] = {"text": arm.prompt or "{prompt}"}
        entry.named["Prompt"] = ["text"] if PROMPT in arm.named else []
        return entry


@dataclass
class BlockEntry:
    image: str  # its path when it was last given
    digest: str
    prompt: str | None
    seed: int
    jobs: dict[str, str] = field(default_factory=dict)  # keys, by the arm's place in the contents


@dataclass
class Contents:
    commands: list[dict[str, str]] = field(default_factory=list)  # text, date and version
    arms: list[ArmEntry] = field(default_factory=list)
    blocks: list[BlockEntry] = field(default_factory=list)
    # As they were when first used, so that an update of the pack runs nothing again.
    workflows: dict[str, Graph] = field(default_factory=dict)
    adapters: dict[str, str] = field(default_factory=dict)  # the first file seen under each name
    machines: list[str] = field(default_factory=list)
    began_in_version: int | None = None  # of the folder's format, if it has been migrated

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Contents":
        arms = [ArmEntry(**arm) for arm in stored.pop("arms")]
        blocks = [BlockEntry(**block) for block in stored.pop("blocks")]
        return cls(arms=arms, blocks=blocks, **stored)

    def add(self, command: dict[str, str], blocks: Sequence[Block]) -> list[int]:
        """Take in a command's jobs, and drop none of another's. Returns its arms' places."""
        if not self.commands or self.commands[-1] | {"date": command["date"]} != command:
            self.commands.append(command)
        known = {(entry.digest, entry.prompt, entry.seed): entry for entry in self.blocks}
        entries = []
        for block in blocks:
            case, seed = block[0].case, block[0].block_seed
            if not (entry := known.get((case.digest, case.prompt, seed))):
                self.blocks.append(entry := BlockEntry("", case.digest, case.prompt, seed))
            entry.image = case.image.as_posix() if case.image else ""
            entries.append(entry)

        places: list[int] = []
        for jobs in zip(*blocks, strict=True):
            arm, keys = jobs[0].arm, list(zip(entries, (job.key for job in jobs), strict=True))
            free = (place for place in range(len(self.arms)) if place not in places)
            place = next((p for p in free if self._is_same(str(p), arm, keys)), len(self.arms))
            latest = ArmEntry.of(arm, len(self.commands))
            self.arms[place : place + 1] = [latest]
            for entry, key in keys:
                entry.jobs[str(place)] = key
            places.append(place)
        return places

    def _is_same(self, place: str, arm: Arm, keys: Sequence[tuple[BlockEntry, str]]) -> bool:
        """Names don't tell, since `stock` of another workflow is another arm. Its jobs do."""
        if any(entry.jobs.get(place, key) != key for entry, key in keys):
            return False
        for entry in self.blocks:
            if place in entry.jobs:
                try:
                    job = job_for(arm, Case(None, entry.digest, entry.prompt), entry.seed)
                except WorkflowError:
                    return False
                return job.key == entry.jobs[place]
        return False
