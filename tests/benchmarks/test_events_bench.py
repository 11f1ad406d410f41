"""`unfreeze bench meter --only events`."""

from unfreeze.benchmarks.clips import load_clip
from unfreeze.benchmarks.meter import events
from unfreeze.media.video import write_video
from unfreeze.training.synthetic import faults


def test_added_events_are_found_and_those_of_untouched_clips_are_counted(
    tmp_path, monkeypatch, bench
):
    monkeypatch.setattr(events, "SIDE", 96)
    dancer, landscape = (
        faults.resize(load_clip(name, side=96, fps=16).frames[:32], (96, 96))
        for name in ("image_to_video_wan-1", "video_wan2.1_fun_camera_v1.1_1.3B-1")
    )
    write_video(tmp_path / "a.mp4", dancer, 16)
    write_video(tmp_path / "b.mp4", faults.flash(landscape, 1), 16)
    printed = bench("meter", "--only", "events", "--folder", tmp_path, "--cases", 1)
    for kind in ("flash", "cut", "reversal"):
        assert printed.tally(kind, "both ends within 0.2 s") == (1, 1)
    for row in ("a false flash", "any false event"):
        assert printed.tally(row, "untouched clips") == (1, 2)
