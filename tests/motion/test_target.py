"""The one rule for meeting an ask, and that everything which applies it agrees."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_jobs
import torch
from scripted_clips import clip, scripted_for

from unfreeze.cli.measure import Selection
from unfreeze.motion.gate import judge
from unfreeze.motion.meter import Measurement
from unfreeze.motion.repair.retime import has_reached
from unfreeze.motion.target import RULES, Dial, Dials, Target
from unfreeze.nodes.sampler import MotionStoneSampler
from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler import record
from unfreeze.sampler.drafts import reader
from unfreeze.sampler.drafts.scout import ScoutReport
from unfreeze.sampler.intensity import with_intensity
from unfreeze.sampler.steering.loop import SteeringLoop
from unfreeze.study.asks import find_ask, is_hit

ROOT = Path(__file__).resolve().parents[2]


def measurement(object_motion, camera_motion=1.0, verdict="moving", subject_moves=True):
    return Measurement(
        object_motion=object_motion,
        camera_motion=camera_motion,
        object_speed=0.0,
        camera_speed=0.0,
        verdict=verdict,
        subject_moves=subject_moves,
        camera_move="still",
        cuts=(0.5,) if verdict == "cut" else (),
        frozen=(),
        ambiguous=False,
        dynamic_degree=0.0,
        pairs=(),
    )


def random_measurement(rng, near):
    """Scores are often within a rounding error of a limit."""
    offsets = (0, 0, 0.5, 0.94, 0.96, 1.04, 1.06, 3)
    scores = (min(10, max(1, x + rng.choice([-1, 1]) * rng.choice(offsets))) for x in near)
    verdict = rng.choice(["moving"] * 4 + ["frozen", "camera only", "cut", "unreliable"])
    moves = rng.random() < 0.5 if verdict in ("cut", "unreliable") else verdict == "moving"
    return measurement(*scores, verdict, moves)


def study_hit(motion, dials):
    inputs = {f"{axis}_motion": dial.value for axis, dial in vars(dials).items()}
    inputs |= {f"{axis}_rule": dial.rule for axis, dial in vars(dials).items()}
    ask = find_ask({"1": {"class_type": "MotionStoneSampler", "inputs": inputs}})
    stored = judge(motion, Target()).as_dict()
    del stored["subject_moves"]
    return is_hit(ask, stored)


@pytest.mark.parametrize(
    ("motion", "target", "reasons"),
    [
        (measurement(4.96), Target(5, 6), []),
        (measurement(4.94), Target(5, 6), ["the subject moves too little (4.9 is under 5)"]),
        (
            measurement(5, 2.56),
            Target(max_camera=2.5),
            ["the camera moves too much (2.6 is over 2.5)"],
        ),
        (measurement(5, verdict="cut"), Target(4, 6), ["cut at 0.5 s"]),
        (measurement(1.1), Target(), []),
        (measurement(2.2, 9, "camera only", False), Target(2), ["the subject does not move"]),
        (measurement(2.2, 9, "camera only", False), Target(1), []),
    ],
)
def test_cuts_a_still_subject_and_rounding(motion, target, reasons):
    assert [miss.reason for miss in target.misses(motion)] == reasons


def test_the_repair_and_bare_limits_allow_a_cut_but_no_unreliable_score():
    bare_limits = Selection([], {"min_object": 4}, ())
    for verdict, expected in (("cut", True), ("unreliable", False)):
        motion = measurement(5.34, verdict=verdict)
        assert has_reached(5, motion) == bare_limits.matches(motion) == expected
    assert not has_reached(5, measurement(5.36))


@pytest.mark.parametrize(
    ("dial", "bounds", "errors"),
    [
        (Dial(5), (4, 6), (3, 3)),
        (Dial(5, "at least"), (5, 10), (3.5, 0)),
        (Dial(5, "at most"), (1, 5), (0, 3.5)),
        (Dial(1, "at most"), (1, 1.5), (1, 7)),
        (Dial(10, "at least"), (9.5, 10), (8, 2)),
        (Dial(5, "any"), (1, 10), (0, 0)),
    ],
)
def test_each_rule_limits_its_own_side(dial, bounds, errors):
    assert (dial.bounds, (dial.error(2), dial.error(8))) == (bounds, errors)


def test_the_gate_the_filter_and_the_study_agree_under_every_rule():
    rng, answers = random.Random(0), []
    for _ in range(2000):
        dials = Dials(*(Dial(rng.randint(10, 100) / 10, rng.choice(RULES)) for _ in range(2)))
        motion = random_measurement(rng, (dials.object.value, dials.camera.value))
        passed = judge(motion, dials.target).passed
        assert Selection([], vars(dials.target), {True}).matches(motion) == passed
        assert Selection([], vars(dials.target), {False}).matches(motion) != passed
        assert study_hit(motion, dials) == passed
        answers.append(passed)
    assert 0.2 < sum(answers) / len(answers) < 0.8


def test_setting_the_limits_that_the_remedies_name_makes_a_take_pass():
    rng, followed = random.Random(0), 0
    for _ in range(500):
        dials = Dials(*(Dial(rng.randint(10, 100) / 10, rng.choice(RULES)) for _ in range(2)))
        motion = random_measurement(rng, (dials.object.value, dials.camera.value))
        remedies = [miss.remedy for miss in dials.target.misses(motion)]
        assert all(remedies) == (motion.verdict not in ("cut", "unreliable"))
        if remedies and all(remedies):
            limits = {name: float(value) for name, _, value in map(str.split, remedies)}
            assert Target(**vars(dials.target) | limits).is_met(motion)
            followed += 1
    assert followed > 100


@torch.inference_mode()
def test_the_sampler_and_the_scout_agree_with_them(monkeypatch):
    """Both nodes sample a tiny model, with the meter's answer chosen at random."""
    job, rng, answers = tiny_jobs.wan_i2v("wan22", width=32, height=32), random.Random(0), []
    vae = scripted_for(job, clip(frames=2, side=32))
    # The measurements are not of the clip, so the sampler must not act on them.
    monkeypatch.setattr(SteeringLoop, "_next_option", lambda _: None)
    for _ in range(40):
        asked = rng.randint(10, 100) / 10, rng.randint(10, 100) / 10
        dials, motion = Dials(*map(Dial, asked)), random_measurement(rng, asked)
        monkeypatch.setattr(reader, "measure", lambda *_, motion=motion, **__: motion)

        wires = {"model": job.model, "positive": job.positive, "negative": job.negative, "vae": vae}
        widgets = {"steps": 2, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}
        sampled = MotionStoneSampler.execute(
            *asked, latent_image=job.latent, seed=1, drafts=1, **wires, **widgets
        )
        model = MotionStoneScout.execute(job.model, drafts=1, vae=vae)[0]
        scouted = job.but(model=model, positive=with_intensity(job.positive, *asked)).sample(2, 1.0)
        scout = record.find(scouted).reports(ScoutReport)[-1]

        passed = judge(motion, dials.target).passed
        assert (sampled[2], scout.came_near, study_hit(motion, dials)) == (passed,) * 3
        answers.append(passed)
    assert 5 < sum(answers) < 35


