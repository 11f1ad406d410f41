"""What acted on a latent, as text for people and as data for programs."""

import json
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..media.reports import versioned
from ..sampler import record
from ..sampler.host.graph import read_graph
from ..sampler.ksampler import video_in
from ..sampler.lever.report import unfinished_windows
from .status import node_ui

KINDS = ("alg", "dymos", "scout", "adapter", "sampler")  # always in the JSON, if only as []
NOTHING_ACTED = (
    "Nothing of Unfreeze's acted on this latent: it is not from Set the Motion, and no sampler "
    "that made it had ALG, DyMoS, the scout or an adapter on its model."
)
NO_SEED = "What Unfreeze Did cannot tell this latent's seed. Take the seed from its sampler."


class UnfreezeReport(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="UnfreezeReport",
            display_name="What Unfreeze Did (Report)",
            category="Unfreeze",
            description="Says what ALG, DyMoS, Set the Motion, the scout and the adapter did to "
            "a latent, or that nothing acted. Put it after the last sampler.",
            search_aliases=["Unfreeze", "ALG report", "did it work", "winning seed", "log"],
            inputs=[io.Latent.Input("latent", tooltip="From the last sampler.")],
            outputs=[
                io.Latent.Output(display_name="latent", tooltip="The same latent, untouched."),
                io.Int.Output(
                    display_name="seed",
                    tooltip="The seed that made this take: the winner's, if the scout chose it. "
                    "After Set the Motion, the seed behind the delivered take.",
                ),
                io.String.Output(display_name="report", tooltip="All of it, as JSON."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, latent: dict[str, Any]) -> io.NodeOutput:
        video = video_in(latent["samples"])
        found = record.find(video)
        seed = read_graph().first_seed() if found.seed is None else found.seed
        text = _text(found, seed, len(video))
        by_kind: dict[str, list[dict[str, Any]]] = {kind: [] for kind in KINDS}
        for entry in found.entries:
            by_kind.setdefault(entry.report.kind, []).append(entry.as_dict())
        summary = {"seed": seed, "batch_size": len(video), "complete": not found.gaps}
        report = json.dumps(versioned({**summary, "text": text, **by_kind}))
        return io.NodeOutput(
            latent,
            ExecutionBlocker(NO_SEED) if seed is None else seed,
            report,
            ui=node_ui(text, report=report),
        )


def _text(found: record.LatentRecord, seed: int | None, batch_size: int) -> str:
    lines = [entry.report.text() for entry in found.entries]
    if found.origin_known:
        lines += unfinished_windows(found.entries) if lines else [NOTHING_ACTED]
    lines += [f"This report is incomplete. {gap}" for gap in sorted(found.gaps)]
    if seed is not None:
        batch = f", for the whole batch of {batch_size}" if batch_size > 1 else ""
        lines.append(f"Seed: {seed}{batch}")
    return "\n".join(lines)
