"""`unfreeze train adapter`: teach a model the two intensities from captioned videos."""

import argparse
from functools import partial
from pathlib import Path

from ...client.installation import import_host
from ...training.run import RunOptions
from ..numbers import positive_float, positive_int
from .options import add_run_arguments, from_args


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint",
        type=Path,
        help="a Wan, LTX or CogVideoX file that ComfyUI or our loader opens, or miniature",
    )
    parser.add_argument(
        "videos", type=Path, help="a folder of videos, each with a .txt caption of the same name"
    )
    files = parser.add_argument_group("encoders", "Needed unless the checkpoint holds them.")
    files.add_argument("--vae", type=Path, metavar="FILE", help="as for VAELoader")
    files.add_argument(
        "--text-encoder",
        type=Path,
        metavar="FILE",
        action="append",
        default=[],
        help="as for CLIPLoader; twice for DualCLIPLoader's two",
    )
    files.add_argument("--clip-vision", type=Path, metavar="FILE", help="for Wan 2.1 only")

    clips = parser.add_argument_group(
        "clips", "Each video's opening is cropped and cut to this, or to the miniature's one size."
    )
    for flag, kind, default in (
        ("--width", positive_int, "832, or 720 for CogVideoX-5B-I2V"),
        ("--height", positive_int, "480"),
        ("--frames", positive_int, "49"),
        ("--fps", positive_float, "the rate that the model was trained at"),
    ):
        clips.add_argument(flag, type=kind, metavar="N", help=f"default: {default}")

    adapter = parser.add_argument_group("adapter")
    adapter.add_argument(
        "--rank", type=positive_int, default=16, metavar="N", help="of its LoRA (default: 16)"
    )
    adapter.add_argument(
        "--shift",
        type=positive_float,
        default=8.0,
        metavar="N",
        help="the median ratio of noise to signal; motion is settled where it is high (default: 8)",
    )
    adapter.add_argument(
        "--embedding",
        choices=("decoupled", "merged", "constant"),
        default="decoupled",
        help="decoupled is the paper's; the others are its ablations",
    )
    adapter.add_argument(
        "--no-gradient-checkpointing", action="store_true", help="faster, with much more memory"
    )
    add_run_arguments(parser, steps=5000, batch_size=1, learning_rate=2e-4)


def run(args: argparse.Namespace) -> int:
    options = from_args(RunOptions, args)
    import_host()
    from ...training.adapter.base import load_frozen_model
    from ...training.adapter.train import AdapterRecipe, train_adapter

    shape = {name: getattr(args, name) for name in ("width", "height", "frames", "fps")}
    train_adapter(
        options,
        from_args(AdapterRecipe, args),
        args.videos,
        partial(load_frozen_model, args.checkpoint, args.vae, args.text_encoder, args.clip_vision),
        chosen_shape={name: value for name, value in shape.items() if value},
        gradient_checkpointing=not args.no_gradient_checkpointing,
    )
    return 0