def test_scores_that_released_studies_stored_are_read():
    jobs = (ROOT / "tests/data").glob("**/jobs/*.json")
    stored = [json.loads(job.read_text(encoding="utf-8"))["scores"] for job in jobs]
    assert {"passed" in scores for scores in stored} == {False, True}  # versions 1 and 2
    for scores in stored:
        is_one_shot = scores["verdict"] not in ("cut", "unreliable")
        assert is_hit({"camera_motion": [1, 10]}, scores) == is_one_shot


@pytest.mark.parametrize(
    ("scores", "hit"),
    [
        ({"verdict": "moving"}, True),
        ({"verdict": "stalls"}, True),
        ({"verdict": "camera only"}, False),
        ({"verdict": "cut"}, False),
        ({"verdict": "stalls", "passed": True}, True),
        ({"verdict": "stalls", "passed": False}, False),
    ],
)
def test_a_stored_hit_needs_a_moving_subject_and_no_cut(scores, hit):
    scores = scores | {"object_motion": 3.0, "camera_motion": 9.0}
    assert is_hit({"object_motion": [2, 4]}, scores) == hit


def test_it_imports_no_torch(tmp_path):
    (tmp_path / "unfreeze").symlink_to(ROOT, target_is_directory=True)
    script = "import sys, unfreeze.motion.target; sys.exit('torch' in sys.modules)"
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {script}"]
    assert subprocess.run(command, check=False).returncode == 0
