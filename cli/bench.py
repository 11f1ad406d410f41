"""`unfreeze bench`: each subcommand's options, which go to `run` in the benchmark of that name."""

import argparse
from importlib import import_module
from pathlib import Path

from ..client.installation import import_host
from .main import UsageError
from .numbers import positive_float, positive_int

METER_PARTS = ("known", "real", "scenes", "invariance", "parallax", "previews", "speed", "memory")
REPAIR_PARTS = (
    "lock",
    "own-drift",
    "smooth",
    "trim",
    "sync",
    "retime",
    "pace",
    "flashes",
    "between",
    "speed",
    "memory",
)
PART_NEEDS = {"pairs": "folder", "events": "folder", "folder": "folder", "holds": "sounds"}
ARMS = ("sampler", "adapter", "scout", "plain", "best-of-8")
CONTROL_REPORTS = {
    ("--hits",): "have an independent judge count hits",
    ("--alg",): "report the motion of plain runs, and ALG's effect on it",
    ("--drafts",): "report how well drafts predict the final clip",
    ("--cost", "--correction"): "count the operations of Wan and its VAE, and time a reference",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    benchmarks = parser.add_subparsers(dest="benchmark", metavar="BENCHMARK", required=True)

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return benchmarks.add_parser(name, help=summary, description=summary)

    speed = add("speed", "time ALG's modes and DyMoS against stock sampling")
    _add_count(speed, "--steps", 50, "sampling steps", least=5)
    speed.add_argument("--cfg", type=positive_float, default=5.0, help="default: the paper's 5")
    _add_count(speed, "--repeats", 1, "runs of each arm; each step's best time counts")
    speed.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")

    meter = add("meter", "check the meter against known motion")
    _add_parts(meter, METER_PARTS, "folder")
    meter.add_argument(
        "--folder",
        type=Path,
        help="real clips, at any depth: single shots, or PAGE/NAME/calm.mp4 and lively.mp4 for "
        "pairs (default, for known: the template previews)",
    )
    meter.add_argument(
        "--half",
        choices=("blind", "tuning"),
        default="blind",
        help="of the real clips; only the tuning half lists its failures (default: blind)",
    )
    _add_count(meter, "--cases", 20, "altered real clips of each kind")
    _add_count(meter, "--scenes", 40, "synthetic scenes of each kind", least=4)
    meter.add_argument("--seed", type=int, default=0, help="another seed draws other cases")

    repair = add("repair", "check the repair on real clips with known faults")
    _add_parts(repair, REPAIR_PARTS, "sounds")
    repair.add_argument(
        "--folder", type=Path, help="real clips, at any depth (default: the template previews)"
    )
    repair.add_argument("--sounds", type=Path, help="a folder with speech/, music/ and ambience/")
    _add_count(repair, "--clips", 20, "clips for each part")
    repair.add_argument(
        "--tuning", action="store_true", help="use the previews for tuning, not those held out"
    )
    repair.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the videos")

    smoothness = add("smoothness", "check that jerky clips score as less smooth")
    _add_count(smoothness, "--frames", 25, "frames of each clip")

    estimator = add("estimator", "check the learned estimator beside the meter")
    estimator.add_argument("estimator", nargs="?", type=Path, help="default: the bundled one")
    _add_count(estimator, "--scenes", 150, "scenes in each set")
    estimator.add_argument("--skip-real", action="store_true", help="leave out the labelled clips")

    control = add("control", "check that asked intensities come out as measured")
    control.add_argument(
        "arms",
        nargs="*",
        metavar="ARM",
        help=f"{', '.join(ARMS)}, or an adapter file (default: those five)",
    )
    control.add_argument(
        "--scenes", type=positive_int, metavar="N", help="default: the paper's 30; 60 with --hits"
    )
    _add_count(control, "--first-scene", 1000, "the seed of the first scene")
    control.add_argument("--cfg", type=positive_float, default=1.0, help="default: 1")
    control.add_argument(
        "--miniature", type=Path, metavar="FILE", help="your own, from `unfreeze train miniature`"
    )
    reports = control.add_mutually_exclusive_group()
    for flags, summary in CONTROL_REPORTS.items():
        const, help_text = flags[0].removeprefix("--"), f"instead, {summary}"
        reports.add_argument(
            *flags, dest="report", action="store_const", const=const, help=help_text
        )
    reports.add_argument(
        "--replay",
        type=Path,
        metavar="FOLDER",
        help="instead, judge the sampler on a model that replays these clips, of 65 frames or more",
    )

    study = add("study", "check that a study's overhead per job stays flat")
    _add_count(study, "--jobs", 1000, "jobs in the large study", least=40)


def _add_parts(parser: argparse.ArgumentParser, parts: tuple[str, ...], option: str) -> None:
    choices = *parts, *(part for part, needed in PART_NEEDS.items() if needed == option)
    help_text = f"default: all that need no --{option}"
    parser.add_argument("--only", nargs="+", choices=choices, default=parts, help=help_text)


def _add_count(
    parser: argparse.ArgumentParser, option: str, default: int, meaning: str, least: int = 1
) -> None:
    def count(text: str) -> int:
        if positive_int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is too few. Give {least} or more")
        return int(text)

    help_text = f"{meaning} (default: {default})"
    parser.add_argument(option, type=count, default=default, metavar="N", help=help_text)


def run(args: argparse.Namespace) -> int:
    options = dict(vars(args))
    name = options.pop("benchmark")
    for part in options.get("only", ()):
        if part in PART_NEEDS and not options[PART_NEEDS[part]]:
            raise UsageError(f"--only {part} needs --{PART_NEEDS[part]}.")
    if options.get("sounds") and "holds" not in args.only:
        raise UsageError("--sounds is for --only holds.")
    for arm in options.get("arms", ()):
        if arm not in ARMS and not Path(arm).is_file():
            raise UsageError(f"There is no arm {arm}. Name {', '.join(ARMS)} or an adapter file.")
    if name in ("speed", "control"):
        import_host(cpu=options.pop("cpu", False))
    elif name == "repair" and "sync" in args.only:
        import_host(cpu=True)
    try:
        import_module(f"..benchmarks.{name}", __package__).run(**options)
    except ModuleNotFoundError as error:
        if error.name != "cv2":
            raise
        raise ValueError("This needs OpenCV. Run: pip install opencv-python-headless") from error
    return 0
