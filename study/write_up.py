"""Writing a study's report and exports, and the text that the command ends with."""

import re
from pathlib import Path

from ..client.workflow import shipped_name, shipped_workflows
from ..motion.dino import SMALL_DINO
from ..motion.meter import VERSION
from ..motion.target import RULES
from ..sampler.alg.settings import MODES
from .advice import advise
from .analysis import Analysis, analyse
from .arms import BASES, split_arm, split_base
from .export import write_csv, write_summary, write_vbench
from .folder import StudyFolder
from .manifest import Manifest
from .report import write_report
from .request import GOALS, Request
from .results import ResultTable
from .settings import input_name

# Values that cannot hold anything private.
_PUBLIC_VALUE = re.compile("|".join([r"-?[\d.]{1,20}", "true", "false", *MODES, *RULES]), re.I)
_BUG_REPORT_METRICS = ("object_motion", "camera_motion", "identity_drift", "seconds")


def write_up(
    request: Request, folder: StudyFolder, manifest: Manifest, table: ResultTable
) -> str | None:
    """Returns the text to print. If no job is done, it writes nothing and returns None."""
    if not any(take and take.record.scores for row in table.rows for take in row.takes):
        return None
    analysis = analyse(table, GOALS[request.goal])
    advice = advise(analysis, analysis.names, request.harm_limits)
    bug_report = _bug_report(request, manifest, analysis)
    write_csv(folder, table)
    write_summary(folder, manifest, analysis, advice)
    write_report(folder, Path(request.workflow).stem, manifest, analysis, advice, bug_report)
    write_vbench(folder, table)

    arms = [f"  {name}: {analysis.describe_arm(arm)}" for arm, name in enumerate(analysis.names)]
    paragraphs = [
        "\n".join([advice.headline, *arms, *advice.reasons]),
        f"Report: {folder.root / 'report.html'}",
        "For a bug report, with no paths or prompts:",
        bug_report,
    ]
    return "\n" + "\n\n".join(paragraphs)


def _bug_report(request: Request, manifest: Manifest, analysis: Analysis) -> str:
    """Figures, versions and hardware, with every path, title and prompt redacted."""
    name = shipped_name(request.workflow)
    workflow = name if name and name in shipped_workflows() else "own workflow"
    encoder = request.encoder if request.encoder in (SMALL_DINO, "none") else "another"
    versions = " and ".join(manifest.versions)
    lines = [f"Unfreeze {versions}, meter {VERSION}, encoder {encoder}", *manifest.machines]
    lines.append(f"Workflow: {', '.join([workflow, *map(_redact_setting, request.set)])}")
    names = [f"Arm {arm + 1}" for arm in range(len(analysis.names))]
    for arm, index in enumerate(analysis.table.arm_indices):
        stored_name = manifest.arms[index].name
        command_mark = analysis.names[arm].removeprefix(stored_name)
        lines.append(f"{names[arm]}: {_redact_arm(stored_name)}{command_mark}")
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
