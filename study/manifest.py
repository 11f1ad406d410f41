"""A study's study.json, which lists every command, arm and block that it has been given."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from html import unescape
from pathlib import Path
from typing import Any

from ..client.errors import WorkflowError
from ..client.graph import SEED_INPUTS, Graph, image_nodes, is_link, prompt_nodes
from ..media.files import write_json
from .arms import PROMPT_INPUT, Arm
from .asks import Ask, find_ask
from .cases import Case
from .plan import Block, Job

FORMAT = "unfreeze study"
FORMAT_VERSION = 2
_IGNORED_INPUTS = (*SEED_INPUTS, "filename_prefix")  # arms are not compared on these

# Format version 1 lists its blocks and arms only in report.html.
_V1_BLOCK = re.compile(
    r'<h3>Block \d+, seed (\d+)</h3><p class="prompt" dir="auto">(.*?)</p>(.*?)</section>', re.S
)
_V1_IMAGE = re.compile(r'src="images/(\w+)\.jpg"><figcaption><b>Start image</b>(.*?)</fig', re.S)
_V1_TAKE = re.compile(
    r'<figure><(?:video data-clip="clips/(\w+)|div).*?<figcaption><b>(.*?)</b>', re.S
)


@dataclass
class StoredArm:
    """What the report needs to know of an arm, also once its workflow file is gone."""

    name: str
    command: int = 0  # the number of the last command that ran it, from 1
    seed_offset: int = 0
    ask: Ask = field(default_factory=dict)
    # Both by CLASS#ID: each node's literal inputs, and those that the arm's name sets.
    values: dict[str, dict[str, Any]] = field(default_factory=dict)
    named: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def from_arm(cls, arm: Arm, command: int = 0) -> "StoredArm":
        stored = cls(arm.name, command, arm.seed_offset, find_ask(arm.graph))
        set_by_case = {*image_nodes(arm.graph), *prompt_nodes(arm.graph)}
        for key, node in arm.graph.items():
            label = f"{node['class_type']}#{key}"
            stored.values[label] = {
                name: value
                for name, value in node["inputs"].items()
                if not (is_link(value) or name in _IGNORED_INPUTS)
                if not (key in set_by_case and isinstance(value, str))
            }
            if names := [name for name in node["inputs"] if (key, name) in arm.named_inputs]:
                stored.named[label] = names
        stored.values["Prompt"] = {"text": arm.prompt}
        stored.named["Prompt"] = ["text"] if PROMPT_INPUT in arm.named_inputs else []
        return stored

    @property
    def prompt(self) -> str:
        return str(self.values.get("Prompt", {}).get("text", "{prompt}"))


@dataclass
class StoredBlock:
    image: str  # the start image's path when it was last given
    digest: str  # of the start image
    prompt: str | None
    seed: int
    jobs: dict[str, str] = field(default_factory=dict)  # job keys, by index in `Manifest.arms`


@dataclass
class Manifest:
    commands: list[dict[str, str]] = field(default_factory=list)  # text, date and version
    arms: list[StoredArm] = field(default_factory=list)
    blocks: list[StoredBlock] = field(default_factory=list)
    # Shipped workflows as first used, so that updating the pack changes no job's key.
    workflows: dict[str, Graph] = field(default_factory=dict)
    adapters: dict[str, str] = field(default_factory=dict)  # the first checksum of each file name
    machines: list[str] = field(default_factory=list)  # the servers' versions and hardware
    began_in_version: int | None = None  # the format that it was migrated from, if any

    @property
    def versions(self) -> list[str]:
        """Those of the pack that have run a command here, and so may have made a take."""
        return list(dict.fromkeys(command["version"] for command in self.commands))

    def add(self, command: dict[str, str], blocks: Sequence[Block]) -> list[int]:
        """Add a command's jobs to those of earlier commands. Returns the indices of its arms."""
        if not self.commands or self.commands[-1] | {"date": command["date"]} != command:
            self.commands.append(command)
        known = {(block.digest, block.prompt, block.seed): block for block in self.blocks}
        stored_blocks = []
        for block in blocks:
            case, seed = block[0].case, block[0].block_seed
            if not (stored := known.get((case.digest, case.prompt, seed))):
                stored = StoredBlock("", case.digest, case.prompt, seed)
                self.blocks.append(stored)
            stored.image = case.image.as_posix() if case.image else ""
            stored_blocks.append(stored)

        indices: list[int] = []
        for jobs in zip(*blocks, strict=True):
            arm, pairs = jobs[0].arm, list(zip(stored_blocks, jobs, strict=True))
            same = (
                index
                for index in range(len(self.arms))
                if index not in indices and self.is_arm(index, arm)
                if all(stored.jobs.get(str(index), job.key) == job.key for stored, job in pairs)
            )
            index = next(same, len(self.arms))
            self.arms[index : index + 1] = [StoredArm.from_arm(arm, len(self.commands))]
            for stored, job in pairs:
                stored.jobs[str(index)] = job.key
            indices.append(index)
        return indices

    def is_arm(self, index: int, arm: Arm) -> bool:
        """Whether `arm` gives a stored arm's first job. Names can't tell: any may be `stock`."""
        for block in self.blocks:
            if key := block.jobs.get(str(index)):
                case = Case(digest=block.digest, prompt=block.prompt)
                with suppress(WorkflowError):
                    return Job(arm, case, block.seed).key == key
        return False


