"""`unfreeze study`: compare variants of a workflow on the same seeds, and write a report."""

import argparse
from dataclasses import fields
from pathlib import Path

from ..client.settings import split_setting
from ..study.request import GOALS, Request
from .main import checking_options, log
from .numbers import positive_int
from .run import add_workflow_arguments

_EPILOG = """arms are written BASE[,SETTING=VALUE...], and BASE is one of:
  stock                      the workflow without ALG or DyMoS
  full, fast, filtered_only  stock, with ALG in that mode; modes is all three
  grid                       the paper's nine settings, or those that you list
  dymos                      stock, with DyMoS
  sampler                    stock, with Set the Motion in place of the sampler
  repair                     stock, with MotionRepair on the video
  rope                       stock, with ComfyUI's ScaleROPE at scale_t 1.5
  as_is                      the workflow unchanged
  NAME_OR_FILE               another workflow
+dymos, +sampler and +repair go on any of them, as in full+dymos or dymos+repair.

examples:
  unfreeze study pictures --workflow mine.json --arm grid,strength=0.5/1/1.5 --arm rival.json
  unfreeze study samples --workflow wan22_4step --arm sampler,object_motion=7,camera_motion=1"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _EPILOG, argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add(
        "cases",
        nargs="?",
        type=Path,
        metavar="FOLDER_OR_CSV",
        help="pictures with their prompts in .txt files, a CSV with the columns image and "
        "prompt, or samples for twelve of ours (default: the workflow's own image and prompt)",
    )
    add_workflow_arguments(parser, "change an input in every arm")
    add("--arm", action="append", help="what to compare; may be repeated (default: modes)")
    add("--baseline", metavar="ARM", help="what to compare with (default: stock)")
    add("--prompt", metavar="TEXT", help="for pictures that have none; {name} is the file's name")
    add("--seeds", type=positive_int, metavar="N", help="clips for each case and arm (default: 1)")
    add("--seed", type=int, help="the seed that the cases' seeds derive from (default: 0)")
    add(
        "--server",
        action="append",
        metavar="URL",
        help="a running ComfyUI; may be repeated (default: start one, and stop it after)",
    )
    add("--goal", choices=GOALS, help="what to raise (default: object)")
    add(
        "--max-drift",
        type=float,
        metavar="RISE",
        help=f"pass over arms that add more identity drift (default: {Request.max_drift})",
    )
    add(
        "--encoder",
        metavar="NAME_OR_FOLDER",
        help="the DINO model for consistency and identity drift, or none "
        f"(default: {Request.encoder}, an 88 MB download)",
    )
    add("-o", "--output", type=Path, metavar="FOLDER", help="to write or resume (default: study)")
    add("--dry-run", action="store_true", help="check the inputs and list the arms; run nothing")


def run(args: argparse.Namespace) -> int:
    """Returns 1 unless every job is done."""
    # Imported here, since they load torch and scipy, which --help does not need.
    from ..study.run import Study
    from ..study.servers import Servers
    from ..study.statistics import min_units

    options = {option.name: getattr(args, option.name) for option in fields(Request)}
    with checking_options(args):
        request = Request(**{name: value for name, value in options.items() if value is not None})
        for setting in request.set:
            split_setting(setting)
        servers = Servers(args.server or ())
    with servers:
        study = Study(request, servers, log)
        per_arm, arms = len(study.blocks), [arm.name for arm in study.arms]
        print(f"{per_arm * len(arms)} jobs, {per_arm} in each arm:", *arms, sep="\n  ")
        for warning in study.warnings:
            print(warning)
        if per_arm < (needed := min_units(len(arms) - 1)):
            print(f"Too few to show any difference, which takes {needed} in each arm. Add --seeds.")
        if args.dry_run:
            study.check()
            return 0
        try:
            study.run()
        finally:
            if study.conclusion:
                print(study.conclusion)
    if study.left:
        log(f"\n{study.left} jobs are not done. Run it again to finish.")
    return 1 if study.left else 0
