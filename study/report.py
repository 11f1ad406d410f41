"""The report: one HTML page that needs only the clips and images beside it."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..media.files import write_text
from .advice import Advice
from .analysis import FAULTS, FEWEST_IMAGES, FIDELITY, MOTION, Analysis
from .contents import Contents
from .folder import Folder
from .plot import plot
from .results import Take
from .tally import outcome, tally


class _Measure(NamedTuple):
    """What cases can be sorted by."""

    label: str
    digits: int = 0  # a smaller change is neither help nor harm; 0 for a yes or no
    sign: int = 1  # of a change that helps


_MEASURES = {
    "object_motion": _Measure("more object motion", 1),
    "usable": _Measure("a usable take"),
    "hits": _Measure("a hit"),
    "camera_motion": _Measure("more camera motion", 1),
    "dynamic": _Measure("a dynamic take"),
    "motion_smoothness": _Measure("smoother motion", 3),
    "identity_drift": _Measure("less identity drift", 2, -1),
    "colour_drift": _Measure("less colour drift", 1, -1),
}


def write_report(
    folder: Folder, title: str, contents: Contents, analysis: Analysis, advice: Advice, brief: str
) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = _figure
    motion, faults, fidelity = (
        {name: metric for name, metric in group.items() if name in analysis.estimates}
        for group in (MOTION, FAULTS, FIDELITY)
    )
    page = environment.get_template("report.html").render(
        title=title,
        contents=contents,
        analysis=analysis,
        advice=advice,
        brief=brief,
        tallies=[tally(analysis, arm) for arm in range(len(analysis.names))],
        outcome=outcome,
        notes=_notes(folder, contents, analysis),
        motion=motion,
        faults=faults,
        fidelity=fidelity,
        plot=plot(analysis),
        data=_cases(folder, analysis, advice),
    )
    write_text(folder.root / "report.html", page)


def _figure(value: float, spec: str) -> str:
    """With no minus sign on what rounds to zero."""
    return re.sub(r"^-(?=[0.%]+$)", "+", format(value, spec))


def _notes(folder: Folder, contents: Contents, analysis: Analysis) -> list[str]:
    records, notes = [take.record for take in analysis.results.takes], []
    if left := sum(not record.scores for record in records):
        failed = sum(bool(record.error) for record in records)
        notes.append(
            f"Unfinished: {left} of {len(records)} jobs ({failed} failed). "
            "Repeat the command that asked for them."
        )
    if len({tuple(done) for done in np.isnan(analysis.values["object_motion"]).T}) > 1:
        notes.append(
            "The arms don't all have the same cases. A share or a mean is over all of an arm's "
            f"takes, and a change is over the cases that it shares with {analysis.names[0]}."
        )
    if strays := len(folder.keys() - {k for b in contents.blocks for k in b.jobs.values()}):
        notes.append(
            f"{strays} more jobs here are from commands that were not recorded. "
            "Repeat such a command to bring its takes back; none is run again."
        )
    if len(versions := dict.fromkeys(command["version"] for command in contents.commands)) > 1:
        notes.append(
            f"Its takes may be from any of these versions of Unfreeze: {', '.join(versions)}."
        )
    if not analysis.by_image:
        notes.append(
            f"With fewer than {FEWEST_IMAGES} start images, the result holds for these images only."
        )
    if "seconds" not in analysis.estimates:
        notes.append(
            "No run times: each arm's first job on a server, which loads models, has none."
        )
    return notes


def _cases(folder: Folder, analysis: Analysis, advice: Advice) -> dict[str, Any]:
    """What the page's script needs to sort, filter and show the cases."""
    names, goal = analysis.names, analysis.estimates[analysis.goal]
    leader = max(range(1, len(names)), key=lambda arm: goal[arm].change)
    measures = [name for name in _MEASURES if name in analysis.changes]
    hits = analysis.values.get("hits", np.full((len(analysis.unit_of), len(names)), np.nan))
    asks = [analysis.mean("hits", arm) is not None for arm in range(len(names))]
    return {
        "arms": names,
        "arm": (advice.recommended and names.index(advice.recommended)) or leader,
        "goals": ["hits" if own and not asks[0] else analysis.goal for own in asks],
        "measures": [{"name": name, **_MEASURES[name]._asdict()} for name in measures],
        "cases": [
            {
                "number": row.number,
                "image": row.image,
                "digest": row.digest if folder.start_image(row.digest).exists() else "",
                "prompt": row.prompt or "",
                "takes": list(map(_take, row.takes, hits[index].tolist())),
                "gains": {
                    name: [
                        None if np.isnan(change) else round(change * _MEASURES[name].sign, 4)
                        for change in analysis.changes[name][index].tolist()
                    ]
                    for name in measures
                },
            }
            for index, row in enumerate(analysis.results.rows)
        ],
    }


def _take(take: Take | None, hit: float) -> dict[str, Any] | None:
    if take is None:
        return None
    seed, scores = str(take.seed), take.record.scores  # a script's numbers hold only 15 digits
    if not scores:
        text = take.record.error or "Not run yet"
        return {"seed": seed, "verdict": take.record.status, "text": text}
    hit_or_miss = "" if np.isnan(hit) else ": a hit" if hit else ": a miss"
    return {
        "seed": seed,
        "key": take.key,
        "verdict": scores["verdict"],
        "usable": scores["passed"],
        "reason": scores["reason"],
        "text": "object {object_motion:.1f}, camera {camera_motion:.1f}".format(**scores)
        + hit_or_miss,
    }
