"""The record of what our nodes did to a latent, and how a later node finds it again.

A model patch runs inside a sampler, whose output it cannot add to. So records are kept here, under
the sampler's signature and the checksum of its result, both of which survive ComfyUI's cache.

Keeping a record never stops a job. What could not be found out or shown is listed in its `gaps`.
"""

import math
import zlib
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from .host.graph import JobGraph, read_graph
from .host.sampling import SamplerCall

MAX_RECORDS = 10_000  # of a few kB each; ComfyUI's history holds as many jobs

# The gaps that a record can have.
UNKNOWN_ORIGIN = (
    "A switch, a pipe or a loaded file hides which sampler made this latent, so more may have "
    "acted on it. Put this node directly after that sampler."
)
UNREADABLE_GRAPH = (
    "Unfreeze could not read this job's graph, so more may have acted on this latent. ComfyUI's "
    "log has the cause; updating both may help."
)
NOT_SHOWN = (
    "A part of it could not be sent to the canvas or to the job's history. ComfyUI's log has the "
    "cause."
)


@dataclass(frozen=True)
class RunReport(ABC):
    """What one of our nodes did in one run of a sampler."""

    kind: ClassVar[str]

    @abstractmethod
    def text(self) -> str: ...

    def json_fields(self) -> dict[str, Any]:
        return asdict(self)


R = TypeVar("R", bound=RunReport)


@dataclass(frozen=True, eq=False)
class RecordEntry:
    report: RunReport
    node: str | None  # the id of the node that put the patch on the model
    sampler_node: str | None  # the canvas id of the sampler that it ran in
    sampler_signature: str
    images: Sequence[dict[str, str]] = ()

    def as_dict(self) -> dict[str, Any]:
        images = {"images": list(self.images)} if self.images else {}
        nodes = {"node": self.node, "sampler_node": self.sampler_node}
        return {**nodes, **self.report.json_fields(), "text": self.report.text(), **images}


@dataclass
class LatentRecord:
    """What has acted on a latent, over all the samplers that made it."""

    entries: list[RecordEntry] = field(default_factory=list)
    seed: int | None = None  # makes this latent again in a plain sampler
    handled: set[tuple[float, float]] = field(default_factory=set)  # intensities that were acted on
    gaps: set[str] = field(default_factory=set)  # why the record is incomplete
    # About the last sampler:
    final_sigma: float = 0.0
    execution: Any = None  # as in JobGraph
    logged: set[str] | None = None  # the texts logged so far; None for a draft, which logs nothing

    @property
    def origin_known(self) -> bool:
        """Whether all that acted on the latent is among the entries."""
        return not self.gaps & {UNKNOWN_ORIGIN, UNREADABLE_GRAPH}

    def reports(self, kind: type[R]) -> list[R]:
        return [entry.report for entry in self.entries if isinstance(entry.report, kind)]


_records: OrderedDict[tuple[str, int], LatentRecord] = OrderedDict()  # by signature and checksum
open_record: ContextVar[LatentRecord | None] = ContextVar("open_record", default=None)


@contextmanager
def opened(record: LatentRecord) -> Iterator[LatentRecord]:
    """Make `record` the one that reports are added to."""
    token = open_record.set(record)
    try:
        yield record
    finally:
        open_record.reset(token)


def scratch_copy() -> AbstractContextManager[LatentRecord]:
    """For a draft: what is added inside the block goes to a copy of the current record."""
    return opened(_merged([current()]))


def for_sampler(call: SamplerCall, graph: JobGraph) -> LatentRecord:
    """A new record for a sampler's result. It starts with all that acted on the given latent."""
    sigmas = call.sigmas.tolist()
    record = _merged([_continued(graph, sigmas[0]) or find(call.video)])
    if record.seed is None and call.adds_noise:
        record.seed = call.seed
    record.execution, record.final_sigma, record.logged = graph.execution, sigmas[-1], set()
    return record


