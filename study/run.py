"""A study from its request to its report.

with Servers(["127.0.0.1:8188"]) as servers:
    study = Study(Request("wan22_4step", Path("pictures"), arm=["full"]), servers)
    study.run()
print(study.findings.advice.headline)
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date

from tqdm import tqdm

from ..client.errors import WorkflowError
from ..media.folders import Say, warn
from ..motion.dino import SMALL_DINO, check_encoder, load_encoder
from .arms import Arm
from .brief import pack_version
from .cases import Case
from .contents import ArmEntry, Contents
from .design import arms_of, cases_of
from .differences import unnamed_differences
from .dispatch import Dispatcher
from .folder import Folder, Record, open_folder
from .plan import Block, Job, plan
from .request import Request
from .scoring import Scorer
from .servers import Servers, adapter_checksum, adapter_names, describe
from .settings import check_values, needs_server
from .write_up import Findings, write_up


class Study:
    """Making one refuses all that can be refused with no server, and writes nothing."""

    def __init__(self, request: Request, servers: Servers, say: Say = warn) -> None:
        self._request, self._servers, self._say = request, servers, say
        contents = Folder(request.output).read_contents()
        self.arms = arms_of(request, contents, say)
        self.differences = unnamed_differences(
            list(map(ArmEntry.of, self.arms)), [arm.name for arm in self.arms]
        )
        self._workflows = contents.workflows
        self._cases = cases_of(request, self.arms, say)
        self.blocks = plan(self._cases, self.arms, request.seeds, request.seed)
        self.findings: Findings | None = None  # set however a run ends, once any job is done
        self.left = len(self.blocks) * len(self.arms)  # of the request's jobs

    def check(self) -> None:
        """Refuse the rest of what `run` would, as far as a server can be had. No job is run."""
        if self._request.encoder.casefold() not in (SMALL_DINO, "none"):
            check_encoder(self._request.encoder)
        if any(needs_server(a.graph, a.settings) or adapter_names(a.graph) for a in self.arms):
            try:
                for arm in self.arms:
                    self._with_adapters(arm, Contents())
                self._check_values()
            except OSError as error:
                self._say(f"The settings' values are not checked. {error}")

    def run(self) -> None:
        """Make and score whatever the folder lacks, then write up all that it holds."""
        request = self._request
        with open_folder(request.output) as folder:
            scorer = Scorer(folder, request.encoder, load_encoder(request.encoder))
            contents = folder.read_contents()
            contents.workflows |= self._workflows
            if any(adapter_names(arm.graph) for arm in self.arms):
                self.arms = [self._with_adapters(arm, contents) for arm in self.arms]
                self.blocks = plan(self._cases, self.arms, request.seeds, request.seed)
            wanted = {job.key for block in self.blocks for job in block}
            if not all(folder.read(key).clip for key in wanted):
                self._check_values()
                machines = [*contents.machines, *map(describe, self._servers.answering())]
                contents.machines = list(dict.fromkeys(machines))

            text = request.command([client.url for client in self._servers.given.values()])
            command = {"text": text, "date": date.today().isoformat(), "version": pack_version()}
            places = contents.add(command, self.blocks)
            folder.write_contents(contents)
            try:
                self._score_again(scorer, contents)
                self._make(scorer, wanted)
            finally:
                self.left = sum(not scorer.read(key).scores for key in wanted)
                self.findings = write_up(request, scorer, contents, places, wanted)

    def _check_values(self) -> None:
        """One server that takes them all is enough."""
        refusals = []
        for client in self._servers.answering():
            schemas = client.schemas_for(arm.graph for arm in self.arms)
            try:
                for arm in self.arms:
                    check_values(arm.graph, arm.settings, schemas)
                return
            except WorkflowError as error:
                refusals.append(WorkflowError(f"Arm {arm.name}: {error}"))
        raise refusals[0]

    def _with_adapters(self, arm: Arm, contents: Contents) -> Arm:
        """An adapter is often trained again under its name, so the name is not enough."""
        adapters = {}
        for name in adapter_names(arm.graph):
            found = (adapter_checksum(client, name) for client in self._servers.answering())
            if not (checksum := next(filter(None, found), None)):
                raise WorkflowError(
                    f"No server has an adapter {name}. Put it in ComfyUI's models/motionstone."
                )
            adapters[name] = checksum
            contents.adapters.setdefault(name, checksum)
        replaced = {name: sha for name, sha in adapters.items() if contents.adapters[name] != sha}
        return replace(arm, adapters=adapters, replaced=replaced)

    def _score_again(self, scorer: Scorer, contents: Contents) -> None:
        """The clips of any command that lack scores by this meter and encoder."""
        cases = {key: Case(digest=b.digest) for b in contents.blocks for key in b.jobs.values()}
        cases |= {job.key: job.case for block in self.blocks for job in block}
        stale = [key for key in cases if (r := scorer.read(key)).clip and not r.scores]
        for key in tqdm(stale, "Scoring earlier clips", unit="clip", disable=None) if stale else ():
            scorer.keep_start_image(cases[key])
            scorer.score(key, scorer.read(key), cases[key])

    def _make(self, scorer: Scorer, wanted: set[str]) -> None:
        to_make = _lacking(self.blocks, scorer.folder)
        if not to_make:
            return
        done = len(wanted) - sum(map(len, to_make))
        dispatcher = Dispatcher(to_make, self._servers, scorer.folder, self._say)
        with (
            tqdm(total=len(wanted), initial=done, unit="job", smoothing=0, disable=None) as bar,
            closing(dispatcher.run()) as ended,
        ):
            for count, (job, record) in enumerate(ended, done + 1):
                self._finish(scorer, job, record)
                bar.update()
                if bar.disable and count % (len(wanted) // 20 + 1) == 0:  # a log gets no bar
                    self._say(f"{count} of {len(wanted)} jobs have ended.")

    def _finish(self, scorer: Scorer, job: Job, record: Record) -> None:
        scorer.keep_start_image(job.case)
        if record.clip:
            record = scorer.score(job.key, record, job.case)
        if record.error:
            image = job.case.image or "the workflow's image"
            self._say(f"{job.arm.name} failed on {image}, seed {job.seed}: {record.error}")


def _lacking(blocks: Sequence[Block], folder: Folder) -> list[Block]:
    """The jobs to make, each once, in the order to make them."""
    records = {job.key: folder.read(job.key) for block in blocks for job in block}
    failed = {key for key, record in records.items() if record.error}
    lacking = []
    for number, block in enumerate(blocks):
        # Each arm takes each place in the order equally often, so none gains by going first.
        first = number % len(block)
        jobs = block[first:] + block[:first]
        lacking.append([j for j in jobs if j.key in records and not records.pop(j.key).clip])
    # What failed before goes last, so that it cannot hold up the rest.
    return sorted(filter(None, lacking), key=lambda jobs: jobs[0].key in failed)
