"""The report: one HTML page that needs only the clips and images beside it.

Everything that a user or a server wrote goes through `escape`.
"""

import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template

from ..media.files import replacing
from .advice import Advice
from .analysis import FEWEST_IMAGES, METRICS, Analysis, Interval
from .folder import Folder, Record
from .plan import Block, Job
from .plot import plot

_MOTION = ("object_motion", "camera_motion", "dynamic", "frozen", "camera_only", "broken")


def write_report(
    folder: Folder,
    title: str,
    blocks: Sequence[Block],
    records: Mapping[str, Record],
    analysis: Analysis,
    advice: Advice,
) -> None:
    others = [name for name in analysis.estimates if name not in _MOTION]
    page = Template(_asset(".html")).substitute(
        style=_asset(".css"),
        script=_asset(".js"),
        title=escape(title),
        headline=escape(advice.headline),
        reasons=_items(advice.reasons),
        notes=_items(_notes(blocks, records, analysis)),
        motion=_table(analysis, _MOTION, advice),
        fidelity=_table(analysis, others, advice),
        plot=plot(analysis, advice.recommended),
        legend=_items(analysis.arms),
        blocks="\n".join(_block(folder, n, block, records) for n, block in enumerate(blocks, 1)),
    )
    with replacing(folder.root / "report.html") as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _asset(suffix: str) -> str:
    return Path(__file__).with_suffix(suffix).read_text(encoding="utf-8")


def _items(texts: Sequence[str]) -> str:
    return "".join(f"<li>{escape(text)}</li>" for text in texts)


def _notes(blocks: Sequence[Block], records: Mapping[str, Record], analysis: Analysis) -> list[str]:
    notes = [f"{len(analysis.arms)} arms, with {analysis.blocks} clips each."]
    if analysis.blocks < len(blocks):
        failed = sum(bool(record.error) for record in records.values())
        notes.append(
            f"Unfinished: {len(blocks) - analysis.blocks} of {len(blocks)} blocks lack a clip and "
            f"count in no arm ({failed} jobs failed). Repeat the command to finish them."
        )
    if not analysis.by_image:
        notes.append(
            f"With fewer than {FEWEST_IMAGES} start images, the result holds for these images only."
        )
    if "identity_drift" in analysis.estimates:
        encoder = next(record.encoder for record in records.values() if record.scores)
        notes.append(f"Consistency and identity drift use {encoder}.")
    else:
        notes.append("Consistency and identity drift were not measured: there was no encoder.")
    if "seconds" not in analysis.estimates:
        notes.append("No run times: no block ran whole on a server that had its models loaded.")
    return notes


def _table(analysis: Analysis, metrics: Sequence[str], advice: Advice) -> str:
    head = "".join(f'<th scope="col">{METRICS[name].label}</th>' for name in metrics)
    rows = []
    for arm, name in enumerate(analysis.arms):
        kind = ' class="recommended"' if name == advice.recommended else ""
        role = "<small>baseline</small>" if arm == 0 else ""
        cells = "".join(_cell(analysis, metric, arm) for metric in metrics)
        rows.append(f'<tr{kind}><th scope="row">{_name(name)}{role}</th>{cells}</tr>')
    return f'<table><tr><th scope="col">Arm</th>{head}</tr>{"".join(rows)}</table>'


def _name(arm: str) -> str:
    return escape(arm).replace(",", ",<wbr>")


def _cell(analysis: Analysis, metric: str, arm: int) -> str:
    estimate, spec = analysis.estimates[metric][arm], METRICS[metric].spec

    def show(interval: Interval, spec: str) -> str:
        mean, low, high = (re.sub(r"^-(?=[0.%]+$)", "+", format(v, spec)) for v in interval)
        known = len(analysis.units[metric]) > 1
        return f"{mean} <small>{low} to {high}</small>" if known else mean

    kind = "change differs" if estimate.differs else "change"
    change = f'<div class="{kind}">{show(estimate.difference, "+" + spec)}</div>' if arm else ""
    return f"<td>{show(estimate.value, spec)}{change}</td>"


def _block(folder: Folder, number: int, block: Block, records: Mapping[str, Record]) -> str:
    first = block[0]
    figures = [_figure(job, records[job.key]) for job in block]
    if first.case.image and folder.start_image(first).exists():
        figures.insert(
            0,
            f'<figure><img loading="lazy" alt="Start image" src="images/{first.case.digest}.jpg">'
            f"<figcaption><b>Start image</b>{escape(first.case.image.name)}</figcaption></figure>",
        )
    return (
        f'<section class="block"><h3>Block {number}, seed {first.seed}</h3>'
        f'<p class="prompt" dir="auto">{escape(first.case.prompt or "")}</p>'
        f'<div class="clips">{"".join(figures)}</div></section>'
    )


def _figure(job: Job, record: Record) -> str:
    if scores := record.scores:
        body = f'<video data-clip="clips/{job.key}.mp4" muted loop playsinline controls></video>'
        text = "object {object_motion:.1f}, camera {camera_motion:.1f}: {verdict}".format(**scores)
    else:
        body = f'<div class="missing">{escape(record.error or "Not run yet")}</div>'
        text = ""
    caption = f"<figcaption><b>{_name(job.arm.name)}</b>{escape(text)}</figcaption>"
    return f"<figure>{body}{caption}</figure>"
