"""scripts/dev.py, and the settings that the tests themselves run under."""

import os
import signal
import subprocess
import sys
import warnings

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


@pytest.mark.parametrize("kind", [DeprecationWarning, FutureWarning, UserWarning])
def test_a_deprecation_that_our_code_causes_is_an_error(kind):
    with pytest.raises(kind):
        warnings.warn_explicit("x is deprecated", kind, "video.py", 1, "unfreeze.media.video")
