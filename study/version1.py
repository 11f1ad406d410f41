"""Opening a folder of format version 1, whose records don't say which jobs they are.

Only its report does. Its jobs' keys are digests of the shipped workflows of that time.
"""

import json
import re
from html import unescape
from pathlib import Path

from ..client.graph import Graph
from .contents import ArmEntry, BlockEntry, Contents

_BLOCK = re.compile(
    r'<h3>Block \d+, seed (\d+)</h3><p class="prompt" dir="auto">(.*?)</p>(.*?)</section>', re.S
)
_IMAGE = re.compile(r'src="images/(\w+)\.jpg"><figcaption><b>Start image</b>(.*?)</fig', re.S)
_TAKE = re.compile(
    r'<figure><(?:video data-clip="clips/(\w+)|div).*?<figcaption><b>(.*?)</b>', re.S
)


def migrate(root: Path) -> Contents:
    contents = Contents(began_in_version=1)
    contents.commands.append({"text": "", "date": "", "version": "0.1.0"})
    report = root / "report.html"
    page = report.read_text(encoding="utf-8", errors="replace") if report.is_file() else ""
    for seed, prompt, figures in _BLOCK.findall(page):
        takes = _TAKE.findall(figures)
        contents.arms = [_arm(unescape(name.replace("<wbr>", ""))) for _, name in takes]
        digest, image = next(iter(_IMAGE.findall(figures)), ("", ""))
        if jobs := {str(place): key for place, (key, _) in enumerate(takes) if key}:
            own_seed = int(seed) - contents.arms[0].seed_offset
            entry = BlockEntry(unescape(image), digest, unescape(prompt) or None, own_seed, jobs)
            contents.blocks.append(entry)
    return contents


def _arm(name: str) -> ArmEntry:
    offsets = re.findall(r",seed_offset\s*=\s*(\d+)", name, re.I)
    return ArmEntry(name, 1, int(offsets[-1]) if offsets else 0)


def workflows() -> dict[str, Graph]:
    return dict(json.loads(Path(__file__).with_name("version1_workflows.json").read_bytes()))
