"""Run strict mypy and import-linter, which both need the root folder to be named `unfreeze`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE = ("scripts", *(file.parent.name for file in ROOT.glob("*/__init__.py")))
# By its function, since import-linter's command takes other options on Python 3.10.
LINT_IMPORTS = (
    "import sys, importlinter.cli as cli; sys.exit(cli.lint_imports(sys.argv[1], no_cache=True))"
)


def main() -> int:
    config = str(ROOT / "pyproject.toml")
    with tempfile.TemporaryDirectory() as folder:
        # A copy, since a link needs special rights on Windows.
        package = Path(folder, "unfreeze")
        for name in SOURCE:
            shutil.copytree(
                ROOT / name, package / name, ignore=shutil.ignore_patterns("*.safetensors")
            )
        shutil.copy2(ROOT / "__init__.py", package)
        cache = str(ROOT / ".mypy_cache")
        commands = (
            ["-m", "mypy", "--config-file", config, "--cache-dir", cache, "-p", "unfreeze"],
            ["-c", LINT_IMPORTS, config],
        )
        environment = {**os.environ, "PYTHONPATH": ""}
        results = [
            subprocess.call([sys.executable, *command], cwd=folder, env=environment)
            for command in commands
        ]
    return int(any(results))


if __name__ == "__main__":
    raise SystemExit(main())
