"""The `unfreeze` entry point. It imports only the module of the command that was given.

Each has `add_arguments(parser)` and `run(args)`, and imports torch only inside `run`, so that
--help is quick.
"""

import argparse
import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from tqdm import tqdm

from ..client.installation import pack_version

# A name is also its module's path: "train adapter" is train/adapter.py.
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


class UsageError(ValueError):
    """An option's value is refused, whatever the files hold. The exit code is argparse's, 2."""


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """SIGTERM and SIGHUP run the same clean-up as Ctrl-C. The interrupt holds their number."""

    def stop(number: int, _: object) -> None:
        signal.signal(number, lambda *_: None)  # ignore repeats: timeout(1) sends two
        raise KeyboardInterrupt(number)

    available = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # A signal that is already handled or ignored, as under nohup, is left alone.
    handled = [number for number in available if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def _use_utf8_output() -> None:
    """On Windows, redirected output defaults to a code page that lacks most characters."""
    path_errors = sys.getfilesystemencodeerrors()  # so that a printed path can be opened
    for stream, errors in ((sys.stdout, path_errors), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)


def main(argv: Sequence[str] | None = None) -> int:
    _use_utf8_output()
    words = list(sys.argv[1:] if argv is None else argv)
    if words == ["--version"]:
        print(f"unfreeze {pack_version()}")
        return 0
    name = next((n for n in COMMANDS if words[: len(n.split())] == n.split()), None)
    if name is None:
        print("usage: unfreeze [--version] COMMAND [--help] ...\n\ncommands:")
        for command, summary in COMMANDS.items():
            print(f"  {command:<18}{summary}")
        if not words or words[-1] in ("-h", "--help"):
            return 0
        print(f"\nunfreeze: there is no command '{' '.join(words[:2])}'.", file=sys.stderr)
        return 2

    try:
        with _signals_as_interrupts():
            module = import_module(f".{name.replace(' ', '.')}", __package__)
            parser = argparse.ArgumentParser(prog=f"unfreeze {name}", description=COMMANDS[name])
            module.add_arguments(parser)
            code = int(module.run(parser.parse_args(words[len(name.split()) :])))
            sys.stdout.flush()
            return code
    except BrokenPipeError:  # as with `| head`; redirect, or the flush at exit would fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError) as error:
        log(f"unfreeze {name}: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as stop:
        return 128 + (int(stop.args[0]) if stop.args else signal.SIGINT)


@contextmanager
def checking_options(args: argparse.Namespace) -> Iterator[None]:
    """Turn a ValueError into a `UsageError` that names the command's options."""
    try:
        yield
    except ValueError as error:
        raise UsageError(with_option_names(str(error), args)) from error


def with_option_names(text: str, args: argparse.Namespace) -> str:
    """A message that names a node's inputs, for the terminal: min_object becomes --min-object.

    A name of one word, such as speed, may be plain English. It counts first, or after "set".
    """

    def as_option(word: re.Match[str]) -> str:
        is_named = word.start() == 0 or text[: word.start()].lower().endswith("set ")
        is_option = word[0] in args and ("_" in word[0] or is_named)
        return f"--{word[0].replace('_', '-')}" if is_option else word[0]

    return re.sub(r"\w[\w./\\=-]*\w", as_option, text)  # a path or NAME=VALUE is one word


def printable(text: str) -> str:
    """Replace control and bidirectional characters, which could garble the terminal, with "?"."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "?", text)


def log(text: str) -> None:
    """Print to standard error, above any progress bar."""
    tqdm.write(printable(text), sys.stderr)
