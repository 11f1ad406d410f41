import shutil
import subprocess

import pytest

from unfreeze.client.installation import PACK_ROOT
from unfreeze.client.server import PACK_NAME


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a fresh git repository."""
    folder = tmp_path_factory.mktemp("source") / PACK_NAME
    listing = ("git", "ls-files", "-co", "--exclude-standard")
    for name in subprocess.check_output(listing, cwd=PACK_ROOT, encoding="utf-8").splitlines():
        if (PACK_ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PACK_ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return folder
