"""`unfreeze bench control`: do the asked intensities come out? On the miniature, in ComfyUI."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
from tqdm import tqdm

from ...benchmarks.control.protocol import AXES, LEVELS, Request, Scores, run_sweep, score, sweeps
from ...client.installation import import_host
from ..train.options import positive_float, positive_int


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
    from ...benchmarks.control.alg import report_alg
    from ...benchmarks.control.arms import ARMS, Rig, adapter_arm
    from ...benchmarks.control.cost import report_cost
    from ...benchmarks.control.drafts import report_drafts
    from ...benchmarks.control.hits import report_hits
    from ...benchmarks.control.real_clips import report_real_clips
    from ...miniature.loader import WEIGHTS

    if args.correction:
        print("\n".join([*report_real_clips(), *report_cost()]))
        return 0

    args.scenes = args.scenes or (60 if args.hits else 30)
    rig = Rig(args.miniature or WEIGHTS, args.cfg)
    if args.alg or args.drafts:
        scenes = range(args.first_scene, args.first_scene + args.scenes)
        report = report_alg if args.alg else report_drafts
        print("\n".join(report(rig, [Request(scene, seed=scene) for scene in scenes])))
        return 0

    for name in args.arms:
        if name not in ARMS and not Path(name).is_file():
            raise ValueError(f"There is no arm {name}. Name {', '.join(ARMS)} or an adapter file.")
    arms = {
        name: ARMS[name](rig) if name in ARMS else adapter_arm(rig, Path(name))
        for name in args.arms or ARMS
    }
    if args.hits:
        for line in report_hits(rig, arms, args.scenes, args.first_scene):
            print(line, flush=True)
        return 0

    plan = list(sweeps(args.scenes, args.first_scene))
    print(f"{args.scenes} unseen scenes, {len(plan) * len(LEVELS)} clips an arm, cfg {args.cfg:g}")
    for name, arm in arms.items():
        results = [(sweep, run_sweep(arm, sweep)) for sweep in tqdm(plan, name, leave=False)]
        print("\n".join(_table(name, {axis: score(results, axis) for axis in AXES})), flush=True)
    if not args.arms:
        print("\n" + "\n".join(report_drafts(rig, [sweep.requests[0] for sweep in plan])))
    return 0


def _table(name: str, scores: dict[str, Scores]) -> Iterator[str]:
    yield f"\n{name}"
    yield "  turned  M-SRCC    MSES  error  passes  other axis moves (mean sweep, by held value)"
    for axis, found in scores.items():
        held = ", ".join(f"{drift:.2f} at {value}" for value, drift in found.drift_by_held.items())
        yield (
            f"  {axis:7}{found.m_srcc:7.3f}{found.mses:8.1%}{found.error:7.2f}"
            f"{found.passes:8.1f}  {found.drift:.2f} ({held})"
        )
    yield "  asked  " + "".join(f"{level:5}" for level in LEVELS)
    for axis, found in scores.items():
        yield f"  {axis:7}" + "".join(f"{value:5.1f}" for value in found.curve)
