"""Running a study, from its request to its report."""

from collections.abc import Sequence
from contextlib import closing
from datetime import date

from tqdm import tqdm

from ..client.errors import WorkflowError
from ..client.graph import Graph, prompt_nodes
from ..client.installation import pack_version
from ..client.workflow import load_workflow, shipped_name, shipped_workflows
from ..media.files import locked
from ..media.folders import Log, warn
from ..motion.dino import SMALL_DINO, check_encoder, load_encoder
from ..motion.metrics import Encoder
from .advice import confound_warnings
from .arms import build_arm, build_arms, split_arm
from .asks import find_ask
from .cases import Case, read_cases
from .folder import StudyFolder
from .manifest import Manifest, StoredArm, read_manifest, version1_workflows, write_manifest
from .plan import Block, plan
from .request import Request
from .results import collect_results
from .servers import Dispatcher, Servers, adapter_names, describe_server
from .write_up import write_up

_PROGRESS_LINES = 20  # at most, in place of a bar when the output is redirected


class Study:
    """The constructor does every check that needs no server, and writes nothing."""

    def __init__(self, request: Request, servers: Servers, log: Log = warn) -> None:
        self._request, self._servers, self._log = request, servers, log
        self._folder = StudyFolder(request.output, request.encoder)
        self._manifest = read_manifest(request.output)
        texts = [request.baseline, *(request.arm or ["modes"])]
        self._workflow = self._load(request.workflow)
        self.arms = build_arms(texts, self._workflow, request.set, self._load)
        if request.goal == "hits" and not any(find_ask(arm.graph) for arm in self.arms[1:]):
            raise ValueError(
                "--goal hits needs an arm that asks for motion, such as sampler,object_motion=7."
            )
        self.warnings = confound_warnings(
            [StoredArm.from_arm(arm) for arm in self.arms], [arm.name for arm in self.arms]
        )
        self._cases = self._read_cases()
        self.blocks = plan(self._cases, self.arms, request.seeds, request.seed)
        self.left = len(self.blocks) * len(self.arms)  # the request's jobs that are not done
        self.conclusion = ""  # text to print; set even if `run` is interrupted

    def check(self) -> None:
        """A dry run: the remaining checks of `run`, as far as a server is available."""
        if self._request.encoder.casefold() not in (SMALL_DINO, "none"):
            check_encoder(self._request.encoder)
        if any(a.needs_server or adapter_names(a.graph) for a in self.arms):
            try:
                self._identify_adapters(Manifest())
                self._check_values()
            except OSError as error:
                self._log(f"The settings' values are not checked. {error}")

    def run(self) -> None:
        """Run and score the jobs that the folder lacks, then report on all that it holds."""
        request, folder = self._request, self._folder
        folder.root.mkdir(parents=True, exist_ok=True)
        with locked(folder.root):
            encoder = load_encoder(request.encoder)
            manifest = read_manifest(folder.root)  # again, now that no other command can write it
            manifest.workflows |= self._manifest.workflows
            self._identify_adapters(manifest)
            if any(arm.changed_adapters for arm in self.arms):  # which changes their jobs' keys
                self.blocks = plan(self._cases, self.arms, request.seeds, request.seed)
            requested = {job.key for block in self.blocks for job in block}
            if not all(folder.read(key).clip for key in requested):
                self._check_values()
                machines = [*manifest.machines, *map(describe_server, self._servers.answering())]
                manifest.machines = list(dict.fromkeys(machines))

            text = request.command([client.url for client in self._servers.given])
            command = {"text": text, "date": date.today().isoformat(), "version": pack_version()}
            arm_indices = manifest.add(command, self.blocks)
            write_manifest(folder.root, manifest)
            try:
                self._score_earlier_clips(manifest, encoder)
                if pending := _pending_jobs(self.blocks, folder):
                    self._run_jobs(pending, encoder, total=len(requested))
            finally:
                self.left = sum(not folder.read(key).scores for key in requested)
                earlier = set(range(len(manifest.arms))) - set(arm_indices)
                outdated = {index for index in earlier if self._is_outdated(manifest, index)}
                table = collect_results(manifest, folder.read, arm_indices, requested, outdated)
                self.conclusion = write_up(request, folder, manifest, table)

    def _load(self, source: str) -> Graph:
        """`load_workflow`, but a shipped workflow stays as it was when the study first used it."""
        if not (name := shipped_name(source)):
            return load_workflow(source)
        pinned = self._manifest.workflows
        if name not in pinned:
            earlier = version1_workflows() if self._manifest.began_in_version == 1 else {}
            pinned[name] = earlier.get(name) or load_workflow(source)
        if name not in shipped_workflows() or pinned[name] != load_workflow(source):
            self._log(f"This study keeps {name} as it was. For today's, choose another --output.")
        return pinned[name]

    def _is_outdated(self, manifest: Manifest, index: int) -> bool:
        """Whether a stored arm's name now means other jobs, as after a change of --set."""
        parts = split_arm(manifest.arms[index].name)
        try:
            arm = build_arm(parts, self._workflow, self._request.set, self._load)
        except WorkflowError:
            return True
        arm.changed_adapters = self.arms[0].changed_adapters
        return not manifest.is_arm(index, arm)

    def _read_cases(self) -> list[Case]:
        request, arms = self._request, self.arms
        if request.cases is None:
            return [Case(prompt=request.prompt)]
        needs_prompt = any(prompt_nodes(arm.graph) and arm.prompt == "{prompt}" for arm in arms)
        inputs = {name for arm in arms for node in arm.graph.values() for name in node["inputs"]}
        cases = read_cases(request.cases, request.prompt, needs_prompt, inputs, self._log)
        if request.seed and all(case.seed is not None for case in cases):
            raise ValueError("--seed would not be used: every row has its own. Leave it out.")
        return cases

    def _check_values(self) -> None:
        """Raise unless at least one server accepts every arm's settings."""
        refusals = []
        for client in self._servers.answering():
            schemas = client.schemas_for(arm.graph for arm in self.arms)
            try:
                for arm in self.arms:
                    arm.check_values(schemas)
                return
            except WorkflowError as error:
                refusals.append(WorkflowError(f"Arm {arm.name}: {error}"))
        raise refusals[0]

    def _identify_adapters(self, manifest: Manifest) -> None:
        """Note each adapter's checksum, since an adapter is often retrained under the same name."""
        for arm in self.arms:
            for name in adapter_names(arm.graph):
                checksum = arm.adapters[name] = self._servers.find_adapter(name)
                if manifest.adapters.setdefault(name, checksum) != checksum:
                    arm.changed_adapters[name] = checksum

    def _score_earlier_clips(self, manifest: Manifest, encoder: Encoder | None) -> None:
        """Score the clips, from any command, that lack scores by this meter and encoder."""
        cases = {key: Case(digest=b.digest) for b in manifest.blocks for key in b.jobs.values()}
        cases |= {job.key: job.case for block in self.blocks for job in block}
        if unscored := [k for k in cases if (r := self._folder.read(k)).clip and not r.scores]:
            for key in tqdm(unscored, "Scoring earlier clips", unit="clip", disable=None):
                self._folder.score(key, cases[key], encoder)

    def _run_jobs(self, pending: Sequence[Block], encoder: Encoder | None, total: int) -> None:
        done = total - sum(map(len, pending))
        dispatcher = Dispatcher(pending, self._servers, self._folder, self._log)
        with (
            tqdm(total=total, initial=done, unit="job", smoothing=0, disable=None) as bar,
            closing(dispatcher.run()) as finished,
        ):
            for job in finished:
                if error := self._folder.score(job.key, job.case, encoder).error:
                    image = job.case.image or "the workflow's image"
                    self._log(f"{job.arm.name} failed on {image}, seed {job.seed}: {error}")
                    continue
                done += 1
                bar.update()
                if bar.disable and done % (total // _PROGRESS_LINES + 1) == 0:
                    self._log(f"{done} of {total} jobs are done.")


def _pending_jobs(blocks: Sequence[Block], folder: StudyFolder) -> list[Block]:
    """The jobs that have no clip yet, each once, in the order to run them."""
    records = {job.key: folder.read(job.key) for block in blocks for job in block}
    failed = {key for key, record in records.items() if record.error}
    pending = []
    for number, block in enumerate(blocks):
        # Rotate the arms, so that none has a better run time from always going first or last.
        first = number % len(block)
        jobs = block[first:] + block[:first]
        pending.append([j for j in jobs if j.key in records and not records.pop(j.key).clip])
    # Jobs that failed before go last, so that they cannot hold up the rest.
    return sorted(filter(None, pending), key=lambda jobs: jobs[0].key in failed)
