"""`unfreeze bench control`: do the asked intensities come out? On the miniature, in ComfyUI."""

import argparse
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import torch

from ...client.installation import import_host
from ..numbers import positive_float, positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "arms",
        nargs="*",
        metavar="ARM",
        help="sampler, adapter, scout, plain, best-of-8, or an adapter file (default: those five)",
    )
    parser.add_argument(
        "--scenes", type=positive_int, metavar="N", help="default: the paper's 30; 60 with --hits"
    )
    parser.add_argument(
        "--first-scene", type=positive_int, default=1000, metavar="N", help="default: 1000"
    )
    parser.add_argument("--cfg", type=positive_float, default=1.0, help="default: 1")
    parser.add_argument(
        "--miniature", type=Path, metavar="FILE", help="your own, from `unfreeze train miniature`"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--hits",
        action="store_true",
        help="instead, have an independent judge count hits",
    )
    instead.add_argument(
        "--correction",
        action="store_true",
        help="instead, test the sampler's correction on real clips, and count its cost on Wan",
    )
    instead.add_argument(
        "--alg", action="store_true", help="instead, report the base's spread and ALG's effect"
    )
    instead.add_argument(
        "--drafts", action="store_true", help="instead, report how drafts foretell the final clip"
    )


@torch.inference_mode()
def run(args: argparse.Namespace) -> int:
    import_host()
    for line in _report(args):
        print(line, flush=True)
    return 0


def _report(args: argparse.Namespace) -> Iterable[str]:
    from ...benchmarks.control.alg import report_alg
    from ...benchmarks.control.arms import Rig, named_arms
    from ...benchmarks.control.cost import report_cost
    from ...benchmarks.control.drafts import report_drafts
    from ...benchmarks.control.hits import report_hits
    from ...benchmarks.control.protocol import Request, report_sweeps
    from ...benchmarks.control.real_clips import report_real_clips
    from ...miniature.loader import WEIGHTS

    if args.correction:
        return chain(report_real_clips(), report_cost())
    rig = Rig(args.miniature or WEIGHTS, args.cfg)
    count, first = args.scenes or (60 if args.hits else 30), args.first_scene
    unasked = [Request(scene, seed=scene) for scene in range(first, first + count)]
    if args.alg or args.drafts:
        return (report_alg if args.alg else report_drafts)(rig, unasked)
    arms = named_arms(rig, args.arms)
    if args.hits:
        return report_hits(rig, arms, count, first)
    drafts = () if args.arms else chain([""], report_drafts(rig, unasked))
    return chain(report_sweeps(arms, count, first, args.cfg), drafts)
