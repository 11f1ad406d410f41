"""The meter against scenes whose motion is known."""

import math
from functools import cache, partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from unfreeze.benchmarks.profiling import peak_bytes
from unfreeze.motion import scale
from unfreeze.motion.frames import ClipError
from unfreeze.motion.meter import measure, measure_stream
from unfreeze.training.synthetic.rooms import Room, render_room
from unfreeze.training.synthetic.scenes import KINDS, Scene, load_stills, random_scene, render

stills = cache(load_stills)


def clip(frames=5, fps=8, size=(128, 192), seed=1, **scene):
    return render(Scene(seed=seed, **scene), stills(), frames=frames, fps=fps, size=size)


def scores(motion):
    return motion.object_motion, motion.camera_motion


def near(subject, camera, within=0.3):
    expected = scale.object_intensity(subject), scale.camera_intensity(camera)
    return pytest.approx(expected, abs=within)


@given(st.floats(1, 10))
def test_the_scale_inverts(intensity):
    assert scale.object_intensity(scale.object_speed(intensity)) == pytest.approx(intensity)
    assert scale.camera_intensity(scale.camera_speed(intensity)) == pytest.approx(intensity)


def test_the_scale_has_its_published_anchors():
    assert [scale.object_intensity(v) for v in (0, 16, 112, 999)] == [1, 4, 10, 10]
    assert [scale.camera_intensity(v) for v in (0, 3, 63, 999)] == [1, 4, 10, 10]


def test_plain_crops_of_a_photo_give_the_speeds_that_its_pixels_imply():
    """No generated scene here, so a fault shared by the scenes and the meter would show."""
    photo, patch = stills()[0], stills()[6][:70, :70]
    frames = torch.stack([photo[100:300, 3 * t : 3 * t + 320] for t in range(5)])
    for t, frame in enumerate(frames):
        frame[40 + 8 * t : 110 + 8 * t, 130 - 3 * t : 200 - 3 * t] = patch
    motion = measure(frames, 8)
    assert motion.camera_speed == pytest.approx(3 * 8 / 2, rel=0.03)
    assert motion.object_speed == pytest.approx(8 * 8 / 2, rel=0.1)
    assert motion.camera_move == "pan right"


def test_hard_scenes_rank_as_their_true_speeds_do():
    scenes = [random_scene(seed, kind) for seed, kind in enumerate(KINDS * 4)]
    found = torch.tensor(
        [scores(measure(render(s, stills(), frames=13, size=(96, 160)), 16)) for s in scenes]
    )
    true = torch.tensor([(s.object_motion, s.camera_motion) for s in scenes])
    for axis in (0, 1):
        assert spearmanr(true[:, axis], found[:, axis]).statistic > 0.95
        assert found[true[:, axis] == 1, axis].max() < 2.5


def test_a_zoom_on_a_still_is_camera_only():
    motion = measure(clip(camera_speed=6, move="zoom"), 8)
    assert scores(motion) == near(0, 6, 0.15)
    assert (motion.verdict, motion.camera_move) == ("camera only", "zoom in")


def test_a_zoom_on_a_figure_before_a_blank_is_camera_only():
    motion = measure(clip(camera_speed=6, move="zoom", blank=True, coverage=0.35), 8)
    assert (motion.verdict, motion.camera_move) == ("camera only", "zoom in")


@pytest.mark.parametrize("scene", [{}, {"blank": True}, {"coverage": 0.65}, {"grain": 0.05}])
def test_a_patch_over_a_fixed_background_leaves_the_camera_at_1(scene):
    motion = measure(clip(object_speed=30, **scene), 8)
    assert scores(motion) == near(30, 0, 0.4)
    assert (motion.verdict, motion.camera_move) == ("moving", "still")


def test_a_subject_with_hardly_any_texture_is_seen_by_its_outline():
    sky_over_gravel = clip(seed=0, object_speed=25, camera_speed=8)
    assert scores(measure(sky_over_gravel, 8)) == near(25, 8, 0.6)


def test_a_tracking_shot_moves_on_both_axes():
    motion = measure(clip(object_speed=25, camera_speed=25, tracking=True), 8)
    assert scores(motion) == near(25, 25, 0.5)


@pytest.mark.parametrize(
    ("move", "heading", "name"),
    [
        ("pan", math.pi, "pan left"),
        ("pan", math.pi / 2, "tilt down"),
        ("pan", -0.9, "tilt up and pan right"),
        ("zoom", math.pi, "zoom out"),
        ("roll", 0, "roll clockwise"),
    ],
)
def test_the_camera_move_is_named(move, heading, name):
    assert measure(clip(3, camera_speed=8, move=move, heading=heading), 8).camera_move == name


