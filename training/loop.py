"""The training loop of all the trainers, data-parallel through accelerate.

Each batch is seeded from the run's seed and its index, so there is no data loader or RNG state to
save, and a resumed run gives the same weights as an uninterrupted one.
"""

import atexit
import math
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from ..media.files import locked
from .checkpoint import load_checkpoint, save_checkpoint
from .run import RunOptions

MAX_GRAD_NORM = 1.0
WARMUP = 0.05  # share of a run
LOSS_WINDOW = 50  # steps that the progress bar's loss is averaged over
_DTYPES = {"no": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_STOP_SIGNALS = [n for n in signal.Signals if n.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@dataclass(frozen=True)
class TrainingStep:
    """One batch. `generator` (on the CPU) and torch's global generators are seeded for it."""

    index: int
    generator: torch.Generator
    device: torch.device


def warmup_cosine(done: float) -> float:
    """Linear warm-up, then cosine decay to 0, as the share `done` of a run goes from 0 to 1."""
    if done < WARMUP:
        return done / WARMUP
    return (1 + math.cos(math.pi * (done - WARMUP) / (1 - WARMUP))) / 2


@contextmanager
def training(run: RunOptions) -> Iterator["Trainer"]:
    """Lock the output. Enter before preprocessing, so that an unwritable output fails early."""
    accelerator = _accelerator()
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(locked(run.output))
        run.check_can_write()
        yield Trainer(run, accelerator)


class Trainer:
    def __init__(self, run: RunOptions, accelerator: Any) -> None:
        self.run, self.accelerator = run, accelerator
        self.device: torch.device = accelerator.device
        self.is_main: bool = accelerator.is_main_process
        self.precision = _precision(run.mixed_precision, self.device)
        self.dtype = _DTYPES[self.precision]
        resumes = run.checkpoint.exists() and not run.restart
        self.checkpoint = load_checkpoint(run.checkpoint) if resumes else None
        self._scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")
        torch.manual_seed(run.seed)  # for the caller's initial weights

    def log(self, message: str) -> None:
        if self.is_main:
            tqdm.write(message)

    def distributed_map(
        self, items: Sequence[Any], work: Callable[[Any], Any], title: str
    ) -> list[Any]:
        """`work(item)` for every item, divided among the processes; each gets all the results."""
        processes = self.accelerator.num_processes
        indices = range(self.accelerator.process_index, len(items), processes)
        done = [(i, work(items[i])) for i in tqdm(indices, title, disable=not self.is_main)]
        return [result for _, result in sorted(self._gather(done), key=lambda pair: pair[0])]

    def fit(
        self,
        module: nn.Module,
        optimisers: Sequence[Optimizer],
        loss: Callable[[TrainingStep], Tensor],
        *,
        settings: Mapping[str, Any],
        save: Callable[[], None],
        schedule: Callable[[float], float] = warmup_cosine,
    ) -> list[float]:
        """Train `module`, call `save` in the main process, and return every step's loss.

        module: the trainable part, which is checkpointed. Keep a frozen model outside it.
        loss: draws its batch from the step's generator. It runs under autocast.
        settings: the other hyperparameters and a checksum of the data, as JSON values.
            A checkpoint is resumed only if they are unchanged.
        schedule: maps progress, from 0 to 1, to a factor on the learning rates.
        """
        run, accelerator = self.run, self.accelerator
        settings = {
            **settings,
            "steps": run.steps,
            "seed": run.seed,
            "batches a step": run.accumulate * accelerator.num_processes,
            "precision": self.precision,
        }
        rates = [[group["lr"] for group in optimiser.param_groups] for optimiser in optimisers]
        loss_module = accelerator.prepare(_LossModule(module, loss))
        parameters = [p for p in module.parameters() if p.requires_grad]
        parts: list[Any] = [module, *optimisers, self._scaler]
        losses = self._resume(parts, settings)
        saved_at, steps = time.monotonic(), range(len(losses), run.steps)

        def save_state() -> None:
            state = {"parts": [part.state_dict() for part in parts], "losses": torch.tensor(losses)}
            save_checkpoint(run.checkpoint, state, settings)

        module.train()
        bar = tqdm(steps, "Training", run.steps, initial=steps.start, disable=not self.is_main)
        try:
            for index in bar:
                factor = schedule((index + 0.5) / run.steps)
                for optimiser, base_rates in zip(optimisers, rates, strict=True):
                    for group, rate in zip(optimiser.param_groups, base_rates, strict=True):
                        group["lr"] = rate * factor
                mean = self._backward(loss_module, index)
                with _signals_deferred():  # so that a checkpoint never holds half an update
                    self._update(optimisers, parameters)
                    losses.append(mean)
                bar.set_postfix_str(f"loss {np.mean(losses[-LOSS_WINDOW:]):.4f}", refresh=False)
                if self.is_main and time.monotonic() - saved_at >= run.checkpoint_seconds:
                    save_state()
                    saved_at = time.monotonic()
            module.eval()
            if self.is_main:
                run.check_can_write()
                save()
        except (KeyboardInterrupt, FileExistsError):
            if self.is_main and len(losses) > steps.start:
                with _signals_deferred():
                    save_state()
                self.log(f"Saved step {len(losses)} of {run.steps}. Repeat the command to go on.")
            raise

        if self.is_main:
            run.checkpoint.unlink(missing_ok=True)
        accelerator.wait_for_everyone()
        return losses

    def _resume(self, parts: Sequence[Any], settings: Mapping[str, Any]) -> list[float]:
        losses: list[float] = []
        if saved := self.checkpoint:
            saved.check_settings(settings)
            # Not strict: older checkpoints lack the last part, the gradient scaler.
            for part, state in zip(parts, saved.state["parts"], strict=False):
                part.load_state_dict(state)
            losses = saved.state["losses"].tolist()
            self.log(f"Resuming at step {len(losses)} of {self.run.steps}.")
            if saved.meter_changed(settings):
                self.log(
                    "The scores that this run began with are no longer cached. It goes on with "
                    "this version's, and cannot check that the clips are the same."
                )
        if len(set(self._gather([len(losses)]))) > 1:
            raise ValueError(
                f"Only some processes see {self.run.checkpoint}. "
                "Put --output in a folder that all the machines share."
            )
        return losses

    def _gather(self, items: list[Any]) -> list[Any]:
        from accelerate.utils import gather_object

        return list(gather_object(items))

    def _backward(self, loss_module: nn.Module, index: int) -> float:
        run, accelerator = self.run, self.accelerator
        total = torch.zeros((), device=self.device)
        first = accelerator.process_index * run.accumulate
        for batch in range(first, first + run.accumulate):
            seeds = np.random.SeedSequence([run.seed, index, batch])
            batch_seed, global_seed = seeds.generate_state(2)
            torch.manual_seed(int(global_seed))
            step = TrainingStep(index, torch.Generator().manual_seed(int(batch_seed)), self.device)
            with torch.autocast(self.device.type, self.dtype, enabled=self.precision != "no"):
                value = loss_module(step).float() / run.accumulate
            self._scaler.scale(value).backward()
            total += value.detach()
        mean: float = float(accelerator.reduce(total, "sum")) / accelerator.num_processes
        if not math.isfinite(mean):
            raise ValueError(
                f"The loss became {mean} at step {index + 1}. Lower the learning rate or try "
                "--mixed-precision no, and add --restart."
            )
        return mean

    def _update(self, optimisers: Sequence[Optimizer], parameters: Sequence[Tensor]) -> None:
        scaler = self._scaler
        for optimiser in optimisers:
            scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(parameters, MAX_GRAD_NORM)
        for optimiser in optimisers:
            scaler.step(optimiser)
            optimiser.zero_grad()
        scaler.update()


class _LossModule(nn.Module):
    """The loss as a forward pass, since DistributedDataParallel syncs gradients only through it."""

    def __init__(self, trained: nn.Module, loss: Callable[[TrainingStep], Tensor]) -> None:
        super().__init__()
        self.trained = trained
        self.loss = loss

    def forward(self, step: TrainingStep) -> Tensor:
        return self.loss(step)


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Hold back SIGINT, SIGTERM and SIGHUP until the block ends."""
    pending: list[int] = []
    handlers = {
        number: signal.signal(number, lambda caught, _: pending.append(caught))
        for number in _STOP_SIGNALS
        if callable(signal.getsignal(number))  # not if it is ignored, as under nohup
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if pending:
            signal.raise_signal(pending[0])


def _precision(chosen: str, device: torch.device) -> str:
    if chosen != "auto":
        return chosen
    if device.type != "cuda":
        return "no"
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


def _accelerator() -> Any:
    try:
        from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
    except ModuleNotFoundError as error:
        raise OSError("Training needs accelerate. Run: pip install accelerate") from error

    # We use torch's autocast, since accelerate fixes one precision for the life of the process.
    accelerator = Accelerator(
        mixed_precision="no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    if accelerator.num_processes > 1:
        atexit.register(PartialState().destroy_process_group)
    return accelerator
