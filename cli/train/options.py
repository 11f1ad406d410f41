"""The command-line options that every trainer has."""

import argparse
from inspect import signature
from pathlib import Path
from typing import TypeVar

from ...training.run import PRECISIONS, RunOptions
from ..main import checking_options
from ..numbers import positive_float, positive_int

T = TypeVar("T")


def add_run_arguments(
    parser: argparse.ArgumentParser, *, steps: int, batch_size: int, learning_rate: float
) -> None:
    """These fill `RunOptions`, apart from `batch_size` and `learning_rate`."""
    group = parser.add_argument_group(
        "training", "To resume a run that was stopped, repeat its command."
    )
    group.add_argument(
        "-o", "--output", type=Path, required=True, help="the .safetensors file to write"
    )
    for flag, kind, default, meaning in (
        ("--steps", positive_int, steps, "optimiser steps"),
        ("--batch-size", positive_int, batch_size, "examples in a batch, on each device"),
        ("--accumulate", positive_int, RunOptions.accumulate, "batches in a step, on each device"),
        ("--learning-rate", positive_float, learning_rate, "the peak learning rate"),
        ("--seed", int, RunOptions.seed, "seeds the weights and every batch"),
        ("--checkpoint-seconds", float, RunOptions.checkpoint_seconds, "time between checkpoints"),
    ):
        group.add_argument(
            flag, type=kind, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    group.add_argument(
        "--mixed-precision",
        choices=PRECISIONS,
        default=RunOptions.mixed_precision,
        help="auto is bf16 on a CUDA GPU that has it, fp16 on another, and no elsewhere",
    )
    group.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    group.add_argument(
        "--restart", action="store_true", help="discard an unfinished run instead of resuming it"
    )


def from_args(cls: type[T], args: argparse.Namespace) -> T:
    """Build a dataclass from the options that have its fields' names."""
    with checking_options(args):
        return cls(**{name: getattr(args, name) for name in signature(cls).parameters})
