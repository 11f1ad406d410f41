"""Train the miniature's codec and transformer into one file, and write clips for its adapter."""

from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from ...media.video import write_video
from ...media.weights import load_weights, save_weights
from ...miniature.network import FPS, KIND, PROMPTS, SIZE, VERSION
from ...miniature.scenes import START_IMAGE_SEEDS, draw_scenes, render
from ..loop import training
from ..run import RunOptions
from . import codec as miniature_codec
from . import transformer as miniature_transformer

CODEC_STEP_RATIO = 2 / 9  # the codec's training steps for each of the transformer's


def train_miniature(
    run: RunOptions, *, batch_size: int, learning_rate: float, clips: Path | None, clip_count: int
) -> None:
    """Each finished network is saved beside the output, so that a resumed run can skip it."""
    recipe = {"steps": run.steps, "seed": run.seed, "batch": batch_size, "rate": learning_rate}
    stem = f"{run.output.stem}.{run.steps}-steps-seed-{run.seed}"
    codec, transformer = (
        replace(run, output=run.output.with_name(f"{stem}.{part}.safetensors"), overwrite=True)
        for part in ("codec", "transformer")
    )
    with training(run) as trainer:
        if clips and trainer.is_main:
            write_clips(clips, clip_count)
        if run.restart or not codec.output.exists():
            trainer.log("1 of 2: the codec")
            steps = max(1, round(run.steps * CODEC_STEP_RATIO))
            miniature_codec.train_codec(replace(codec, steps=steps))
        trainer.log("2 of 2: the transformer")
        miniature_transformer.train_transformer(
            transformer, batch_size=batch_size, learning_rate=learning_rate
        )
        if trainer.is_main:
            run.check_can_write()
            _merge_weights(codec.output, transformer.output, run.output, recipe)
            codec.output.unlink()
            transformer.output.unlink()
        trainer.log(f"Wrote {run.output}.")


def _merge_weights(codec: Path, transformer: Path, output: Path, recipe: dict[str, float]) -> None:
    parts = {
        "codec": load_weights(codec, kind=miniature_codec.KIND, version=1),
        "transformer": load_weights(transformer, kind=miniature_transformer.KIND, version=1),
    }
    tensors = {
        f"{part}.{name}": tensor
        for part, weights in parts.items()
        for name, tensor in weights.tensors.items()
    }
    save_weights(output, tensors, kind=KIND, version=VERSION, settings=recipe)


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
