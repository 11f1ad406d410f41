"""`unfreeze bench meter`: the meter against known answers, real labelled clips and OpenCV."""

import argparse
from collections.abc import Callable

from ...benchmarks.meter import cost, generated, known, real
from ...benchmarks.meter.labelled import HALVES

PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "known": lambda args: known.known_answers(args.half, args.cases, args.seed),
    "real": lambda args: real.real_clips(args.half),
    "scenes": lambda args: generated.known_speeds(args.scenes, args.seed),
    "invariance": lambda args: generated.invariance(args.scenes, args.seed),
    "parallax": lambda args: generated.parallax(args.scenes, args.seed),
    "previews": lambda _: real.previews(),
    "speed": lambda _: cost.speed(),
    "memory": lambda _: cost.memory(),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=list(PARTS), help="default: every part")
    parser.add_argument(
        "--half",
        choices=HALVES,
        default="blind",
        help="of the real clips; only the tuning half lists its failures; default: blind",
    )
    parser.add_argument(
        "--cases", type=int, default=20, help="altered real clips of each kind; default: 20"
    )
    parser.add_argument("--scenes", type=int, default=40, help="of each kind; default: 40")
    parser.add_argument("--seed", type=int, default=0, help="another seed draws other cases")


def run(args: argparse.Namespace) -> int:
    if min(args.scenes, args.cases) < 4:
        raise ValueError("Give at least 4 --scenes and 4 --cases.")
    for name in args.only or PARTS:
        print(f"\n{name}\n{'-' * len(name)}", flush=True)
        PARTS[name](args)
    return 0
