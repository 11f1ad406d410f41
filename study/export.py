"""The results as files for other programs: a CSV of jobs, a JSON summary, and VBench's input."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from ..media.tables import write_table
from .advice import Advice
from .analysis import Analysis
from .folder import FORMAT_VERSION, Folder, Record, write_json
from .plan import Block, Job


def write_results(folder: Folder, blocks: Sequence[Block], records: Mapping[str, Record]) -> None:
    """One row a job, done or not."""
    rows = [
        {"block": number} | _row(job, records[job.key])
        for number, block in enumerate(blocks, 1)
        for job in block
    ]
    fullest = max(rows, key=len)
    write_table(folder.root / "results.csv", list(fullest), rows)


def _row(job: Job, record: Record) -> dict[str, object]:
    scores = {name: value for name, value in record.scores.items() if name != "cuts"}
    return {
        "arm": job.arm.name,
        "image": job.case.image.name if job.case.image else None,
        "prompt": job.case.prompt,
        "seed": job.seed,
        "status": "done" if record.scores else "failed" if record.error else "to do",
        **scores,
        "seconds": record.seconds,
        "server": record.server,
        "clip": record.clip and f"clips/{record.clip}",
        "error": record.error,
    }


def write_summary(folder: Folder, analysis: Analysis, advice: Advice) -> None:
    arms = {
        name: {
            metric: estimates[arm].value._asdict()
            | {"difference": estimates[arm].difference._asdict(), "p": estimates[arm].p}
            for metric, estimates in analysis.estimates.items()
        }
        for arm, name in enumerate(analysis.arms)
    }
    about = {"version": FORMAT_VERSION, "goal": analysis.goal, "blocks": analysis.blocks}
    write_json(folder.root / "summary.json", about | asdict(advice) | {"arms": arms})


def write_vbench(folder: Folder, blocks: Sequence[Block], records: Mapping[str, Record]) -> None:
    """A folder of MP4s an arm, start images of the same names, and the prompts by file name."""
    root = folder.root / "vbench"
    wanted: dict[Path, Path] = {}
    prompts = {}
    for number, block in enumerate(blocks, 1):
        if not all(records[job.key].scores for job in block):
            continue
        name = f"{number:05}"
        prompts[f"{name}.mp4"] = block[0].case.prompt or ""
        if folder.start_image(block[0]).exists():
            wanted[root / "images" / f"{name}.jpg"] = folder.start_image(block[0])
        for arm, job in enumerate(block, 1):
            slug = re.sub(r"[^A-Za-z0-9.]+", "_", job.arm.name)[:60].strip("._")
            wanted[root / f"{arm}_{slug}" / f"{name}.mp4"] = folder.playable(job)

    # VBench scores all that is in a folder, so an earlier export must not linger.
    for old in root.glob("*/*"):
        if re.fullmatch(r"\d{5,}\.(mp4|jpg)", old.name):
            old.unlink()
            if not any(old.parent.iterdir()):
                old.parent.rmdir()
    for target, source in wanted.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    write_json(root / "prompts.json", prompts)
