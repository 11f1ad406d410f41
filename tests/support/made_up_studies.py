"""Studies with chosen scores, for the statistics, the exports and the report."""

import json

from unfreeze.motion.meter import VERSION
from unfreeze.study.folder import JobRecord, StudyFolder
from unfreeze.study.manifest import Manifest, StoredArm, StoredBlock
from unfreeze.study.request import Request
from unfreeze.study.results import collect_results
from unfreeze.study.write_up import write_up

SCORES = {
    "meter": VERSION,
    "camera_motion": 1.0,
    "verdict": "moving",
    "passed": True,
    "reason": "moving subject",
    "dynamic": True,
    "temporal_flickering": 0.98,
    "colour_drift": 2.0,
    "identity_drift": None,
}


def made_up_study(object_motion, images=None, **other_scores):
    """A manifest and records from (blocks, arms) arrays. Arms are named 0, 1..., jobs ROW-ARM."""
    manifest = Manifest(arms=[StoredArm(str(n)) for n in range(len(object_motion[0]))])
    records = {}
    for row, values in enumerate(object_motion):
        digest, jobs = str(images[row] if images else row), {}
        manifest.blocks.append(StoredBlock(f"{digest}.png", digest, None, row, jobs))
        for arm, value in enumerate(values):
            key = jobs[str(arm)] = f"{row}-{arm}"
            scores = SCORES | {"object_motion": float(value)}
            scores |= {name: table[row][arm] for name, table in other_scores.items()}
            records[key] = JobRecord(f"{key}.mp4", "gpu", 10.0, scores, "none", pixels=key)
    return manifest, records


def results_of(manifest, records):
    return collect_results(manifest, records.get, range(len(manifest.arms)), set(records))


def write_study(root, manifest, records, clip=lambda key: b"a clip", title="mine", **options):
    """The folder, with its report and exports. `clip` gives the content of a job's video."""
    folder = StudyFolder(root, "none")
    for name in ("clips", "jobs"):
        (root / name).mkdir(parents=True)
    for key, record in records.items():
        if record.clip:
            folder.mp4(key).write_bytes(clip(key))
        (root / "jobs" / f"{key}.json").write_text(json.dumps(vars(record)))
    request = Request(title, encoder="none", **options)
    table = collect_results(manifest, folder.read, range(len(manifest.arms)), set(records))
    return write_up(request, folder, manifest, table)
