"""`unfreeze demo`, on the shared server."""

import re

from servers import shared_server

from unfreeze.cli.main import main
from unfreeze.media.video import read_frames


def test_the_demo_writes_a_video_in_which_the_dials_work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--server", shared_server().url]) == 0
    out, err = capsys.readouterr()

    assert "camera.png" in out
    assert err.count("filtered steps 1-4 of 20") == 2  # its own scene, and the photograph
    subject, camera = (
        [float(score) for score in re.findall(rf"{axis} motion: ([\d.]+) of 10", err)]
        for axis in ("Object", "Camera")
    )
    assert max(subject[0], subject[2]) + 2 < min(subject[1], subject[3])
    assert max(camera[:2]) + 2 < min(camera[2:])
    frames = [frame for _, frame in read_frames(tmp_path / "output/demo.mp4")]
    assert (frames[8] - frames[0]).abs().mean() > 0.005
