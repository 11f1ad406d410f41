"""`unfreeze bench speed`: what ALG's modes cost beside stock CFG, as ratios within one run."""

import argparse

import torch

from ...client.installation import import_host


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", type=int, default=50, help="default: the paper's 50")
    parser.add_argument("--cfg", type=float, default=5.0, help="default: the paper's 5")
    parser.add_argument(
        "--repeats", type=int, default=1, help="runs an arm; each step's best time counts"
    )
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")


def run(args: argparse.Namespace) -> int:
    if args.steps < 5 or args.repeats < 1:
        raise ValueError("Give at least 5 --steps and 1 of --repeats.")
    import_host(cpu=args.cpu)
    from ...benchmarks.speed import Rig, set_up_seconds

    with torch.inference_mode():
        rig = Rig.for_this_machine(args.cfg)
        print(rig.describe(), flush=True)
        costs = rig.costs(args.steps, args.repeats)
        print(
            f"{'':16}{'passes':>7}{'seconds':>9}{'against pass count':>20}"
            f"{'outside the model':>19}{'working memory':>16}"
        )
        stock = costs["stock"]
        for arm, cost in costs.items():
            pace = cost.seconds / cost.passes / (stock.seconds / stock.passes) - 1
            memory = cost.working_memory / stock.working_memory - 1
            print(
                f"{arm:16}{cost.passes:7}{cost.seconds:9.1f}{pace:+20.1%}"
                f"{cost.outside_model:19.2%}{memory:+16.1%}"
            )

        short, long = set_up_seconds(81), set_up_seconds(801)
        print(
            f"Set-up and filtering at 720p on the CPU: {short:.3f} s for 81 frames, "
            f"{long:.3f} s ({long / short:.1f} times) for 801."
        )
    return 0
