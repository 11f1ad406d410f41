"""Turning whatever is done into the report and the exports."""

from collections.abc import Mapping, Sequence

from .advice import HARM_LIMITS, Advice, advise
from .analysis import analyse
from .export import write_results, write_summary, write_vbench
from .folder import Record
from .plan import Block
from .report import write_report
from .scoring import Scorer


def write_up(
    blocks: Sequence[Block],
    scorer: Scorer,
    title: str,
    goal: str = "object_motion",
    limits: Mapping[str, float] = HARM_LIMITS,
) -> tuple[Advice | None, int]:
    """Returns the advice, or None if no block is whole yet, and how many jobs are not done."""
    folder = scorer.folder
    stored = {job.key: folder.read(job) for block in blocks for job in block}
    records = {key: r if scorer.is_done(r) else Record(error=r.error) for key, r in stored.items()}
    left = sum(not record.scores for record in records.values())
    analysis = analyse(blocks, records, goal)
    if analysis is None:
        return None, left
    advice = advise(analysis, limits)
    write_results(folder, blocks, records)
    write_summary(folder, analysis, advice)
    write_report(folder, title, blocks, records, analysis, advice)
    write_vbench(folder, blocks, records)
    return advice, left
