"""What each arm delivered, in plain words: its usable takes, and the run time for each."""

from dataclasses import dataclass

from .analysis import Analysis


@dataclass(frozen=True)
class Tally:
    takes: int
    usable: int  # those that pass the gate
    failed: int  # jobs, which gave no take
    seconds_a_usable_take: float | None
    hits: int | None  # None if the arm asks for no intensity

    def share(self) -> str:
        if not self.takes:
            return "no takes yet"
        return f"{self.usable} of {self.takes} takes usable ({self.usable / self.takes:.0%})"

    def details(self) -> list[str]:
        details = []
        if self.seconds_a_usable_take is not None:
            details.append(f"{_duration(self.seconds_a_usable_take)} for each usable take")
        if self.hits is not None:
            details.append(f"{self.hits} of {self.takes} hit the asked motion")
        if self.failed:
            details.append(f"{self.failed} {'job' if self.failed == 1 else 'jobs'} failed")
        return details


def tally(analysis: Analysis, arm: int) -> Tally:
    records = analysis.results.records(arm)
    takes = sum(bool(record.scores) for record in records)
    share, seconds, hits = (analysis.mean(name, arm) for name in ("usable", "seconds", "hits"))
    return Tally(
        takes=takes,
        usable=round((share or 0) * takes),
        failed=sum(bool(record.error) for record in records),
        seconds_a_usable_take=seconds / share if share and seconds is not None else None,
        hits=None if hits is None else round(hits * takes),
    )


def outcome(analysis: Analysis, arm: int) -> str:
    """An arm's tally as one line, which ends with the figure that the study goes by."""
    counts = tally(analysis, arm)
    goal = None if analysis.goal in ("usable", "hits") else analysis.figure(analysis.goal, arm)
    return ", ".join(filter(None, [counts.share(), *counts.details(), goal]))


def _duration(seconds: float) -> str:
    if seconds < 99.5:
        return f"{seconds:.2g} s"
    return "{} min {} s".format(*divmod(round(seconds), 60))
