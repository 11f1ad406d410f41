"""The options that every trainer takes, and the paths that follow from them."""

from dataclasses import dataclass
from pathlib import Path

PRECISIONS = ("auto", "no", "bf16", "fp16")


@dataclass(frozen=True)
class RunOptions:
    output: Path
    steps: int
    seed: int = 0
    accumulate: int = 1  # batches per optimiser step, on each device
    mixed_precision: str = "auto"
    checkpoint_seconds: float = 60.0
    overwrite: bool = False
    restart: bool = False

    def __post_init__(self) -> None:
        if self.seed < 0 or not self.checkpoint_seconds >= 0:
            raise ValueError("--seed and --checkpoint-seconds must be 0 or more.")
        if self.output.is_dir() or self.output.suffix != ".safetensors":
            raise ValueError(
                f"Cannot write weights to {self.output}. Name a file that ends in .safetensors."
            )

    @property
    def checkpoint(self) -> Path:
        return self.output.with_suffix(".checkpoint")

    @property
    def cache(self) -> Path:
        """The folder of preprocessed clips and prompts."""
        return self.output.with_suffix(".cache")

    def check_can_write(self) -> None:
        if self.output.exists() and not self.overwrite:
            raise FileExistsError(
                f"{self.output} already exists. Choose another --output, or add --overwrite."
            )
