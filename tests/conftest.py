"""Load the repository root as the package `unfreeze`, beside a real ComfyUI."""

import importlib.util
import sys
from pathlib import Path

from hypothesis import settings

ROOT = Path(__file__).resolve().parents[1]

# Our nodes/ would hide ComfyUI's nodes.py.
sys.path[:] = [entry for entry in sys.path if Path(entry or ".").resolve() != ROOT]

spec = importlib.util.spec_from_file_location("unfreeze", ROOT / "__init__.py")
sys.modules["unfreeze"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["unfreeze"])
importlib.import_module("unfreeze.client.installation").import_host(cpu=True)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
