"""The results as files for other programs: a CSV of jobs, a JSON summary, and VBench's input."""

import re
import shutil
from dataclasses import asdict
from pathlib import Path

from ..media.files import atomic_write, write_json
from ..media.tables import write_table
from .advice import Advice
from .analysis import Analysis, take_metrics
from .folder import StudyFolder
from .manifest import FORMAT_VERSION, Manifest, StoredArm
from .results import BlockRow, ResultTable, Take

_MAX_FOLDER_NAME_CHARACTERS = 60


def write_csv(folder: StudyFolder, table: ResultTable) -> None:
    """results.csv, with a row for each job, done or not."""
    rows = [
        _csv_row(row, arm, take)
        for row in table.rows
        for arm, take in zip(table.arms, row.takes, strict=True)
        if take
    ]
    fullest = max(rows, key=len)  # only a scored job has every column
    write_table(folder.root / "results.csv", list(fullest), rows)


def _csv_row(row: BlockRow, arm: StoredArm, take: Take) -> dict[str, object]:
    record, metrics = take.record, take_metrics(take, arm.ask)
    scores = {k: v for k, v in record.scores.items() if not isinstance(v, list | dict)}
    return {
        "block": row.number,
        "arm": arm.name,
        "image": row.image,
        "prompt": take.prompt,
        "seed": take.seed,
        "status": record.status,
        **scores,
        "hit": metrics.get("hits"),
        "filtered_steps": _steps_cell(record.steps("alg")),
        "biased_steps": _steps_cell(record.steps("dymos")),
        "seconds": metrics.get("seconds"),
        "server": record.server,
        "clip": record.clip and f"clips/{record.clip}",
        "error": record.error,
    }


def _steps_cell(steps: list[int] | None) -> str | None:
    return None if steps is None else " ".join(map(str, steps)) or "none"


def write_summary(
    folder: StudyFolder, manifest: Manifest, analysis: Analysis, advice: Advice
) -> None:
    arms = {
        name: {
            metric: estimate.value._asdict()
            | {"difference": estimate.difference and estimate.difference._asdict(), "p": estimate.p}
            for metric, estimates in analysis.estimates.items()
            if (estimate := estimates[arm]).value
        }
        for arm, name in enumerate(analysis.names)
    }
    rows = analysis.table.rows
    summary = {
        "version": FORMAT_VERSION,
        "goal": analysis.goal,
        "blocks": sum(all(take and take.record.scores for take in row.takes) for row in rows),
        **asdict(advice),
        "arms": arms,
        "takes": {name: analysis.tally(arm) for arm, name in enumerate(analysis.names)},
        "commands": manifest.commands,
    }
    write_json(folder.root / "summary.json", summary)


def write_vbench(folder: StudyFolder, table: ResultTable) -> None:
    """vbench/: each arm's MP4s and prompts, and start images of the same names."""
    root = folder.root / "vbench"
    for column, (index, arm) in enumerate(zip(table.arm_indices, table.arms, strict=True)):
        slug = re.sub(r"[^A-Za-z0-9.]+", "_", arm.name)[:_MAX_FOLDER_NAME_CHARACTERS].strip("._")
        # An arm keeps its folder, even if a later command renames the arm.
        arm_folder, prompts = next(root.glob(f"{index + 1}_*"), root / f"{index + 1}_{slug}"), {}
        for row in table.rows:
            take, clip = row.takes[column], arm_folder / f"{row.number:05}.mp4"
            if take and take.record.scores:
                prompts[clip.name] = take.prompt or ""
                _copy_if_changed(folder.mp4(take.key), clip)
                _copy_if_changed(folder.start_image(row.digest), root / f"images/{clip.stem}.jpg")
            elif take and take.record.error:  # VBench would score a stale file
                clip.unlink(missing_ok=True)
        write_json(root / f"prompts/{arm_folder.name}.json", prompts)
    write_json(root / "prompts.json", {f"{r.number:05}.mp4": r.prompt or "" for r in table.rows})


def _copy_if_changed(source: Path, target: Path) -> None:
    if source.exists() and not (target.exists() and target.stat().st_size == source.stat().st_size):
        with atomic_write(target) as partial:
            shutil.copyfile(source, partial)
