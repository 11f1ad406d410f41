"""Studies with chosen scores, for the statistics and the report."""

from unfreeze.study.arms import Arm
from unfreeze.study.cases import Case
from unfreeze.study.folder import Record
from unfreeze.study.plan import Job

SCORES = {
    "camera_motion": 1.0,
    "verdict": "moving",
    "dynamic": True,
    "temporal_flickering": 0.98,
    "colour_drift": 2.0,
    "subject_consistency": None,
    "i2v_subject_consistency": None,
    "identity_drift": None,
}


def made_up_study(object_motion, images=None, **other_scores):
    """Blocks and records from (blocks, arms) arrays. The arms are named 0, 1, 2..."""
    blocks, records = [], {}
    for row, values in enumerate(object_motion):
        case = Case(digest=str(images[row] if images else row))
        blocks.append([Job(f"{row}-{n}", Arm(str(n), {}), case, row) for n in range(len(values))])
        for arm, job in enumerate(blocks[-1]):
            scores = SCORES | {"object_motion": float(values[arm])}
            scores |= {name: table[row][arm] for name, table in other_scores.items()}
            records[job.key] = Record("a.mp4", "gpu", 10.0, scores, "none", pixels=job.key)
    return blocks, records
