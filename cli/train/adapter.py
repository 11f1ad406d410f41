"""`unfreeze train adapter`: teach a model the two intensities from captioned videos."""

import argparse
from functools import partial
from pathlib import Path

from ...client.installation import import_host
from ...media.weights import kind_of
from ...motion.embedding import EMBEDDINGS
from .options import add_run_arguments, positive_float, positive_int, run_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint",
        type=Path,
        help="a Wan, LTX or CogVideoX file that ComfyUI loads, or miniature",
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

    clips = parser.add_argument_group("clips", "Each video's opening is cropped and cut to this.")
    for flag, default in (("--width", 832), ("--height", 480), ("--frames", 49)):
        clips.add_argument(
            flag, type=positive_int, default=default, metavar="N", help=f"default: {default}"
        )
    clips.add_argument(
        "--fps", type=positive_float, default=16.0, metavar="N", help="the model's (default: 16)"
    )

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
        choices=EMBEDDINGS,
        default=EMBEDDINGS[0],
        help="decoupled is the paper's; the others are its ablations",
    )
    adapter.add_argument(
        "--no-gradient-checkpointing", action="store_true", help="faster, with much more memory"
    )
    add_run_arguments(parser, steps=5000, batch_size=1, learning_rate=2e-4)


def run(args: argparse.Namespace) -> int:
    settings = run_from(args)
    settings.refuse_overwrite()
    import_host()
    from ...miniature import loader, network
    from ...training.adapter.base import load_base
    from ...training.adapter.data import Shape
    from ...training.adapter.train import Recipe, train_adapter

    checkpoint = loader.WEIGHTS if args.checkpoint == Path("miniature") else args.checkpoint
    shape = Shape(args.width, args.height, args.frames, args.fps)
    if kind_of(checkpoint) == network.KIND:  # It has one size.
        shape = Shape(network.SIZE, network.SIZE, network.FRAMES, network.FPS)
    train_adapter(
        settings,
        Recipe(shape, args.batch_size, args.learning_rate, args.rank, args.shift, args.embedding),
        args.videos,
        partial(load_base, checkpoint, args.vae, args.text_encoder, args.clip_vision),
        gradient_checkpointing=not args.no_gradient_checkpointing,
    )
    return 0