def test_a_shaking_camera_is_unsteady():
    assert measure(clip(2, camera_speed=8).repeat(3, 1, 1, 1)[:5], 8).camera_move == "unsteady"


def test_a_move_too_slow_to_see_is_not_named_and_the_words_say_what_is_still():
    drift = measure(clip(9, camera_speed=0.7, move="roll"), 8)
    assert (drift.camera_move, drift.camera_motion) == ("drift", pytest.approx(2.1, abs=0.3))
    words = measure(clip(object_speed=30), 8).summary()
    assert "moving subject" in words
    assert "the camera is fixed" in words


def test_stills_cut_together_have_no_moving_subject():
    slides = torch.cat([clip(1, seed=seed).expand(4, -1, -1, -1) for seed in (0, 1, 5)])
    found = measure(slides, 8)
    assert (len(found.cuts), found.subject_moves) == (2, False)
    assert found.camera_path([0, 1.3]).equal(torch.eye(3).expand(2, 3, 3))


def test_forty_still_frames_start_late():
    motion = measure(clip(65, 25, (64, 96), object_speed=30, still_for=1.6), 25)
    assert motion.verdict == "starts late"
    assert motion.onset == pytest.approx(1.6, abs=0.13)
    assert f"starts late, at {motion.onset:.1f} s" in motion.summary()


def test_two_moving_clips_rank_before_eight_still_ones():
    spoilt = [{"grain": 0.04}, {"flicker": 0.1}, {"grain": 0.04, "blank": True}, {}] * 2
    runs = [*spoilt, {"object_speed": 6}, {"object_speed": 40}]
    found = [measure(clip(4, seed=seed, **run), 8) for seed, run in enumerate(runs)]
    assert [motion.verdict for motion in found] == ["frozen"] * 8 + ["moving"] * 2
    assert max(m.object_motion for m in found[:8]) < found[8].object_motion - 0.5


@pytest.mark.parametrize(
    ("axis", "followed", "too_fast"),
    [("camera", (2, 8, 30, 60, 250), 1100), ("object", (5, 15, 45, 90, 140), 350)],
)
def test_scores_rise_with_speed_until_the_verdict_is_unreliable(axis, followed, too_fast):
    found = [measure(clip(4, **{f"{axis}_speed": v}), 8) for v in (*followed, too_fast)]
    values = [getattr(motion, f"{axis}_motion") for motion in found]
    assert values == sorted(values)
    assert len(set(values[:-1])) == len(followed)
    assert [m.verdict == "unreliable" for m in found] == [False] * len(followed) + [True]
    assert "do not trust" in found[-1].summary()


def test_a_cut_is_placed_and_is_not_motion():
    motion = measure(clip(9, cut=0.6), 8)
    assert (motion.verdict, motion.cuts) == ("cut", (0.5625,))
    assert scores(motion) == near(0, 0)


def test_one_foreign_frame_is_one_cut():
    frames = clip(9, camera_speed=8)
    frames[4] = clip(1, seed=0)[0]
    motion = measure(frames, 8)
    assert motion.cuts == (0.5,)
    assert scores(motion) == near(0, 8)


def test_parallax_is_not_object_motion_but_a_moving_box_is():
    still, walking = (
        measure(
            render_room(Room("dolly", walk=walk, seed=1), stills(), frames=3, size=(96, 160)), 8
        )
        for walk in (0, 0.8)
    )
    assert (still.verdict, walking.verdict) == ("camera only", "moving")
    assert still.object_motion < 2 < 3.5 < walking.object_motion


