"""scripts/dev.py."""

import os
import runpy
import signal
import subprocess
import sys

import pytest

from unfreeze.client.installation import PACK_ROOT

# A command that takes longer to tidy up than subprocess waits before it kills.
COMMAND = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    print("running", flush=True)
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.5)
    print("tidied")
    raise SystemExit(7)
"""
SCRIPT = (
    "import runpy, sys; runpy.run_path(sys.argv[1])['hand_over'](sys.executable, *sys.argv[2:])"
)


@pytest.mark.skipif(os.name != "posix", reason="Windows has no signals to send.")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_to_the_script_lets_its_command_tidy_up(stop):
    words = [sys.executable, "-c", SCRIPT, PACK_ROOT / "scripts/dev.py", "-c", COMMAND]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(stop)
        assert process.communicate(timeout=60)[0] == "tidied\n"
    assert process.returncode == 7


def test_linting_runs_every_check_and_names_those_that_fail(tmp_path):
    lint = runpy.run_path(str(PACK_ROOT / "scripts/dev.py"))["lint"]
    lint.__globals__["ROOT"] = tmp_path
    (tmp_path / "scripts").mkdir()
    types = tmp_path / "scripts/check_types.py"
    types.write_text("")
    lint(sys.executable)

    types.write_text("raise SystemExit(1)\n")
    (tmp_path / "unused.py").write_text("import os\n")
    with pytest.raises(SystemExit, match=r"^Failed: ruff check, types and imports$"):
        lint(sys.executable)


def test_packages_are_installed_again_only_when_their_list_changes(tmp_path):
    install = runpy.run_path(str(PACK_ROOT / "scripts/dev.py"))["install"]
    calls = []
    install.__globals__["pip"] = lambda python, *words: calls.append(words)
    requirements = tmp_path / "requirements.txt"
    for content in ("av", "av", "av>=16"):
        requirements.write_text(content)
        install(tmp_path / "bin/python", "ComfyUI", "torch", requirements)
    assert calls == [("install", "torch", "-r", str(requirements))] * 2
