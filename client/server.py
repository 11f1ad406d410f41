"""Starting a ComfyUI on loopback with this pack in it, and stopping it again."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from .errors import ServerLostError
from .installation import PACK_ROOT, find_host
from .queue import Client

PACK_NAME = "ComfyUI-Unfreeze"
_START_TIMEOUT_SECONDS, _STOP_TIMEOUT_SECONDS = 600, 10
_LOOPBACK_RETRY_SECONDS = 5
_LOG_TAIL_LINES = 12
# ComfyUI also loads the models that it saved itself, from these folders under output/.
_OUTPUT_MODEL_FOLDERS = ("checkpoints", "clip", "diffusion_models", "loras", "vae")

# Runs ComfyUI's main.py, and exits when our process does, so a killed command frees the GPU.
_LAUNCHER = """
import os, runpy, sys, threading, psutil
parent = psutil.Process(int(sys.argv[1]))
threading.Thread(target=lambda: (parent.wait(), os._exit(1)), daemon=True).start()
sys.argv = sys.argv[2:]
sys.path.insert(0, os.getcwd())
runpy.run_path(sys.argv[0], run_name="__main__")
"""
_GPU_PROBE = (  # exits with 0 if there is a GPU
    "import torch; "
    "raise SystemExit(not any(b.is_available() for b in (torch.cuda, torch.xpu, torch.mps)))"
)


@dataclass(frozen=True)
class Server:
    client: Client
    process: subprocess.Popen[bytes]
    log_file: Path
    on_cpu: bool
    folder: Path  # holds its output/ and temp/
    kept: set[Path]  # files that must outlive the server

    @property
    def url(self) -> str:
        return self.client.url

    def keep(self, path: str) -> Path:
        """Don't delete this file when the server stops. Unlike a copy, this needs no space."""
        self.kept.add(self.folder / path)
        return self.folder / path

    def output_files(self) -> list[str]:
        """Every file in its output folder, in the form of `Output.path`."""
        files = filter(Path.is_file, (self.folder / "output").rglob("*"))
        return sorted(file.relative_to(self.folder).as_posix() for file in files)

    def log(self) -> str:
        return self.log_file.read_text(encoding="utf-8", errors="replace")


@contextmanager
def start_server(
    *, base_directory: Path | None = None, cpu: bool = False, arguments: Sequence[str] = ()
) -> Iterator[Server]:
    """Run ComfyUI on a free loopback port for the duration of the `with` block.

    It sees the user's own models, input files and node packs, and writes to a scratch folder.
    With `base_directory` it sees only what that folder holds. It uses a GPU if there is one,
    unless `cpu` is set.
    """
    host = find_host()
    python = _host_python(host)
    cpu = cpu or subprocess.run([python, "-c", _GPU_PROBE], capture_output=True).returncode > 0
    kept: set[Path] = set()
    with _scratch_folder(kept) as scratch:
        port = _free_port()
        command = [
            *(python, "-c", _LAUNCHER, str(os.getpid()), str(host / "main.py")),
            *("--listen", "127.0.0.1", "--port", str(port), "--disable-api-nodes"),
            *("--database-url", "sqlite:///:memory:"),
            *(["--cpu"] if cpu else []),
            *_folder_arguments(host, scratch, base_directory),
            *arguments,
        ]
        log_file = scratch / "comfyui.log"
        with log_file.open("wb") as log:
            process = subprocess.Popen(
                command,
                cwd=host,
                env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            client = Client(f"127.0.0.1:{port}", patience=_LOOPBACK_RETRY_SECONDS)
            client.name = "local CPU" if cpu else "local GPU"
            server = Server(client, process, log_file, cpu, base_directory or scratch, kept)
            _wait_until_up(server, port, python)
            yield server
        except ServerLostError as error:
            if process.poll() is None:
                raise
            raise ChildProcessError(f"ComfyUI stopped. {_log_tail(server)}") from error
        finally:
            process.terminate()
            try:
                process.wait(_STOP_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def _scratch_folder(kept: set[Path]) -> Iterator[Path]:
    """A temporary folder, deleted on exit unless `kept` by then names a file in it."""
    scratch = Path(tempfile.mkdtemp(prefix="unfreeze-"))
    try:
        yield scratch
    finally:
        if not any(file.is_relative_to(scratch) for file in kept):
            shutil.rmtree(scratch, ignore_errors=True)


def _host_python(host: Path) -> str:
    """The interpreter of ComfyUI's own environment if it has one, else the current one."""
    environments = [host / ".venv", host / "venv", host.parent / "python_embeded"]
    if not find_spec("comfyui_frontend_package"):
        environments += [host.parent / ".venv", host.parent / "venv"]
    programs = ("bin/python", "Scripts/python.exe", "python.exe")
    candidates = (folder / program for folder in environments for program in programs)
    return str(next(filter(Path.is_file, candidates), sys.executable))


def _folder_arguments(host: Path, scratch: Path, base_directory: Path | None) -> list[str]:
    if base_directory:
        base = base_directory.resolve()
        (base / "custom_nodes").mkdir(parents=True, exist_ok=True)
        arguments, paths = ["--base-directory", str(base)], {}
    else:
        base = host
        # ComfyUI empties its temp folder on start, so it must not share a running server's.
        arguments = ["--temp-directory", str(scratch), "--user-directory", str(scratch)]
        arguments += ["--output-directory", str(scratch / "output")]
        paths = {name: str(host / "output" / name) for name in _OUTPUT_MODEL_FOLDERS}

    installed = (pack for pack in base.glob("custom_nodes/*") if pack.suffix != ".disabled")
    if not any(pack.resolve() == PACK_ROOT.resolve() for pack in installed):
        paths["custom_nodes"] = str(scratch / "custom_nodes")
        _link_pack(scratch / "custom_nodes" / PACK_NAME)
    config = scratch / "paths.yaml"
    config.write_text(json.dumps({"unfreeze": paths}, ensure_ascii=False), encoding="utf-8")
    return [*arguments, "--extra-model-paths-config", str(config)]


def _link_pack(link: Path) -> None:
    link.parent.mkdir()
    try:
        link.symlink_to(PACK_ROOT, target_is_directory=True)
    except OSError:  # a link needs special rights on Windows
        unused = shutil.ignore_patterns(".*", "build", "output", "tests", "venv")
        shutil.copytree(PACK_ROOT, link, ignore=unused)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _log_tail(server: Server) -> str:
    return "\n  ".join(["Its log ends:", *server.log().splitlines()[-_LOG_TAIL_LINES:]])


def _wait_until_up(server: Server, port: int, python: str) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while server.process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise ChildProcessError(
        f"ComfyUI did not start under {python}. {_log_tail(server)}\n"
        "Start ComfyUI as you usually do, and give its address with --server."
    )