@pytest.mark.parametrize(
    ("fps", "size"), [(60, (64, 96)), (12, (360, 200)), (4, (64, 64)), (4, (32, 32))]
)
def test_rate_size_and_shape_leave_the_scores_alone(fps, size):
    frames = clip(fps // 2 + 1, fps, size, object_speed=25, camera_speed=8)
    assert scores(measure(frames, fps)) == near(25, 8, 0.4)


@pytest.mark.parametrize("speed", [1, 2, 4])
def test_a_small_soft_clip_is_followed_at_fractions_of_a_pixel(speed):
    frames = clip(9, size=(64, 64), camera_speed=speed).movedim(-1, 1)
    soft = F.interpolate(F.avg_pool2d(frames, 2), scale_factor=2, mode="bicubic").movedim(1, -1)
    assert scores(measure(soft, 8)) == near(0, speed, 0.4)


def test_black_bars_are_not_part_of_the_frame():
    frames = clip(object_speed=25, camera_speed=8)
    for padding in ((0, 0, 0, 0, 32, 32), (0, 0, 50, 50)):
        assert scores(measure(F.pad(frames, padding), 8)) == near(25, 8)


def test_a_black_backdrop_is_not_taken_for_bars():
    frames = torch.zeros(5, 128, 192, 3)
    for t, frame in enumerate(frames):
        frame[40:88, 66 + 3 * t : 114 + 3 * t] = stills()[6][:48, :48]
    assert scores(measure(frames, 8)) == near(3 * 8 / 1.28, 0)


def test_channels_and_precision_do_not_matter_and_hidden_pixels_are_not_seen():
    frames = clip(object_speed=25, camera_speed=8)
    opaque = F.pad(frames, (0, 1), value=1.0)
    for variant in (opaque, frames.mean(-1, True), frames.half(), frames.bfloat16()):
        assert scores(measure(variant, 8)) == near(25, 8)
    assert measure(F.pad(frames, (0, 1), value=0.0), 8).verdict == "frozen"


def test_measuring_repeats_exactly_and_disturbs_nothing():
    frames = clip(size=(400, 400), frames=3, object_speed=25, camera_speed=8)
    before, state = frames.clone(), torch.get_rng_state()
    assert measure(frames, 8) == measure(frames, 8)
    assert frames.equal(before)
    assert torch.get_rng_state().equal(state)


def test_a_stream_is_measured_by_its_own_times():
    frames = clip(25, 24, (64, 96), camera_speed=10)
    uneven = [(5 + index / 24, frames[index]) for index in (0, 1, 4, 4, 9, 10, 12, 19, 24)]
    assert scores(measure_stream(uneven)) == near(0, 10, 0.1)


def test_dynamic_degree_turns_at_vbenchs_threshold():
    threshold = 100 * 6 / 256 * 8
    for share in (0.8, 1.2):
        motion = measure(clip(camera_speed=share * threshold), 8)
        assert motion.dynamic_degree == pytest.approx(share, abs=0.1)
        assert motion.dynamic == (share > 1)


def test_working_memory_is_flat():
    frames = clip(2, size=(32, 32), camera_speed=8)
    short, long = (
        peak_bytes(partial(measure_stream, ((i / 8, frames[i % 2]) for i in range(length))))
        for length in (50, 200)
    )
    assert long < 1.05 * short


def with_nan(frames):
    frames[1, 5, 5, 0] = math.nan
    return frames


@pytest.mark.parametrize(
    ("frames", "fps", "cause"),
    [
        (torch.zeros(1, 64, 64, 3), 16, "at least 2 frames"),
        (torch.zeros(0, 64, 64, 3), 16, "at least 2 frames"),
        (torch.zeros(5, 64, 64, 3), 0, "fps is 0"),
        (torch.zeros(5, 64, 64, 3), math.nan, "fps is nan"),
        (with_nan(torch.zeros(5, 64, 64, 3)), 24, "Frame 2 holds NaN"),
        (torch.zeros(5, 8, 8, 3), 16, "8x8, too small"),
        (torch.zeros(5, 16, 400, 3), 16, "a strip"),
        (torch.zeros(5, 64, 64, 16), 16, "Decode latents"),
        (torch.zeros(64, 64, 3), 16, "has the shape"),
    ],
)
def test_bad_input_is_named(frames, fps, cause):
    with pytest.raises(ClipError, match=cause):
        measure(frames, fps)


@pytest.mark.parametrize("fps", [0.1, 1000])
@pytest.mark.parametrize("shade", [0.0, 1.0])
def test_two_blank_frames_are_frozen(fps, shade):
    motion = measure(torch.full((2, 16, 17, 3), shade), fps)
    assert (motion.verdict, *scores(motion)) == ("frozen", 1, 1)


@pytest.mark.parametrize("seed", [10, 910])
def test_a_large_subject_that_briefly_outvotes_the_background_does_not_move_the_camera(seed):
    scene = random_scene(seed, "large")
    assert scores(measure(render(scene, stills()), 16)) == near(scene.object_speed, 0, 0.5)


def test_a_cut_is_found_even_if_the_camera_fit_throws_everything_out_of_view():
    found = measure(render(random_scene(278, "cut"), stills()), 16)
    assert (found.verdict, found.camera_motion) == ("cut", pytest.approx(1, abs=0.3))
