import errno
import os
import subprocess
import sys

import pytest

from unfreeze.media import files
from unfreeze.media.files import (
    InUseError,
    atomic_write,
    blaming_full_disk,
    locked,
    reserve_name,
    write_text,
)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_result_that_fails_its_check_leaves_the_old_one(tmp_path):
    def refuse(partial):
        raise ValueError(f"{partial} is a web page.")

    write_text(tmp_path / "a.txt", "old")
    with (
        pytest.raises(OSError, match=r"a\.txt was not written: the new file is a web page"),
        atomic_write(tmp_path / "a.txt", refuse) as partial,
    ):
        partial.write_text("new")
    assert contents(tmp_path) == {"a.txt": "old"}


def test_a_full_disk_is_named_and_leaves_the_old_result(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_text(tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"a\.txt \(No space.*Make room"):
        write_text(tmp_path / "a.txt", "new")
    assert contents(tmp_path) == {"a.txt": "old"}


def test_two_writers_of_the_longest_name_do_not_mix(tmp_path):
    path = tmp_path / f"{'a' * 251}.txt"
    with atomic_write(path) as first, atomic_write(path) as second:
        first.write_text("first")
        second.write_text("second")
    assert contents(tmp_path) == {path.name: "first"}


@pytest.mark.parametrize("name", ["", "a.safetensors"], ids=["folder", "file"])
def test_a_second_owner_is_refused_and_a_lock_leaves_nothing(tmp_path, name):
    with locked(tmp_path / name):
        for _ in range(2):  # a refusal must not free it
            with pytest.raises(InUseError, match="Another command"), locked(tmp_path / name):
                pass
    with locked(tmp_path / name):
        pass
    assert not contents(tmp_path)


def test_a_killed_owner_holds_nothing(tmp_path):
    script = (
        "import pathlib, runpy, sys; "
        "held = runpy.run_path(sys.argv[1])['locked'](pathlib.Path(sys.argv[2])); "
        "held.__enter__(); print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, files.__file__, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        with pytest.raises(InUseError), locked(tmp_path):
            pass
        owner.kill()
    with locked(tmp_path):
        pass


def test_a_reserved_name_is_neither_a_file_nor_another_commands(tmp_path):
    (tmp_path / "a.mp4").touch()
    with reserve_name(tmp_path / "a.mp4") as first, reserve_name(tmp_path / "a.mp4") as second:
        assert (first.name, second.name) == ("a_2.mp4", "a_3.mp4")


def test_a_full_temporary_folder_is_named_and_other_errors_pass(tmp_path):
    with pytest.raises(OSError, match=f"{tmp_path.name}.*Make room"), blaming_full_disk(tmp_path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with pytest.raises(FileNotFoundError), blaming_full_disk(tmp_path):
        (tmp_path / "missing").read_text()
