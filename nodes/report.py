"""What acted on a latent, as text for people and as data for programs."""

import json
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..sampler import record
from ..sampler.alg.facts import ALGFacts, unfinished_window
from ..sampler.job import Job
from ..sampler.ksampler import video_in
from .status import shown

VERSION = 1
KINDS = ("alg", "scout", "adapter", "sampler")  # always in the JSON, if only as empty lists
NOTHING = (
    "Nothing of Unfreeze's acted on this latent: it is not from Set the Motion, and no sampler "
    "that made it had ALG, the scout or an adapter on its model."
)
IN_DOUBT = (
    "A switch hides which sampler made this latent, so more may have acted on it. Put this node "
    "before the switch."
)
NO_SEED = "What Unfreeze Did cannot tell this latent's seed. Take the seed from its sampler."


class UnfreezeReport(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="UnfreezeReport",
            display_name="What Unfreeze Did (Report)",
            category="Unfreeze",
            description="Says what ALG, Set the Motion, the scout and the adapter did to a "
            "latent, or that nothing acted. Put it after the last sampler.",
            search_aliases=["ALG report", "did it work", "winning seed", "log"],
            inputs=[io.Latent.Input("latent", tooltip="From the last sampler.")],
            outputs=[
                io.Latent.Output(display_name="latent", tooltip="The same latent, untouched."),
                io.Int.Output(
                    display_name="seed",
                    tooltip="The seed that made this take: the winner's, if the scout chose it. "
                    "After Set the Motion, it remakes the take in that node, with drafts at 1.",
                ),
                io.String.Output(display_name="report", tooltip="All of it, as JSON."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, latent: dict[str, Any]) -> io.NodeOutput:
        video = video_in(latent["samples"])
        take = record.find(video)
        seed = take.seed
        if seed is None and not take.in_doubt and (job := Job.now()):
            seed = job.first_seed()
        lines = [entry.facts.text() for entry in take.entries]
        lines += [IN_DOUBT] if take.in_doubt else unfinished_window(take.facts(ALGFacts))
        batch = f", for the whole batch of {len(video)}" * (len(video) > 1)
        text = "\n".join((lines or [NOTHING]) + [f"Seed: {seed}{batch}"] * (seed is not None))
        by_kind: dict[str, list[dict[str, Any]]] = {kind: [] for kind in KINDS}
        for entry in take.entries:
            by_kind.setdefault(entry.facts.kind, []).append(entry.as_dict())
        summary = {"version": VERSION, "seed": seed, "batch_size": len(video)}
        summary |= {"complete": not take.in_doubt}
        report = json.dumps({**summary, "text": text, **by_kind})
        return io.NodeOutput(
            latent,
            ExecutionBlocker(NO_SEED) if seed is None else seed,
            report,
            ui=shown(text, report=report),
        )
