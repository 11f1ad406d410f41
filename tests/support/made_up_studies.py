"""Studies with chosen scores, for the statistics, the exports and the report."""

import json

from unfreeze.motion.meter import VERSION
from unfreeze.study.contents import ArmEntry, BlockEntry, Contents
from unfreeze.study.folder import Folder, Record
from unfreeze.study.request import Request
from unfreeze.study.results import gather
from unfreeze.study.scoring import Scorer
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
    """Contents and records from (blocks, arms) arrays. Arms are named 0, 1..., and jobs ROW-ARM."""
    contents = Contents(arms=[ArmEntry(str(n)) for n in range(len(object_motion[0]))])
    records = {}
    for row, values in enumerate(object_motion):
        digest, jobs = str(images[row] if images else row), {}
        contents.blocks.append(BlockEntry(f"{digest}.png", digest, None, row, jobs))
        for arm, value in enumerate(values):
            key = jobs[str(arm)] = f"{row}-{arm}"
            scores = SCORES | {"object_motion": float(value)}
            scores |= {name: table[row][arm] for name, table in other_scores.items()}
            records[key] = Record(f"{key}.mp4", "gpu", 10.0, scores, "none", pixels=key)
    return contents, records


def results_of(contents, records):
    return gather(contents, records.get, range(len(contents.arms)), set(records))


def write_study(root, contents, records, clip=lambda key: b"a clip", title="mine", **options):
    """The folder, with its report and exports. `clip` gives the content of a job's video."""
    folder = Folder(root)
    for name in ("clips", "jobs"):
        (root / name).mkdir(parents=True)
    for key, record in records.items():
        if record.clip:
            folder.playable(key).write_bytes(clip(key))
        (root / "jobs" / f"{key}.json").write_text(json.dumps(vars(record)))
    request, scorer = Request(title, encoder="none", **options), Scorer(folder, "none", None)
    return write_up(request, scorer, contents, range(len(contents.arms)), set(records))
