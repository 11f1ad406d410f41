"""`unfreeze bench`: the one entry to the benchmarks."""

import argparse
from importlib import import_module

BENCHMARKS = ("speed", "meter", "repair", "smoothness", "estimator", "control", "study")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    benchmarks = parser.add_subparsers(dest="benchmark", required=True)
    for name in BENCHMARKS:
        import_module(f".{name}", __name__).add_arguments(benchmarks.add_parser(name))


def run(args: argparse.Namespace) -> int:
    return int(import_module(f".{args.benchmark}", __name__).run(args))
