"""How often an ask comes out within 1 point on both axes, by the independent judge."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice, product

import numpy as np
import torch
from tqdm import tqdm

from ...miniature.network import SIZE
from ...miniature.scenes import draw_scenes, render
from .arms import Rig
from .judge import Judgement, judge
from .protocol import Arm, Outcome, Request

ASKED = range(1, 10)
FASTER = 2.0


def cases(rig: Rig, scenes: int, first: int) -> Iterator[tuple[str, list[Request]]]:
    asks = [*product(ASKED, ASKED)]
    random.Random(first).shuffle(asks)
    spread = [Request(s, s, asks[s % len(asks)]) for s in range(first, first + scenes)]
    for steps, shift in ((20, 1), (20, 5), (4, 5)):
        requests = [replace(request, steps=steps, shift=shift) for request in spread]
        yield f"Asks from 1 to 9, {steps} steps, shift {shift}", requests
    for shift in (1, 5):
        requests = [replace(request, asked=(7, 1), shift=shift) for request in spread]
        yield f"Subject 7 with camera 1, 20 steps, shift {shift}", requests
        requests = [*islice(_faster(rig, first, shift), scenes)]
        yield f"2 points faster than the plain run, one draft, 20 steps, shift {shift}", requests


def _faster(rig: Rig, first: int, shift: float) -> Iterator[Request]:
    """With the camera as the plain run has it, wherever the ask is then at most 9."""
    for scene in count(first):
        request = Request(scene, scene, shift=shift, drafts=1)
        plain = judge(rig.decode(rig.plain(request).latent))
        if plain.object_motion + FASTER <= ASKED[-1]:
            camera = min(plain.camera_motion, ASKED[-1])
            yield replace(request, asked=(plain.object_motion + FASTER, camera))


def is_hit(found: Judgement, request: Request) -> bool:
    assert request.asked
    errors = np.subtract((found.object_motion, found.camera_motion), request.asked)
    return bool((np.abs(errors) <= 1).all())


def report_judge(count: int, seed: int) -> str:
    scenes = draw_scenes(count, torch.Generator().manual_seed(seed))
    found = [judge(clip) for clip in render(scenes, SIZE).movedim(2, -1)]
    truth = torch.stack([scenes.object_motion, scenes.camera_motion], 1).numpy()
    errors = np.abs([(each.object_motion, each.camera_motion) for each in found] - truth)
    mean, worst = errors.mean(0), errors.max(0)
    return (
        f"The judge's error on {count} rendered scenes: object {mean[0]:.2f} (at most "
        f"{worst[0]:.2f}), camera {mean[1]:.2f} (at most {worst[1]:.2f})"
    )


def report_hits(rig: Rig, arms: dict[str, Arm], scenes: int, first: int) -> Iterator[str]:
    yield report_judge(scenes, first)
    yield "Passes are means and the rest medians, with the worst tenth's limit in brackets."
    for title, requests in cases(rig, scenes, first):
        yield f"\n{title}"
        yield (
            f"  {'':10} hits passes decodes encodes one ball   out of round      sharpness"
            "           seam  passed but missed"
        )
        for name, arm in arms.items():
            made = [arm(request) for request in tqdm(requests, name, leave=False)]
            found = [judge(rig.decode(clip.latent)) for clip in made]
            yield f"  {name:10}{_row(requests, made, found)}"


def _row(requests: Sequence[Request], made: Sequence[Outcome], found: Sequence[Judgement]) -> str:
    def spread(values: Iterable[float], worst: int) -> str:
        return "  {:.3f} ({:.3f})".format(*np.nanpercentile([*values], (50, worst)))

    hits = [*map(is_hit, found, requests)]
    claims = [hit for hit, clip in zip(hits, made, strict=True) if clip.passed]
    return (
        f"{np.mean(hits):5.0%}{np.mean([clip.passes for clip in made]):7.1f}"
        f"{np.median([clip.decodes for clip in made]):8g}"
        f"{np.median([clip.encodes for clip in made]):8g}"
        f"{np.mean([each.one_ball for each in found]):9.0%}"
        + spread((each.out_of_round for each in found), 90)
        + spread((each.sharpness for each in found), 10)
        + spread((each.seam for each in found), 90)
        + f"  {claims.count(False)} of {len(claims)}" * bool(claims)
    )
