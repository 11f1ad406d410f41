"""The archive that the Comfy Registry serves: the tracked files, less those in .comfyignore."""

import ast
import re
import subprocess
import zipfile
from importlib.util import resolve_name
from pathlib import PurePosixPath

import pytest
import requests
from servers import isolated_server

from unfreeze.client.installation import PACK_ROOT
from unfreeze.client.queue import Client
from unfreeze.client.workflow import load_workflow

# What the Registry's scanner flags. It matches text, in comments and in JavaScript too.
FLAGGED = re.compile(
    r"subprocess|os\.(environ|getenv|system|popen|exec|spawn)|\bsocket\.|import socket"
    r"|\.(connect|bind)\(|urllib|requests\.|aiohttp|(?<![.\w])(eval|exec)\(|__import__"
)
CODE = (".py", ".js")


@pytest.fixture(scope="module")
def archive(repository):
    def tracked(*options):
        listing = subprocess.check_output(["git", "ls-files", *options], cwd=repository, text=True)
        return set(listing.splitlines())

    path = repository.parent / "node.zip"
    with zipfile.ZipFile(path, "w") as file:
        for name in tracked() - tracked("--cached", "--ignored", "--exclude-from=.comfyignore"):
            file.write(repository / name, name)
    with zipfile.ZipFile(path) as file:
        yield file


def files_imported_by(name):
    """The pack's files that this one imports anywhere, inside functions too."""
    package = ".".join(("unfreeze", *PurePosixPath(name).parent.parts))
    for node in ast.walk(ast.parse((PACK_ROOT / name).read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = resolve_name("." * node.level + (node.module or ""), package).split(".")[1:]
            for alias in node.names:
                path = PurePosixPath(*module, alias.name)
                for part in (path, *path.parents[:-1]):
                    files = (f"{part}.py", f"{part}/__init__.py")
                    yield from (file for file in files if (PACK_ROOT / file).is_file())


def test_its_python_is_what_the_nodes_import_and_no_more(archive):
    needed = ["__init__.py"]
    for name in needed:
        needed += set(files_imported_by(name)) - set(needed)
    assert {name for name in archive.namelist() if name.endswith(".py")} == set(needed)


def test_it_has_the_help_pages_the_workflows_and_the_bundled_weights(archive, repository):
    weights = ("miniature/*.safetensors", "motion/**/*.safetensors")
    patterns = ("web/**/*.*", "workflows/**/*.*", *weights)
    files = {file for pattern in patterns for file in repository.glob(pattern)}
    wanted = {file.relative_to(repository).as_posix() for file in files}
    wanted |= {"LICENSE", "README.md", "pyproject.toml", "requirements.txt"}
    assert {name for name in archive.namelist() if not name.endswith(".py")} == wanted


def test_it_has_nothing_that_the_scanner_flags(archive):
    assert FLAGGED.search((PACK_ROOT / "client/server.py").read_text(encoding="utf-8"))
    code = (name for name in archive.namelist() if name.endswith(CODE))
    found = {name: FLAGGED.search(archive.read(name).decode()) for name in code}
    assert {name: match[0] for name, match in found.items() if match} == {}


def test_comfyui_loads_it_and_runs_a_workflow(archive, tmp_path):
    archive.extractall(tmp_path / "custom_nodes/unfreeze")
    graph = load_workflow("miniature_dials")
    [create] = (key for key, node in graph.items() if node["class_type"] == "CreateVideo")
    [save] = (node for node in graph.values() if node["class_type"] == "SaveVideo")
    graph["repair"] = {"class_type": "MotionRepair", "inputs": {"video": [create, 0]}}
    graph["repair"]["inputs"] |= {"trim_frozen": True, "lock_camera": True, "object_motion": 5}
    save["inputs"]["video"] = ["repair", 0]

    only_the_archive = ("--disable-all-custom-nodes", "--whitelist-custom-nodes", "unfreeze")
    with isolated_server(tmp_path, *only_the_archive) as server:
        client = Client(server.url)
        modules = {name: node["python_module"] for name, node in client.node_schemas().items()}
        ours = {name for name, module in modules.items() if module == "custom_nodes.unfreeze"}
        assert ours == {page.stem for page in PACK_ROOT.glob("web/docs/*.md")}
        page = requests.get(f"{server.url}/extensions/unfreeze/docs/MotionGate.md", timeout=60)
        assert page.ok
        templates = requests.get(f"{server.url}/workflow_templates", timeout=60).json()
        assert "01 Try it (miniature_dials)" in templates["unfreeze"]

        result = client.run(graph)
        assert len(result.videos) == 1
        assert result.report("repair")["changed"]
