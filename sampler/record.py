"""One record of what acted on a latent. The log, the canvas and the report all come from it.

A model patch runs inside a sampler, whose output it cannot add to. So the record is kept here,
under the sampler's signature and the checksum of its result, and both survive ComfyUI's cache.
"""

import logging
import math
import zlib
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from .host import SamplerCall
from .job import Job

log = logging.getLogger("unfreeze")

KEY = "unfreeze"  # in a patch node's `_meta`
KEPT = 10_000  # takes, of a few kB each; ComfyUI's history holds as many jobs


@dataclass(frozen=True)
class Facts(ABC):
    """What one of our nodes did in one sampler. Its fields are its JSON."""

    kind: ClassVar[str]

    @abstractmethod
    def text(self) -> str: ...


F = TypeVar("F", bound=Facts)


@dataclass(frozen=True, eq=False)
class Entry:
    facts: Facts
    node: str | None  # the id of the node that put the patch on the model
    sampler_node: str | None  # and of the sampler that it ran in
    signature: str | None  # that sampler's
    images: Sequence[dict[str, str]] = ()

    def as_dict(self) -> dict[str, Any]:
        images = {"images": list(self.images)} if self.images else {}
        nodes = {"node": self.node, "sampler_node": self.sampler_node}
        return {**nodes, **asdict(self.facts), "text": self.facts.text(), **images}


@dataclass
class Take:
    """What has acted on a latent, over all the samplers that made it."""

    entries: list[Entry] = field(default_factory=list)
    seed: int | None = None  # remakes it in a plain sampler
    honoured: set[tuple[float, float]] = field(default_factory=set)  # intensities
    in_doubt: bool = False  # a switch hides where the latent came from
    left_at: float = 0.0  # the noise level
    turn: Any = None
    told: set[str] | None = None  # what the log has of it; None for a draft, which stays quiet

    def facts(self, kind: type[F]) -> list[F]:
        return [entry.facts for entry in self.entries if isinstance(entry.facts, kind)]


_takes: OrderedDict[tuple[str | None, int], Take] = OrderedDict()
_open: ContextVar[Take | None] = ContextVar("take", default=None)


def recorded(wrapper: Callable[[SamplerCall], Tensor]) -> Callable[[SamplerCall], Tensor]:
    """A sampler's wrapper in which `note` and `so_far` work."""

    def run(call: SamplerCall) -> Tensor:
        if _open.get() is not None:
            return wrapper(call)
        job, levels = Job.now(), call.sigmas.tolist()
        take = _merged([_earlier(job, levels[0]) or find(call.video)])
        if take.seed is None and call.adds_noise:
            take.seed = call.seed
        take.turn, take.left_at, take.told = job and job.turn, levels[-1], set()
        inherited = len(take.entries)
        with _opened(take):
            samples = wrapper(call)
        _keep(take, call.video_of(samples), job)
        _announce(take, take.entries[inherited:], job)
        return samples

    return run


def _keep(take: Take, video: Tensor, job: Job | None) -> None:
    key = job.signature(job.node) if job else None, _checksum(video)
    _takes[key] = take
    _takes.move_to_end(key)
    if len(_takes) > KEPT:
        _takes.popitem(last=False)


def _announce(take: Take, entries: Sequence[Entry], job: Job | None) -> None:
    for entry in entries:
        if entry.facts.text() not in (take.told or ()):
            log.info(entry.facts.text())
    if job:
        nodes = {entry.node for entry in entries if job.has(entry.node)}
        by_node = {job.shown_as(n): _label(job, n) for n in nodes if n is not None}
        job.send("unfreeze.acted", {"by_node": by_node})


@contextmanager
def aside() -> Iterator[Take]:
    """For a draft: what is noted inside the block goes to a copy of the record so far."""
    with _opened(_merged([so_far()])) as take:
        yield take


@contextmanager
def _opened(take: Take) -> Iterator[Take]:
    token = _open.set(take)
    try:
        yield take
    finally:
        _open.reset(token)


