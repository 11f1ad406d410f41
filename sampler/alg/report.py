"""The one line that tells the user what ALG did in a sampler, or why it did nothing."""

from collections.abc import Collection

from ..schedule import Schedule
from .guidance import Guidance


def span(steps: Collection[int]) -> str:
    """Steps as people count them, from 1: "step 2", "steps 2-5" or "steps 2, 5"."""
    first, last = min(steps) + 1, max(steps) + 1
    if first == last:
        return f"step {first}"
    if last - first + 1 == len(steps):
        return f"steps {first}-{last}"
    return "steps " + ", ".join(str(step + 1) for step in sorted(steps))


def acted(guidance: Guidance, notes: list[str]) -> str:
    tally, schedule = guidance.tally, guidance.schedule
    if not tally.filtered_steps:
        return (
            "ALG: no filtered step in this sampler, which chose its own noise levels and jumped "
            "over the window. Lower delay, raise duration, or use another sampler."
        )
    parts = [
        " and ".join(image.name for image in guidance.run.images),
        f"filtered {span(tally.filtered_steps)} of {schedule.total}",
        f"{tally.extra_passes} extra pass{'' if tally.extra_passes == 1 else 'es'}",
        *notes,
    ]
    return f"ALG ({guidance.mode}): {'; '.join(parts)}."


def outside_window(schedule: Schedule, window: Collection[int], notes: list[str]) -> str:
    parts = [
        f"which runs {span(set(schedule.steps))} of {schedule.total}",
        f"the window is {span(window)}, so the model that runs there needs ALG",
        *notes,
    ]
    return f"ALG: no filtered step in this sampler, {'; '.join(parts)}."
