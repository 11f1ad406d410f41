"""Dispatch to one command's module, importing no other: most of them need torch or ComfyUI."""

import argparse
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from tqdm import tqdm

# Each is the module of that name, with a folder for its first word.
COMMANDS = {
    "run": "make a video from a picture, through ComfyUI's queue",
    "demo": "show the pack at work on the bundled miniature model",
    "measure": "score the object and camera motion of video files",
    "repair": "cut frozen stretches, lock the camera or change the speed of videos",
    "study": "compare settings or workflows with the same seeds",
    "train adapter": "teach a model the two intensities",
    "train estimator": "train a learned motion estimator",
    "train miniature": "reproduce the bundled miniature model",
    "bench": "reproduce the figures in docs/evidence.md",
}


class Terminated(KeyboardInterrupt):
    """A request to stop, which tidies up as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        signal.signal(number, lambda *_: None)  # `timeout` sends it twice
        raise Terminated(number)

    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    ours = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]  # not nohup's
    if threading.current_thread() is not threading.main_thread():
        ours = []
    for number in ours:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)


def _write_utf8() -> None:
    """Windows gives redirected output an encoding that cannot hold every file's name."""
    as_named = sys.getfilesystemencodeerrors()  # so that a printed path can be opened
    for stream, errors in ((sys.stdout, as_named), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)


def _overview() -> argparse.ArgumentParser:
    table = "\n".join(f"  {name:<18}{summary}" for name, summary in COMMANDS.items())
    return argparse.ArgumentParser(
        prog="unfreeze",
        usage="unfreeze COMMAND [--help] ...",
        description=f"commands:\n{table}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def main(argv: Sequence[str] | None = None) -> int:
    _write_utf8()
    words = list(sys.argv[1:] if argv is None else argv)
    name = next((n for n in COMMANDS if words[: len(n.split())] == n.split()), None)
    if name is None:
        _overview().print_help()
        if not words or words[-1] in ("-h", "--help"):
            return 0
        print(f"\nunfreeze: there is no command '{' '.join(words[:2])}'.", file=sys.stderr)
        return 2

    try:
        with _signals_as_ctrl_c():
            module = import_module(f".{name.replace(' ', '.')}", __package__)
            parser = argparse.ArgumentParser(prog=f"unfreeze {name}", description=COMMANDS[name])
            module.add_arguments(parser)
            code = int(module.run(parser.parse_args(words[len(name.split()) :])))
            sys.stdout.flush()
            return code
    except BrokenPipeError:  # as under `| head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError) as error:
        say(f"unfreeze {name}: {error}")
        return 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.number if isinstance(stop, Terminated) else signal.SIGINT)


def printable(text: str) -> str:
    """A file's name or a server's message must not move the terminal's cursor or reorder a line."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "?", text)


def say(text: str) -> None:
    """On standard error, above any progress bar."""
    tqdm.write(printable(text), sys.stderr)
