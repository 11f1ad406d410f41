"""Dispatch to one command's module, importing no other: most of them need torch or ComfyUI."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "run": (".run", "make a video from a picture, through ComfyUI's queue"),
    "demo": (".demo", "show the pack at work on the bundled miniature model"),
    "measure": (".measure", "score the object and camera motion of video files"),
    "repair": (".repair", "cut frozen stretches, lock the camera or change the speed of videos"),
    "study": (".study", "compare settings or workflows with the same seeds"),
    "train adapter": (".train.adapter", "teach a model the two intensities"),
    "train estimator": (".train.estimator", "train a learned motion estimator"),
    "train miniature": (".train.miniature", "reproduce the bundled miniature model"),
    "bench speed": (".bench.speed", "time ALG's modes against stock sampling"),
    "bench meter": (".bench.meter", "check the meter against known motion"),
    "bench repair": (".bench.repair", "check the repair on real clips with known faults"),
    "bench estimator": (".bench.estimator", "check the learned estimator beside the meter"),
    "bench control": (".bench.control", "check that asked intensities come out as measured"),
    "bench study": (".bench.study", "check that a study's overhead stays flat"),
}


def _overview() -> argparse.ArgumentParser:
    table = "\n".join(f"  {name:<17}{summary}" for name, (_, summary) in COMMANDS.items())
    return argparse.ArgumentParser(
        prog="unfreeze",
        usage="unfreeze COMMAND [--help] ...",
        description=f"commands:\n{table}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    name = next((n for n in COMMANDS if words[: len(n.split())] == n.split()), None)
    if name is None:
        _overview().print_help()
        if not words or words[-1] in ("-h", "--help"):
            return 0
        print(f"\nunfreeze: there is no command '{' '.join(words[:2])}'.", file=sys.stderr)
        return 2

    module_name, summary = COMMANDS[name]
    try:
        module = import_module(module_name, __package__)
        parser = argparse.ArgumentParser(prog=f"unfreeze {name}", description=summary)
        module.add_arguments(parser)
        return int(module.run(parser.parse_args(words[len(name.split()) :])))
    except (ValueError, OSError) as error:
        print(f"unfreeze {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
