"""The results as files for other programs: a CSV of jobs, a JSON summary, and VBench's input."""

import re
import shutil
from dataclasses import asdict
from pathlib import Path

from ..media.files import replacing, write_json
from ..media.tables import write_table
from .advice import Advice
from .analysis import METRICS, Analysis, Interval
from .contents import ArmEntry, Contents
from .folder import FORMAT_VERSION, Folder
from .results import Results, Row, Take
from .tally import tally


def write_results(folder: Folder, results: Results) -> None:
    """One row a job, done or not."""
    rows = [
        _row(row, arm, take)
        for row in results.rows
        for arm, take in zip(results.arms, row.takes, strict=True)
        if take
    ]
    fullest = max(rows, key=len)
    write_table(folder.root / "results.csv", list(fullest), rows)


def _row(row: Row, arm: ArmEntry, take: Take) -> dict[str, object]:
    record = take.record
    scores = {k: v for k, v in record.scores.items() if not isinstance(v, list | dict)}
    steps = record.filtered_steps
    return {
        "block": row.number,
        "arm": arm.name,
        "image": row.image,
        "prompt": row.prompt,
        "seed": take.seed,
        "status": record.status,
        **scores,
        "hit": METRICS["hits"].read(record, arm.ask),
        "filtered_steps": None if steps is None else " ".join(map(str, steps)) or "none",
        "seconds": METRICS["seconds"].read(record, arm.ask),
        "server": record.server,
        "clip": record.clip and f"clips/{record.clip}",
        "error": record.error,
    }


def write_summary(folder: Folder, contents: Contents, analysis: Analysis, advice: Advice) -> None:
    def plain(interval: Interval | None) -> dict[str, object] | None:
        return interval._asdict() if interval else None

    arms = {
        name: {
            metric: estimate.value._asdict()
            | {"difference": plain(estimate.difference), "p": estimate.p}
            for metric, estimates in analysis.estimates.items()
            if (estimate := estimates[arm]).value
        }
        for arm, name in enumerate(analysis.names)
    }
    rows = analysis.results.rows
    summary = {
        "version": FORMAT_VERSION,
        "goal": analysis.goal,
        "blocks": sum(all(take and take.record.scores for take in row.takes) for row in rows),
        **asdict(advice),
        "arms": arms,
        "takes": {name: asdict(tally(analysis, arm)) for arm, name in enumerate(analysis.names)},
        "commands": contents.commands,
    }
    write_json(folder.root / "summary.json", summary)


def write_vbench(folder: Folder, results: Results) -> None:
    """A folder of MP4s an arm, start images of the same names, and the prompts by file name."""
    root, prompts = folder.root / "vbench", {}
    homes = []
    for place, arm in zip(results.places, results.arms, strict=True):
        slug = re.sub(r"[^A-Za-z0-9.]+", "_", arm.name)[:60].strip("._")
        # An arm keeps its folder, whatever a later command calls it.
        homes.append(next(root.glob(f"{place + 1}_*"), root / f"{place + 1}_{slug}"))
    for row in results.rows:
        name = f"{row.number:05}"
        for home, take in zip(homes, row.takes, strict=True):
            if take and take.record.scores:
                prompts[f"{name}.mp4"] = row.prompt or ""
                _copy(folder.playable(take.key), home / f"{name}.mp4")
                _copy(folder.start_image(row.digest), root / "images" / f"{name}.jpg")
            elif take and take.record.error:  # VBench scores all that is in a folder
                (home / f"{name}.mp4").unlink(missing_ok=True)
    write_json(root / "prompts.json", prompts)


def _copy(source: Path, target: Path) -> None:
    if source.exists() and not (target.exists() and target.stat().st_size == source.stat().st_size):
        with replacing(target) as partial:
            shutil.copyfile(source, partial)