def store(record: LatentRecord, graph: JobGraph, video: Tensor) -> None:
    """Keep the record of the running sampler, whose result is `video`."""
    key = graph.signature(graph.running), _checksum(video)
    _records[key] = record
    _records.move_to_end(key)
    if len(_records) > MAX_RECORDS:
        _records.popitem(last=False)


def current() -> LatentRecord:
    """The open record or, in a sampler with no patch of ours, that of the latent it was given."""
    if record := open_record.get():
        return record
    graph = read_graph()
    return _continued(graph, None) or _trace_upstream(graph)


def find(video: Tensor) -> LatentRecord:
    """The record of a latent that the running node was given. It is empty if nothing acted."""
    graph, checksum = read_graph(), _checksum(video)
    # Only upstream, since another graph can make an equal latent, as by replaying a scouted seed.
    signatures = [graph.signature(node) for node in graph.upstream()[1:]]
    for signature in signatures or [graph.signature(None)]:
        if record := _records.get((signature, checksum)):
            return record
    return _trace_upstream(graph)


def entries_by_sampler(graph: JobGraph, node: str) -> dict[str, list[dict[str, Any]]]:
    """A patch node's entries as JSON, for each sampler of this graph that it has acted in."""
    latest, found = _latest_by_signature(), {}
    for sampler_id, sampler in graph.nodes.items():
        signature = graph.signature(sampler_id)
        entries = latest[signature].entries if signature in latest else []
        if own := [e for e in entries if e.node == node and e.sampler_signature == signature]:
            found[sampler.display_id] = [{"kind": e.report.kind, **e.as_dict()} for e in own]
    return found


def _continued(graph: JobGraph, sigma: float | None) -> LatentRecord | None:
    """The last record, if the sampler that starts at `sigma` continues it.

    One node can run several samplers in a row. Without a graph, leftover noise is the only sign.
    """
    last = next(reversed(_records.values()), None)
    if last is None or last.execution != graph.execution:
        return None
    resumes = last.final_sigma > 0 and (sigma is None or math.isclose(sigma, last.final_sigma))
    return last if graph.running or resumes else None


def _trace_upstream(graph: JobGraph) -> LatentRecord:
    """Follow the latent's wires back to the nearest records: for when no checksum matches."""
    if graph.running is None:
        return LatentRecord(gaps={UNREADABLE_GRAPH} if graph.is_unreadable else set())
    latest, found = _latest_by_signature(), []
    unknown = LatentRecord(gaps={UNKNOWN_ORIGIN})
    queue = [(graph.running, True)]  # each node, and whether the latent certainly came through it
    for node_id, is_certain in queue:
        node, is_upstream = graph.nodes[node_id], node_id != graph.running
        if is_upstream and (record := latest.get(graph.signature(node_id))):
            found.append(record if is_certain else unknown)
        elif is_upstream and node.loads_latent:
            found.append(unknown)
        else:
            sources = [(source, is_certain and used) for source, used in node.latent_sources]
            sources += [(source, False) for source in node.pipe_sources]
            queue += [source for source in sources if source not in queue]
    return _merged(found)


def _latest_by_signature() -> dict[str, LatentRecord]:
    return {signature: record for (signature, _), record in _records.items()}


def _merged(records: Sequence[LatentRecord]) -> LatentRecord:
    """A new record with all that these hold. Of one record, it is a copy."""
    return LatentRecord(
        entries=list(dict.fromkeys(entry for record in records for entry in record.entries)),
        seed=next((record.seed for record in records if record.seed is not None), None),
        handled={asked for record in records for asked in record.handled},
        gaps={gap for record in records for gap in record.gaps},
    )


def _checksum(video: Tensor) -> int:
    # In half precision, to which a sampler node may round its result.
    return zlib.crc32(video.detach().to("cpu", torch.float16).contiguous().numpy().data)