def note(
    facts: Facts, node: str | None, images: Sequence[dict[str, str]] = (), *, early: bool = False
) -> None:
    """Add to the open take. What is known `early`, before the first pass, is said at once."""
    take, job = _open.get(), Job.now()
    assert take is not None
    sampler, signature = (job.shown_as(job.node), job.signature(job.node)) if job else (None, None)
    take.entries.append(Entry(facts, node, sampler, signature, images))
    if early:
        foretell(facts.text(), node)


def foretell(text: str, node: str | None) -> None:
    """Say now what the user would otherwise learn after minutes of sampling."""
    take, job = _open.get(), Job.now()
    if take is None or take.told is None or text in take.told:
        return
    take.told.add(text)
    log.info(text)
    if job and node and job.has(node):
        by_sampler = {job.shown_as(job.node): [{"text": text}]}
        job.send("unfreeze.acted", {"by_node": {job.shown_as(node): by_sampler}})


def so_far() -> Take:
    """The take being recorded or, in a sampler with no patch of ours, the one that it was given."""
    job = Job.now()
    return _open.get() or _earlier(job, None) or (_along_wires(job, job.node) if job else Take())


def find(video: Tensor) -> Take:
    """The take of a latent that the running node was given; an empty one if nothing acted."""
    job, checksum = Job.now(), _checksum(video)
    if job is None:
        return _takes.get((None, checksum), Take())
    # Only upstream: a take that is remade without the scout has the same checksum.
    keys = ((job.signature(node), checksum) for node in job.upstream()[1:])
    return next((_takes[key] for key in keys if key in _takes), None) or _along_wires(job, job.node)


def restate() -> None:
    """As a job starts: label the running node with what it did in samplers that may be cached."""
    if job := Job.now():
        _label(job, job.node)


def _earlier(job: Job | None, sigma: float | None) -> Take | None:
    """The last take, if this goes on from it: one node can run several samplers."""
    last = next(reversed(_takes.values()), None)
    if last is None or last.turn != (job and job.turn):
        return None
    goes_on = last.left_at > 0 and (sigma is None or math.isclose(sigma, last.left_at))
    return last if job or goes_on else None


def _along_wires(job: Job, node: str) -> Take:
    """For a latent that has changed since our last patch, as in a sampler with none."""
    latest, found, in_doubt = _latest(), [], False
    ahead = [(node, False)]
    for here, behind_switch in ahead:
        if here != node and (take := latest.get(job.signature(here))):
            found += [take] * (not behind_switch)
            in_doubt |= behind_switch
        else:
            sources = [(s, behind_switch or unsure) for s, unsure in job.latent_sources(here)]
            ahead += [source for source in dict.fromkeys(sources) if source not in ahead]
    merged = _merged(found)
    return replace(merged, in_doubt=merged.in_doubt or in_doubt)


def _latest() -> dict[str | None, Take]:
    return {signature: take for (signature, _), take in _takes.items()}


def _merged(takes: Sequence[Take]) -> Take:
    return Take(
        entries=list(dict.fromkeys(entry for take in takes for entry in take.entries)),
        seed=next((take.seed for take in takes if take.seed is not None), None),
        honoured={asked for take in takes for asked in take.honoured},
        in_doubt=any(take.in_doubt for take in takes),
    )


def _label(job: Job, node: str) -> dict[str, list[dict[str, Any]]]:
    """Write into the job what a node did, by sampler, for /history and for saved videos."""
    latest, label = _latest(), {}
    for sampler in job.nodes:
        signature = job.signature(sampler)
        entries = latest.get(signature, Take()).entries
        if own := [e for e in entries if (e.node, e.signature) == (node, signature)]:
            label[job.shown_as(sampler)] = [{"kind": e.facts.kind, **e.as_dict()} for e in own]
    job.label(node, KEY, label)
    return label


def _checksum(video: Tensor) -> int:
    # In half precision, to which a sampler node may round its result.
    return zlib.crc32(video.detach().to("cpu", torch.float16).contiguous().numpy().data)
