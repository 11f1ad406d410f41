"""Writing a study's results: the page, a CSV, a JSON summary, VBench's input and a text."""

import re
import shutil
from dataclasses import asdict
from pathlib import Path

from ..client.workflow import shipped_name, shipped_workflows
from ..media.files import atomic_write, write_json
from ..media.tables import write_table
from ..motion.dino import SMALL_DINO
from ..motion.meter import VERSION
from ..motion.target import RULES
from ..sampler.alg.settings import MODES
from .advice import Advice, advise
from .analysis import Analysis, analyse
from .arms import BASES, input_name, split_arm, split_base
from .folder import StudyFolder
from .manifest import FORMAT_VERSION, Manifest
from .report import write_report
from .request import GOALS, Request
from .results import ResultTable

# Values that cannot hold anything private.
_PUBLIC_VALUE = re.compile("|".join([r"-?[\d.]{1,20}", "true", "false", *MODES, *RULES]), re.I)
_BUG_REPORT_METRICS = ("object_motion", "camera_motion", "identity_drift", "seconds")
_MAX_FOLDER_NAME_CHARACTERS = 60


def write_up(request: Request, folder: StudyFolder, manifest: Manifest, table: ResultTable) -> str:
    """Returns the text to print. If no job is done, it writes nothing and the text is empty."""
    if not any(take.scores for row in table.rows for take in row.takes):
        return ""
    analysis = analyse(table, GOALS[request.goal])
    advice = advise(analysis, table.names, request.harm_limits)
    bug_report = _bug_report(request, manifest, analysis)
    rows = _csv_rows(table)
    fullest = max(rows, key=len)  # only a scored job has every column
    write_table(folder.root / "results.csv", list(fullest), rows)
    write_json(folder.root / "summary.json", _summary(analysis, advice, manifest))
    write_report(folder, Path(request.workflow).stem, manifest, analysis, advice, bug_report)
    _write_vbench(folder, table)

    arms = [f"  {name}: {analysis.describe_arm(arm)}" for arm, name in enumerate(table.names)]
    paragraphs = [
        "\n".join([advice.headline, *arms, *advice.reasons]),
        f"Report: {folder.root / 'report.html'}",
        "For a bug report, with no paths or prompts:",
        bug_report,
    ]
    return "\n" + "\n\n".join(paragraphs)


def _csv_rows(table: ResultTable) -> list[dict[str, object]]:
    """One for each job, done or not."""
    return [
        {
            "block": row.number,
            "arm": name,
            "image": row.image,
            "prompt": take.prompt,
            "seed": take.seed,
            "status": take.status,
            **{k: v for k, v in take.scores.items() if not isinstance(v, list | dict)},
            "hit": take.hits(arm.ask),
            "filtered_steps": _steps_cell(take.steps("alg")),
            "biased_steps": _steps_cell(take.steps("dymos")),
            "seconds": take.seconds if take.scores else None,
            "server": take.server,
            "clip": take.clip and f"clips/{take.clip}",
            "error": take.error,
        }
        for row in table.rows
        for name, arm, take in zip(table.names, table.arms, row.takes, strict=True)
        if take.key
    ]


def _steps_cell(steps: list[int] | None) -> str | None:
    return None if steps is None else " ".join(map(str, steps)) or "none"


def _summary(analysis: Analysis, advice: Advice, manifest: Manifest) -> dict[str, object]:
    table = analysis.table
    arms = {
        name: {
            metric: estimate.value._asdict()
            | {"difference": estimate.difference and estimate.difference._asdict(), "p": estimate.p}
            for metric, estimates in analysis.estimates.items()
            if (estimate := estimates[arm]).value
        }
        for arm, name in enumerate(table.names)
    }
    return {
        "version": FORMAT_VERSION,
        "goal": analysis.goal,
        "blocks": sum(all(take.scores for take in row.takes) for row in table.rows),
        **asdict(advice),
        "arms": arms,
        "takes": {name: analysis.tally(arm) for arm, name in enumerate(table.names)},
        "commands": manifest.commands,
    }


def _write_vbench(folder: StudyFolder, table: ResultTable) -> None:
    """vbench/: each arm's MP4s and prompts, and start images of the same names."""
    root = folder.root / "vbench"
    for column, (index, name) in enumerate(zip(table.arm_indices, table.names, strict=True)):
        slug = re.sub(r"[^A-Za-z0-9.]+", "_", name)[:_MAX_FOLDER_NAME_CHARACTERS].strip("._")
        # An arm keeps its folder, even if a later command renames the arm.
        arm_folder, prompts = next(root.glob(f"{index + 1}_*"), root / f"{index + 1}_{slug}"), {}
        for row in table.rows:
            take, clip = row.takes[column], arm_folder / f"{row.number:05}.mp4"
            if take.scores:
                prompts[clip.name] = take.prompt or ""
                _copy_if_changed(folder.mp4(take.key), clip)
                _copy_if_changed(folder.start_image(row.digest), root / f"images/{clip.stem}.jpg")
            elif take.error:  # VBench would score a stale file
                clip.unlink(missing_ok=True)
        write_json(root / f"prompts/{arm_folder.name}.json", prompts)
    write_json(root / "prompts.json", {f"{r.number:05}.mp4": r.prompt or "" for r in table.rows})


def _copy_if_changed(source: Path, target: Path) -> None:
    if source.exists() and not (target.exists() and target.stat().st_size == source.stat().st_size):
        with atomic_write(target) as partial:
            shutil.copyfile(source, partial)


def _bug_report(request: Request, manifest: Manifest, analysis: Analysis) -> str:
    """Figures, versions and hardware, with every path, title and prompt redacted."""
    name = shipped_name(request.workflow)
    workflow = name if name and name in shipped_workflows() else "own workflow"
    encoder = request.encoder if request.encoder in (SMALL_DINO, "none") else "another"
    versions = " and ".join(manifest.versions)
    lines = [f"Unfreeze {versions}, meter {VERSION}, encoder {encoder}", *manifest.machines]
    lines.append(f"Workflow: {', '.join([workflow, *map(_redact_setting, request.set)])}")
    table = analysis.table
    names = [f"Arm {arm + 1}" for arm in range(len(table.arms))]
    for arm, stored in enumerate(table.arms):
        command_mark = table.names[arm].removeprefix(stored.name)
        lines.append(f"{names[arm]}: {_redact_arm(stored.name)}{command_mark}")
        lines.append(f"  {analysis.describe_arm(arm, _BUG_REPORT_METRICS)}")
    advice = advise(analysis, names, request.harm_limits)
    return "\n".join([*lines, advice.headline, *advice.reasons])


def _redact_arm(name: str) -> str:
    first, *settings = split_arm(name)
    base, extras = split_base(first)
    base = base if base.casefold() in BASES or base in shipped_workflows() else "own"
    return ",".join(["+".join([base, *reversed(extras)]), *map(_redact_setting, settings)])


def _redact_setting(setting: str) -> str:
    value = setting.partition("=")[2].strip()
    return f"{input_name(setting)}={value if _PUBLIC_VALUE.fullmatch(value) else '...'}"
