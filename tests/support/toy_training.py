"""A regression that uses every part of the training loop, in-process or as a script."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn

ROOT = Path(__file__).resolve().parents[2]


def run_processes(arguments, count=1):
    """Run `python *arguments` as `count` CPU processes of one job; return their exit codes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "unfreeze").symlink_to(ROOT, target_is_directory=True)
        shared = {**os.environ, "PYTHONPATH": folder, "ACCELERATE_USE_CPU": "true"}
        shared |= {"OMP_NUM_THREADS": str(torch.get_num_threads())}
        if count > 1:
            shared |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
            shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
            shared |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
        ranks = [{"RANK": str(n), "LOCAL_RANK": str(n)} if count > 1 else {} for n in range(count)]
        command = [sys.executable, *map(str, arguments)]
        processes = [subprocess.Popen(command, env=shared | rank, cwd=folder) for rank in ranks]
        try:
            return [process.wait(timeout=300) for process in processes]
        finally:
            for process in processes:
                process.kill()


def train(output, *, watch=lambda step: None, data="toy", steps=12, **run):
    from unfreeze.training.loop import training
    from unfreeze.training.run import RunOptions

    with training(RunOptions(output, steps, **{"checkpoint_seconds": 0} | run)) as trainer:
        return fit(trainer, watch, data)


def fit(trainer, watch, data):
    from unfreeze.media.weights import save_weights

    net = nn.Sequential(nn.Linear(3, 16), nn.Dropout(0.1), nn.Tanh(), nn.Linear(16, 1))
    optimisers = [
        torch.optim.AdamW(net[0].parameters(), 0.03),
        torch.optim.SGD(net[3].parameters(), 0.1, momentum=0.5),
    ]

    def loss(step):
        watch(step)
        x = torch.randn(16, 3, generator=step.generator).to(step.device)
        return (net(x)[:, 0] - x.sum(1)).square().mean()

    return trainer.fit(
        net,
        optimisers,
        loss,
        settings={"data": data},
        save=lambda: save_weights(trainer.run.output, net.state_dict(), kind="toy", version=1),
    )


if __name__ == "__main__":
    # os._exit, like a kill, runs no clean-up.
    train(Path(sys.argv[1]), watch=lambda step: step.index == int(sys.argv[2]) and os._exit(9))
