"""Every command's --help is quick, which rules out importing torch."""

import subprocess
import sys

import pytest

from unfreeze.cli.main import COMMANDS
from unfreeze.client.installation import PACK_ROOT

WITHOUT_TORCH = (
    "import sys, types; sys.modules['unfreeze'] = pack = types.ModuleType('unfreeze'); "
    "pack.__path__ = [sys.argv.pop(1)]; sys.modules['torch'] = None; "
    "import unfreeze.cli.__main__"
)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_does_not_import_torch(command):
    words = [sys.executable, "-c", WITHOUT_TORCH, PACK_ROOT, *command.split(), "--help"]
    assert subprocess.check_output(words).startswith(f"usage: unfreeze {command}".encode())