def read_manifest(root: Path) -> Manifest:
    """The manifest of the study in `root`, or an empty one for a new or empty folder."""
    file, remedy = root / "study.json", "Choose another --output."
    if not file.exists():
        if root.is_file() or any(root.glob("[!.]*")):
            raise FileExistsError(f"The folder {root} has files that are not a study's. {remedy}")
        return Manifest()
    try:
        stored = json.loads(file.read_bytes())
        if stored.pop("format") != FORMAT:
            raise ValueError
        version = stored.pop("version")
        if version == 1:
            return _migrate_version1(root)
        if version <= FORMAT_VERSION:
            arms = [StoredArm(**arm) for arm in stored.pop("arms")]
            blocks = [StoredBlock(**block) for block in stored.pop("blocks")]
            return Manifest(arms=arms, blocks=blocks, **stored)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ValueError(f"{file} is damaged or is not Unfreeze's. {remedy}") from None
    raise ValueError(f"{root} is from a newer Unfreeze. Update Unfreeze to resume it.")


def write_manifest(root: Path, manifest: Manifest) -> None:
    header = {"format": FORMAT, "version": FORMAT_VERSION}
    write_json(root / "study.json", header | asdict(manifest))


def version1_workflows() -> dict[str, Graph]:
    """The shipped workflows of 0.1.0, from which a version 1 study's job keys were computed."""
    return dict(json.loads(Path(__file__).with_name("version1_workflows.json").read_bytes()))


def _migrate_version1(root: Path) -> Manifest:
    manifest = Manifest([{"text": "", "date": "", "version": "0.1.0"}], began_in_version=1)
    report = root / "report.html"
    page = report.read_text(encoding="utf-8", errors="replace") if report.is_file() else ""
    for seed, prompt, figures in _V1_BLOCK.findall(page):
        takes = _V1_TAKE.findall(figures)
        manifest.arms = [_version1_arm(unescape(name.replace("<wbr>", ""))) for _, name in takes]
        digest, image = next(iter(_V1_IMAGE.findall(figures)), ("", ""))
        if jobs := {str(index): key for index, (key, _) in enumerate(takes) if key}:
            block_seed = int(seed) - manifest.arms[0].seed_offset
            block = StoredBlock(unescape(image), digest, unescape(prompt) or None, block_seed, jobs)
            manifest.blocks.append(block)
    return manifest


def _version1_arm(name: str) -> StoredArm:
    offsets = re.findall(r",seed_offset\s*=\s*(\d+)", name, re.I)
    return StoredArm(name, command=1, seed_offset=int(offsets[-1]) if offsets else 0)
