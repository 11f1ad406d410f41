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


def test_the_version_is_the_projects_and_needs_no_torch():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH, PACK_ROOT, "--version"])
    command, version = printed.decode().split()
    assert command == "unfreeze"
    assert f'\nversion = "{version}"\n' in (PACK_ROOT / "pyproject.toml").read_text("utf-8")
