"""`unfreeze bench study`: does a study's own work for a job stay flat as the jobs mount up?"""

import argparse

from ...benchmarks.study import FEWEST_JOBS, costs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_text = f"at least {FEWEST_JOBS} (default: 1000)"
    parser.add_argument("--jobs", type=int, default=1000, help=help_text)


def run(args: argparse.Namespace) -> int:
    before, large, after = costs(args.jobs)
    print("CPU time of the study's own process, from planning to the report:")
    for jobs, seconds in (before, large, after):
        print(f"{jobs:>8} jobs: {1000 * seconds:.1f} ms a job")
    print(f"Large over small: {2 * large.seconds / (before.seconds + after.seconds):.2f}")
    return 0
