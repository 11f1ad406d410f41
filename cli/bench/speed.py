"""`unfreeze bench speed`: what ALG's modes cost beside stock CFG, as ratios within one run."""

import argparse

import torch
from tqdm import tqdm

from ...client.installation import import_host


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", type=int, default=50, help="default: the paper's 50")
    parser.add_argument("--cfg", type=float, default=5.0, help="default: the paper's 5")
    parser.add_argument(
        "--repeats", type=int, default=2, help="runs an arm; each step's best time counts"
    )
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")


def run(args: argparse.Namespace) -> int:
    if args.steps < 5 or args.repeats < 1:
        raise ValueError("Give at least 5 --steps and 1 of --repeats.")
    import_host(cpu=args.cpu)
    from ...benchmarks.speed import ARMS, Rig, set_up_seconds

    with torch.inference_mode():
        rig = Rig.for_this_machine(args.cfg)
        print(rig.describe(), flush=True)
        # Arms take turns, so that a drift in the machine's speed reaches all alike.
        order = [arm for _ in range(args.repeats) for arm in ARMS]
        runs = [(arm, rig.timed(arm, args.steps)) for arm in tqdm(order, unit="run", leave=False)]

        print(
            f"{'':16}{'passes':>7}{'seconds':>9}{'against pass count':>20}"
            f"{'outside the model':>19}{'working memory':>16}"
        )
        stock = None
        for arm in ARMS:
            timings = [timing for name, timing in runs if name == arm]
            seconds = sum(map(min, zip(*(timing.steps for timing in timings), strict=True)))
            passes, memory = timings[0].passes, rig.working_memory(arm)
            stock = stock or (seconds / passes, memory)
            outside = min(1 - timing.in_model / sum(timing.steps) for timing in timings)
            print(
                f"{arm:16}{passes:7}{seconds:9.1f}{seconds / passes / stock[0] - 1:+20.1%}"
                f"{outside:19.2%}{memory / stock[1] - 1:+16.1%}"
            )

        short, long = set_up_seconds(81), set_up_seconds(801)
        print(
            f"Set-up and filtering at 720p on the CPU: {short:.3f} s for 81 frames, "
            f"{long:.3f} s ({long / short:.1f} times) for 801."
        )
    return 0
