"""The command-line options that every trainer has."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...training.run import PRECISIONS, Run
from ..numbers import positive_float, positive_int


def add_run_arguments(
    parser: argparse.ArgumentParser, *, steps: int, batch_size: int, learning_rate: float
) -> None:
    """`run_from` collects all but `batch_size` and `learning_rate`, which are the trainer's."""
    group = parser.add_argument_group(
        "training", "To resume a run that was stopped, repeat its command."
    )
    group.add_argument(
        "-o", "--output", type=Path, required=True, help="the .safetensors file to write"
    )
    for flag, kind, default, meaning in (
        ("--steps", positive_int, steps, "optimiser steps"),
        ("--batch-size", positive_int, batch_size, "examples in a batch, on each device"),
        ("--accumulate", positive_int, Run.accumulate, "batches in a step, on each device"),
        ("--learning-rate", positive_float, learning_rate, "the peak learning rate"),
        ("--seed", int, Run.seed, "seeds the weights and every batch"),
        ("--checkpoint-seconds", float, Run.checkpoint_seconds, "time between checkpoints"),
    ):
        group.add_argument(
            flag, type=kind, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    group.add_argument(
        "--mixed-precision",
        choices=PRECISIONS,
        default=Run.mixed_precision,
        help="auto is bf16 on a CUDA GPU that has it, fp16 on another, and no elsewhere",
    )
    group.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    group.add_argument(
        "--restart", action="store_true", help="discard an unfinished run instead of resuming it"
    )


def filled(record: Any, args: argparse.Namespace) -> Any:
    """A dataclass whose fields are the options of the same names."""
    return record(**{field.name: getattr(args, field.name) for field in fields(record)})


def run_from(args: argparse.Namespace) -> Run:
    run: Run = filled(Run, args)
    return run
