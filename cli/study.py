"""`unfreeze study`: same-seed arms of a workflow, through ComfyUI's queues, to a report."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..client.queue import Client, ServerLostError
from ..client.server import start_server
from ..client.workflow import load_workflow, prompt_nodes, shipped_workflows
from ..motion.dino import SMALL_DINO, load_encoder
from ..study.advice import HARM_LIMITS
from ..study.arms import build_arms
from ..study.cases import Case, read_cases
from ..study.folder import open_folder
from ..study.inference import fewest_units
from ..study.plan import Block, plan
from ..study.scoring import Scorer, run_jobs
from ..study.write_up import write_up

_GOALS = {"object": "object_motion", "camera": "camera_motion", "dynamic": "dynamic"}
_PATIENCE = 300  # seconds: time enough to restart ComfyUI
_ARMS = """arms are written BASE[,SETTING=VALUE...], and BASE is one of:
  stock                      the workflow without ALG
  full, fast, filtered_only  the workflow with ALG in that mode; modes is all three
  grid                       the paper's nine settings of duration and factor
  rope                       no ALG, and ComfyUI's ScaleROPE at scale_t 1.5
  as_is                      the workflow unchanged
  NAME_OR_FILE               another workflow

example:
  unfreeze study pictures --workflow mine.json --arm full,duration=0.2 --arm rival.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _ARMS, argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add(
        "cases",
        nargs="?",
        type=Path,
        metavar="FOLDER_OR_CSV",
        help="pictures with their prompts in .txt files, or a CSV with the columns image and "
        "prompt (default: the workflow's own image and prompt)",
    )
    add(
        "--workflow",
        required=True,
        metavar="NAME_OR_FILE",
        help=f"a file from ComfyUI's Export (API), or one of: {', '.join(shipped_workflows())}",
    )
    add("--arm", action="append", help="what to compare; may be repeated (default: modes)")
    add("--baseline", default="stock", metavar="ARM", help="what to compare with (default: stock)")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NODE.INPUT=VALUE",
        help="change an input in every arm; may be repeated",
    )
    add("--prompt", metavar="TEXT", help="for pictures that have none; {name} is the file's name")
    add("--seeds", type=int, default=1, metavar="N", help="clips a case and arm (default: 1)")
    add("--seed", type=int, default=0, help="what those seeds are drawn from (default: 0)")
    add(
        "--server",
        action="append",
        default=[],
        metavar="URL",
        help="a running ComfyUI; may be repeated (default: start one, and stop it after)",
    )
    add("--goal", choices=_GOALS, default="object", help="the motion to raise (default: object)")
    add(
        "--max-drift",
        type=float,
        default=HARM_LIMITS["identity_drift"],
        metavar="RISE",
        help="pass over arms that add more identity drift than this (default: %(default)s)",
    )
    add(
        "--encoder",
        default=SMALL_DINO,
        metavar="NAME_OR_FOLDER",
        help="the DINO model for consistency and identity drift, or none (default: %(default)s, "
        "an 88 MB download)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("study"),
        metavar="FOLDER",
        help="where results go; a study that is there is resumed (default: study)",
    )
    add(
        "--dry-run", action="store_true", help="check the inputs and list the arms, but run nothing"
    )


def run(args: argparse.Namespace) -> int:
    """Exits with 1 unless every job is done."""
    blocks = _plan(args)
    arms = [job.arm.name for job in blocks[0]]
    print(f"{len(blocks) * len(arms)} jobs, {len(blocks)} in each arm:", *arms, sep="\n  ")
    if len(blocks) < (needed := fewest_units(len(arms) - 1)):
        print(f"Too few to show any difference, which takes {needed} in each arm. Add --seeds.")
    if args.dry_run:
        return 0
    with open_folder(args.output) as folder:
        scorer = Scorer(folder, args.encoder, load_encoder(args.encoder))
        try:
            patience = _PATIENCE if args.server else 0
            run_jobs(blocks, scorer, lambda: _servers(args.server), patience=patience)
        finally:
            finished = _conclude(blocks, scorer, args)
    return 0 if finished else 1


def _plan(args: argparse.Namespace) -> list[Block]:
    if not args.max_drift >= 0:
        raise ValueError(f"--max-drift is {args.max_drift}. Give 0 to 1, where 1 is no limit.")
    arms = build_arms(
        [args.baseline, *(args.arm or ["modes"])], load_workflow(args.workflow), args.set
    )
    if args.cases is None:
        return plan([Case(prompt=args.prompt)], arms, args.seeds, args.seed)
    needs_prompt = any(prompt_nodes(arm.graph) for arm in arms)
    return plan(read_cases(args.cases, args.prompt, needs_prompt), arms, args.seeds, args.seed)


@contextmanager
def _servers(addresses: Sequence[str]) -> Iterator[dict[str, Client]]:
    if not addresses:
        with start_server() as server:
            yield {"local CPU" if server.on_cpu else "local GPU": Client(server.url)}
        return
    # Named without any password in the address, since the names go into the results.
    clients = {c.url.split("://")[1].rpartition("@")[2]: c for c in map(Client, addresses)}
    errors = []
    for client in clients.values():
        try:
            client.check()
        except ServerLostError as error:
            errors.append(error)
    if len(errors) == len(clients):
        raise errors[0]
    yield clients


def _conclude(blocks: Sequence[Block], scorer: Scorer, args: argparse.Namespace) -> bool:
    """Write up what is done, however the run ended. Returns whether that is everything."""
    limits = HARM_LIMITS | {"identity_drift": args.max_drift}
    advice, left = write_up(blocks, scorer, Path(args.workflow).stem, _GOALS[args.goal], limits)
    if advice:
        print(f"\n{advice.headline}", *advice.reasons, sep="\n")
        print(f"\nReport: {args.output / 'report.html'}")
    if left:
        print(f"{left} jobs are not done. Repeat the command to run them.", file=sys.stderr)
    return not left
