"""The one training loop. accelerate spreads it over devices and machines.

A step's randomness depends only on the seed and its number, so there is no data loader or
random state to save, and a resumed run ends exactly where an unbroken one would.
"""

import atexit
import math
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from .checkpoint import load_checkpoint, save_checkpoint
from .run import Run


@dataclass(frozen=True)
class Step:
    """One batch. `generator` (on the CPU) and torch's global generators are seeded for it."""

    index: int
    generator: torch.Generator
    device: torch.device


def warmup_cosine(warmup: float = 0.05) -> Callable[[float], float]:
    """A schedule that rises over the first `warmup` of the run, then falls to 0."""

    def schedule(done: float) -> float:
        if done < warmup:
            return done / warmup
        return (1 + math.cos(math.pi * (done - warmup) / (1 - warmup))) / 2

    return schedule


class Trainer:
    """Make it before preparing data: it refuses at once a run that could not be saved."""

    def __init__(self, run: Run) -> None:
        run.refuse_overwrite()
        run.output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=run.output.parent).close()
        self.run = run
        self.accelerator = _accelerator(run.mixed_precision)
        self.device: torch.device = self.accelerator.device
        self.is_main: bool = self.accelerator.is_main_process
        torch.manual_seed(run.seed)  # for the caller's initial weights

    def say(self, message: str) -> None:
        if self.is_main:
            tqdm.write(message)

    def share(self, items: Sequence[Any], work: Callable[[Any], Any], title: str) -> list[Any]:
        """`work(item)` for every item, divided among the processes; each gets all the results."""
        from accelerate.utils import gather_object

        processes = self.accelerator.num_processes
        mine = range(self.accelerator.process_index, len(items), processes)
        done = [(i, work(items[i])) for i in tqdm(mine, title, disable=not self.is_main)]
        return [result for _, result in sorted(gather_object(done), key=lambda pair: pair[0])]

    def fit(
        self,
        module: nn.Module,
        optimisers: Sequence[Optimizer],
        loss: Callable[[Step], Tensor],
        *,
        settings: Mapping[str, Any],
        save: Callable[[], None],
        schedule: Callable[[float], float] | None = None,
    ) -> list[float]:
        """Train `module`, call `save` in the main process, and return every step's loss.

        module: all that changes, and is checkpointed. Keep a frozen base outside it.
        loss: draws its batch from the step's generator. It runs under autocast.
        settings: JSON values for all else that decides the result, with a checksum of the data.
            A checkpoint is resumed only if they are unchanged.
        schedule: from the share of the run that is done, to a factor on the learning rates.
        """
        run, accelerator = self.run, self.accelerator
        settings = {
            **settings,
            "steps": run.steps,
            "seed": run.seed,
            "batches a step": run.accumulate * accelerator.num_processes,
            "precision": accelerator.mixed_precision,
        }
        rates = [[group["lr"] for group in optimiser.param_groups] for optimiser in optimisers]
        objective = accelerator.prepare(_Objective(module, loss))
        parameters = [p for p in module.parameters() if p.requires_grad]
        parts: list[Any] = [module, *optimisers, *filter(None, [accelerator.scaler])]
        losses = self._resume(parts, settings)

        module.train()
        saved_at = time.monotonic()
        steps = range(len(losses), run.steps)
        bar = tqdm(steps, "Training", run.steps, initial=steps.start, disable=not self.is_main)
        for index in bar:
            factor = schedule((index + 0.5) / run.steps) if schedule else 1.0
            for optimiser, base_rates in zip(optimisers, rates, strict=True):
                for group, rate in zip(optimiser.param_groups, base_rates, strict=True):
                    group["lr"] = rate * factor
            losses.append(self._backward(objective, index))
            self._update(optimisers, parameters)
            bar.set_postfix_str(f"loss {np.mean(losses[-50:]):.4f}", refresh=False)
            if self.is_main and time.monotonic() - saved_at >= run.checkpoint_seconds:
                state = {
                    "parts": [part.state_dict() for part in parts],
                    "losses": torch.tensor(losses),
                }
                save_checkpoint(run.checkpoint, state, settings)
                saved_at = time.monotonic()

        module.eval()
        if self.is_main:
            run.refuse_overwrite()
            save()
            run.checkpoint.unlink(missing_ok=True)
        accelerator.wait_for_everyone()
        return losses

    def _resume(self, parts: Sequence[Any], settings: Mapping[str, Any]) -> list[float]:
        losses: list[float] = []
        if self.run.checkpoint.exists() and not self.run.restart:
            state = load_checkpoint(self.run.checkpoint, settings)
            for part, saved in zip(parts, state["parts"], strict=True):
                part.load_state_dict(saved)
            losses = state["losses"].tolist()
            self.say(f"Resuming at step {len(losses)} of {self.run.steps}.")
        starts = self.accelerator.gather(torch.tensor([len(losses)], device=self.device))
        if starts.unique().numel() > 1:
            raise ValueError(
                f"Only some processes see {self.run.checkpoint}. "
                "Put --output in a folder that all the machines share."
            )
        return losses

    def _backward(self, objective: nn.Module, index: int) -> float:
        run, accelerator = self.run, self.accelerator
        total = torch.zeros((), device=self.device)
        first = accelerator.process_index * run.accumulate
        for batch in range(first, first + run.accumulate):
            own, shared = np.random.SeedSequence([run.seed, index, batch]).generate_state(2)
            torch.manual_seed(int(shared))
            step = Step(index, torch.Generator().manual_seed(int(own)), self.device)
            value = objective(step) / run.accumulate
            accelerator.backward(value)
            total += value.detach()
        mean: float = float(accelerator.reduce(total, "sum")) / accelerator.num_processes
        if not math.isfinite(mean):
            raise ValueError(
                f"The loss became {mean} at step {index + 1}. Lower the learning rate or try "
                "--mixed-precision no, and add --restart."
            )
        return mean

    def _update(self, optimisers: Sequence[Optimizer], parameters: Sequence[Tensor]) -> None:
        # accelerate's wrapped optimisers each update the loss scale, which is wrong for several.
        scaler = self.accelerator.scaler or torch.amp.GradScaler(enabled=False)
        for optimiser in optimisers:
            scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(parameters, 1.0)
        for optimiser in optimisers:
            scaler.step(optimiser)
            optimiser.zero_grad()
        scaler.update()


class _Objective(nn.Module):
    """Makes the caller's loss the forward pass, which is what accelerate syncs and autocasts."""

    def __init__(self, trained: nn.Module, loss: Callable[[Step], Tensor]) -> None:
        super().__init__()
        self.trained = trained
        self.loss = loss

    def forward(self, step: Step) -> Tensor:
        return self.loss(step)


def _accelerator(precision: str) -> Any:
    try:
        from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
        from accelerate.state import AcceleratorState
    except ModuleNotFoundError as error:
        raise OSError("Training needs accelerate. Run: pip install accelerate") from error

    if precision == "auto" and torch.cuda.is_available():
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    AcceleratorState._reset_state()  # or a process could only ever use one precision
    accelerator = Accelerator(
        mixed_precision="no" if precision == "auto" else precision,
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    atexit.register(PartialState().destroy_process_group)
    return accelerator
