"""`unfreeze demo`, on the shared server."""

import re
from itertools import islice

from PIL import Image
from servers import shared_server

from unfreeze.cli.main import main
from unfreeze.client.queue import Client
from unfreeze.demo import repair
from unfreeze.media.video import read_frames


def results_of(owner, name, monkeypatch):
    """A list that gains what each call of this function returns."""
    real, results = getattr(owner, name), []

    def recorded(*arguments):
        results.append(real(*arguments))
        return results[-1]

    monkeypatch.setattr(owner, name, recorded)
    return results


def test_the_demo_shows_alg_on_a_picture_a_repair_and_the_dials(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.effect_mandelbrot((128, 128), (-2, -1.5, 1, 1.5), 50).save("mine.png")
    jobs, repairs = (
        results_of(Client, "run", monkeypatch),
        results_of(repair, "repair", monkeypatch),
    )
    assert main(["demo", "--server", shared_server().url, "--image", "mine.png"]) == 0
    out, err = capsys.readouterr()
    assert out == "Wrote output/demo.mp4\n"
    assert "mine.png" in err
    assert len(err.splitlines()) <= 5

    [(_, report)] = repairs
    assert all(done in report.text() for done in ("frozen start.", "Locked the camera", "Retimed"))
    assert re.search(r"After: object (3\.[7-9]|4\.[0-3]), camera 1\.[0-2]", report.text())
    notes = "\n".join(text for job in jobs for text in dict.fromkeys(t for _, t in job.notes))
    assert "filtered steps 1-4 of 20" in notes
    subjects, cameras = (
        [float(score) for score in re.findall(rf"{axis} motion: ([\d.]+) of 10", notes)]
        for axis in ("Object", "Camera")
    )
    for subject, camera in ((subjects[:4], cameras[:4]), (subjects[4:8], cameras[4:8])):
        assert max(subject[0], subject[2]) + 2 < min(subject[1], subject[3])
        assert max(camera[:2]) + 2 < min(camera[2:])

    frames = (frame for _, frame in read_frames(tmp_path / "output/demo.mp4"))
    alg_scene = list(islice(frames, 4 * (3 * 4 + 16)))
    blurred, sharp = alg_scene[0][200:450].chunk(2, 1)
    assert blurred.diff(dim=0).abs().max() < sharp.diff(dim=0).abs().max() / 2
    assert abs(blurred.mean() - sharp.mean()) < 0.02
    assert alg_scene[-1][200:450, :300].mean() < blurred.mean() / 2

    # The left clip is still frozen when the right one has long been moving.
    first, *_, later = (next(frames)[120:400] for _ in range(12))
    before, after = (later - first).abs().chunk(2, 1)
    assert after.mean() > 5 * before.mean()
