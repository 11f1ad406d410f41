"""Turning all that a folder has done into the report and the exports."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .advice import Advice, advise
from .analysis import analyse
from .brief import write_brief
from .contents import Contents
from .export import write_results, write_summary, write_vbench
from .report import write_report
from .request import GOALS, Request
from .results import gather
from .scoring import Scorer
from .tally import outcome


@dataclass(frozen=True)
class Findings:
    advice: Advice
    outcomes: dict[str, str]  # by arm
    brief: str
    report: Path

    def text(self) -> str:
        arms = (f"  {name}: {words}" for name, words in self.outcomes.items())
        advice = "\n".join([self.advice.headline, *arms, *self.advice.reasons])
        bug_report = "For a bug report, with no paths or prompts:"
        return f"\n{advice}\n\nReport: {self.report}\n\n{bug_report}\n\n{self.brief}"


def write_up(
    request: Request, scorer: Scorer, contents: Contents, places: Sequence[int], wanted: set[str]
) -> Findings | None:
    """`places` and `wanted` are this command's arms and jobs. None if no job at all is done."""
    folder, results = scorer.folder, gather(contents, scorer.read, places, wanted)
    if not any(take.record.scores for take in results.takes):
        return None
    analysis = analyse(results, GOALS[request.goal])
    advice = advise(analysis, analysis.names, request.harm_limits)
    brief = write_brief(request, contents, analysis)
    write_results(folder, results)
    write_summary(folder, contents, analysis, advice)
    write_report(folder, Path(request.workflow).stem, contents, analysis, advice, brief)
    write_vbench(folder, results)
    outcomes = {name: outcome(analysis, arm) for arm, name in enumerate(analysis.names)}
    return Findings(advice, outcomes, brief, folder.root / "report.html")
