"""Train the miniature's codec and transformer into one file, and write clips for its adapter."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn
from tqdm import tqdm

from ...media.video import write_video
from ...media.weights import load_weights, save_weights
from ...miniature.network import FPS, KIND, PROMPTS, SIZE, VERSION
from ...miniature.scenes import START_IMAGE_SEEDS, draw_scenes, render
from ..loop import training
from ..run import RunOptions
from .codec import CODEC_KIND, train_codec
from .transformer import train_transformer

CODEC_STEP_RATIO = 2 / 9  # the codec's training steps for each of the transformer's


def train_miniature(
    run: RunOptions, batch_size: int, learning_rate: float, clips: Path | None, clip_count: int
) -> None:
    """The finished codec is kept beside the output until the end, so a resumed run can skip it."""
    codec_run = _stage(run, "codec", steps=max(1, round(run.steps * CODEC_STEP_RATIO)))
    transformer_run = _stage(run, "transformer", steps=run.steps)

    def save(transformer: nn.Module) -> None:
        codec = load_weights(codec_run.output, kind=CODEC_KIND, version=1).tensors
        tensors = {f"codec.{name}": tensor for name, tensor in codec.items()}
        tensors |= {f"transformer.{name}": t.half() for name, t in transformer.state_dict().items()}
        recipe = {"steps": run.steps, "seed": run.seed, "batch": batch_size, "rate": learning_rate}
        run.check_can_write()
        save_weights(run.output, tensors, kind=KIND, version=VERSION, settings=recipe)
        codec_run.output.unlink()

    with training(run) as trainer:
        if clips and trainer.is_main:
            write_clips(clips, clip_count)
        if run.restart or not codec_run.output.exists():
            trainer.log("1 of 2: the codec")
            train_codec(codec_run)
        trainer.log("2 of 2: the transformer")
        train_transformer(transformer_run, batch_size, learning_rate, save)
        trainer.log(f"Wrote {run.output}.")


def _stage(run: RunOptions, network: str, steps: int) -> RunOptions:
    """The run of one network, which has its own checkpoint."""
    name = f"{run.output.stem}.{run.steps}-steps-seed-{run.seed}.{network}.safetensors"
    return replace(run, output=run.output.with_name(name), steps=steps, overwrite=True)


def write_clips(folder: Path, count: int) -> None:
    """Scenes as videos with caption files, as `unfreeze train adapter` takes them."""
    for number in tqdm(range(count), "Writing clips"):
        video = folder / f"scene-{number:05}.mp4"
        if video.exists():
            continue
        generator = torch.Generator().manual_seed(START_IMAGE_SEEDS + number)
        scenes = draw_scenes(1, generator, directed=True)
        folder.mkdir(parents=True, exist_ok=True)
        video.with_suffix(".txt").write_text(PROMPTS[int(scenes.prompt)], encoding="utf-8")
        write_video(video, render(scenes, SIZE)[0].movedim(1, -1), FPS)
