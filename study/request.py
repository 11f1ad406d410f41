"""The options of one `unfreeze study` command. Imports no torch, since --help needs it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from ..motion.dino import SMALL_DINO

# An arm is not recommended if its mean exceeds the baseline's by more than this. The drifts are in
# their scores' units, and any motion adds some; the other two are shares of the takes, 0 to 1.
HARM_LIMITS = {"identity_drift": 0.15, "colour_drift": 5.0, "broken": 0.15, "failed": 0.15}
GOALS = {  # the metric that each --goal raises
    "object": "object_motion",
    "camera": "camera_motion",
    "dynamic": "dynamic",
    "usable": "usable",
    "hits": "hits",
}


@dataclass(frozen=True)
class Request:
    """Each field is the command-line option of the same name."""

    workflow: str
    cases: Path | None = None
    baseline: str = "stock"
    arm: Sequence[str] = ()  # empty means "modes"
    set: Sequence[str] = ()
    prompt: str | None = None
    seeds: int = 1
    seed: int = 0
    goal: str = "object"
    max_drift: float = HARM_LIMITS["identity_drift"]
    encoder: str = SMALL_DINO
    output: Path = Path("study")

    def __post_init__(self) -> None:
        if not self.max_drift >= 0:
            raise ValueError(f"--max-drift is {self.max_drift}. Give 0 to 1, where 1 is no limit.")
        if self.max_drift != Request.max_drift and self.encoder.casefold() == "none":
            raise ValueError(
                "--max-drift needs an encoder to measure drift. Leave one of them out."
            )
        if self.cases is None and "{name}" in (self.prompt or ""):
            raise ValueError("{name} in --prompt stands for a picture's name. Give some pictures.")

    @property
    def harm_limits(self) -> dict[str, float]:
        return HARM_LIMITS | {"identity_drift": self.max_drift}

    def command(self, servers: Sequence[str]) -> str:
        """The command line that repeats this request."""
        words = ["unfreeze", "study", *([str(self.cases)] if self.cases else [])]
        for option in fields(self):
            if option.name != "cases" and (value := getattr(self, option.name)) != option.default:
                for each in value if isinstance(value, list | tuple) else [value]:
                    words += [f"--{option.name.replace('_', '-')}", str(each)]
        return shlex.join([*words, *(word for url in servers for word in ("--server", url))])
