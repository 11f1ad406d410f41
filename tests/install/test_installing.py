"""The pack as people install it, and the ways in which other packs have broken their ComfyUI."""

import ast
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib import import_module
from importlib.metadata import distributions, packages_distributions, requires
from pathlib import Path

import pytest
import requests
import stand_ins
from servers import shared_server

from unfreeze.client.installation import PACK_ROOT, find_host
from unfreeze.client.queue import Client
from unfreeze.client.server import PACK_NAME
from unfreeze.client.workflow import load_workflow, shipped_workflows
from unfreeze.media.video import read_frames

tomllib = pytest.importorskip("tomllib" if sys.version_info >= (3, 11) else "tomli")
PYPROJECT = tomllib.loads((PACK_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES = PYPROJECT["tool"]["setuptools"]["packages"]
SOURCES = [
    file for name in PACKAGES for file in PACK_ROOT.joinpath(*name.split(".")[1:]).glob("*.py")
]
# The environment has what the pack needs, so nothing is downloaded.
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(repository):
    call(sys.executable, "-m", "pip", "wheel", *OFFLINE, repository, cwd=repository.parent)
    return next(repository.parent.glob("*.whl"))


def install_and_run(source, folder, *options, **environment):
    """Install into a folder, and with the command there make a video, score it and run a study."""
    site = folder / "site"
    call(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", site, source)
    graph = stand_ins.shrink(load_workflow("wan22_4step"), "wan22")
    (folder / "tiny.json").write_text(json.dumps(graph))
    command = shutil.which("unfreeze", path=site / "bin")
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    settings = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path, **environment}}
    assert "wan22_4step" in call(command, "run", "--help", **settings)
    words = (find_host() / "input/example.png", "--prompt", "jumps", "--workflow", "tiny.json")
    video = call(command, "run", *words, *options, **settings).strip()
    assert len(list(read_frames(folder / video))) == 9
    assert '"object_motion"' in call(command, "measure", video, "--format", "json", **settings)

    page = (PACK_ROOT / "docs/study.md").read_text(encoding="utf-8")
    [study] = re.findall(r"^unfreeze (study --workflow miniature.*)", page, re.M)
    call(command, *shlex.split(study), "--encoder=none", *options, **settings)  # no download
    results = folder / "output/example"
    assert (results / "report.html").is_file()
    assert (results / "results.csv").read_text(encoding="utf-8").count("\n") == 1 + 3 * 12


def test_from_a_wheel_it_starts_the_users_comfyui_with_their_models_and_nodes(wheel, tmp_path):
    host = tmp_path / "my ComfyUI"
    theirs = {"custom_nodes", "input", "models", "output", "temp", "user", "venv", ".venv", ".git"}
    top = str(find_host())
    shutil.copytree(top, host, ignore=lambda folder, _: theirs if folder == top else ())
    stand_ins.install(host, ["wan22"])
    (host / "models/loras").rename(tmp_path / "loras")
    (host / "extra_model_paths.yaml").write_text("elsewhere:\n  loras: ../loras\n")
    (host / "temp").mkdir()
    (host / "temp/preview.png").touch()

    install_and_run(wheel, tmp_path, COMFYUI_PATH=str(host))

    assert (host / "temp/preview.png").exists()
    assert [pack.name for pack in (host / "custom_nodes").iterdir()] == ["stand_ins"]
    assert not [*host.glob("input/*.*"), *host.glob("output/**/*.*")]


def test_from_a_git_url_it_runs_on_a_server_that_is_up(repository, tmp_path):
    install_and_run(f"git+{repository.as_uri()}", tmp_path, "--server", shared_server().url)


def test_the_wheel_has_every_file_that_the_pack_uses(repository, wheel):
    folders = {"web", "workflows", *(name.split(".")[1] for name in PACKAGES if "." in name)}
    tracked = call("git", "ls-files", cwd=repository).splitlines()
    wanted = {f"unfreeze/{name}" for name in tracked if name.split("/")[0] in folders}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()
        assert all(name.startswith("unfreeze") for name in archive.namelist())


def test_pyproject_lists_every_package(repository):
    tracked = call("git", "ls-files", "*.py", cwd=repository).splitlines()
    folders = {Path(name).parent.parts for name in tracked}
    found = {".".join(("unfreeze", *f)) for f in folders if f[:1] not in (("tests",), ("scripts",))}
    assert found == set(PACKAGES)


def test_the_requirements_agree_and_comfyui_has_them_all():
    ours = (PACK_ROOT / "requirements.txt").read_text().split()
    assert ours == PYPROJECT["project"]["dependencies"]
    lines = (find_host() / "requirements.txt").read_text().lower().splitlines()
    lines += [line.lower() for line in requires("torch") if ";" not in line]
    assert set(ours) <= {re.match(r"[\w-]*", line)[0] for line in lines}
    dev = runpy.run_path(str(PACK_ROOT / "scripts/dev.py"))["dev_requirements"]()
    assert dev == PYPROJECT["project"]["optional-dependencies"]["dev"]


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_that_the_source_imports_is_declared():
    extras = PYPROJECT["project"]["optional-dependencies"]
    declared = {*PYPROJECT["project"]["dependencies"], *extras["train"], *extras["bench"]}
    used = {name.partition(".")[0] for file in SOURCES for name in imports(file)}
    # The host's modules and Python's own are in none. Python 3.10 lists only packages that have a
    # top_level.txt, so the others are found by their files.
    provided = {
        file.parts[0]: [package.metadata["Name"]]
        for package in distributions()
        for file in package.files or ()
        if file.parts[1:] == ("__init__.py",)
    } | packages_distributions()
    needed = {
        provided[name][0].lower() for name in used - sys.stdlib_module_names & provided.keys()
    }
    assert {"torch", "av"} <= needed
    assert needed - declared == set()


def test_only_public_functions_of_kornia_are_imported():
    used = {name for file in SOURCES for name in imports(file) if name.startswith("kornia")}
    assert used
    for module, _, name in (dotted.rpartition(".") for dotted in used):
        assert module.count(".") == 1, module
        assert name in import_module(module).__all__


def test_no_node_imports_the_hosts_model_code():
    above = ("benchmarks", "cli", "training")  # which the import contracts keep from the nodes
    loaded = [f for f in SOURCES if f.relative_to(PACK_ROOT).parts[0] not in above]
    assert [f for f in loaded if any(name.startswith("comfy.ldm") for name in imports(f))] == []


@pytest.fixture(scope="module")
def our_nodes():
    schemas = Client(shared_server().url).node_schemas().items()
    return {name: s for name, s in schemas if s["python_module"] == f"custom_nodes.{PACK_NAME}"}


def test_the_menu_holds_only_what_most_people_need_and_no_two_names_start_alike(our_nodes):
    assert {name for name, node in our_nodes.items() if node["category"] == "Unfreeze"} == {
        "ALGPatchModel",
        "DyMoSPatchModel",
        "MotionStoneSampler",
        "MotionRepair",
        "MotionGate",
        "MotionStoneEstimate",
        "UnfreezeReport",
    }
    openings = [tuple(node["display_name"].split()[:3]) for node in our_nodes.values()]
    assert len(set(openings)) == len(openings)


def test_every_input_has_a_tooltip_and_every_node_a_help_page(our_nodes):
    assert {"ALGPatchModel", "MotionStoneEstimate"} <= our_nodes.keys()
    for name, schema in our_nodes.items():
        page = requests.get(
            f"{shared_server().url}/extensions/{PACK_NAME}/docs/{name}.md", timeout=60
        )
        assert page.ok, name
        assert schema["category"].split("/")[0] == "Unfreeze", name
        assert schema["display_name"] not in (None, name), name
        assert schema["search_aliases"], name
        assert ("Unfreeze" in schema["search_aliases"]) == (schema["category"] == "Unfreeze"), name
        for section in ("required", "optional"):
            for input_name, (_, options) in schema["input"].get(section, {}).items():
                assert options.get("tooltip"), f"{name}.{input_name}"
    assert {page.stem for page in PACK_ROOT.glob("web/docs/*.md")} == our_nodes.keys()


def test_every_node_runs_without_opencv_and_diffusers_and_replaces_nothing_in_the_host(our_nodes):
    """The shared server cannot import them. The browser tests run the shipped workflows on it."""
    sampling = {"seed": 1, "steps": 4, "cfg": 2, "sampler_name": "euler", "scheduler": "simple"}
    texts = {"positive": ["mini", 2], "negative": ["mini", 3], "vae": ["mini", 1]}
    start = texts | {"start_image": ["soft", 0], "width": 128, "height": 128, "length": 9}
    nodes = {
        "mini": ("UnfreezeMiniature", {"adapter": False}),
        "blur": ("ALGFilterGaussian", {"sigma": 80, "kernel_size": 0.05}),
        "soft": ("ALGApplyFilter", {"filter": ["blur", 0], "input": ["mini", 4]}),
        "wan": ("WanImageToVideo", start | {"batch_size": 1}),
        "cog": ("UnfreezeCogVideoXImageToVideo", start | {"batch_size": 1}),
        "show": ("PreviewAny", {"source": ["cog", 2]}),
        "dials": (
            "MotionStoneAdapter",
            {"model": ["mini", 0], "adapter_name": "miniature (bundled)"},
        ),
        "ask": (
            "MotionStoneIntensity",
            {"model": ["dials", 0], "conditioning": ["wan", 0]}
            | {"object_motion": 5, "camera_motion": 5},
        ),
        "map": (
            "ALGFeatureMap",
            {"model": ["dials", 0], "positive": ["ask", 0], "negative": ["wan", 1]}
            | {"latent_image": ["wan", 2], **sampling},
        ),
        "clip": ("VAEDecode", {"samples": ["map", 1], "vae": ["mini", 1]}),
        "metrics": ("VideoMetrics", {"images": ["clip", 0], "fps": 16, "start_image": ["mini", 4]}),
    }
    graph = {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in nodes.items()}
    graphs = [graph, *map(load_workflow, shipped_workflows())]
    assert our_nodes.keys() <= {node["class_type"] for each in graphs for node in each.values()}

    client = Client(shared_server().url)
    client.run(graph)
    audit = {"1": {"class_type": "Audit", "inputs": {"folder": str(PACK_ROOT.resolve())}}}
    found = client.run(audit).outputs["1"]
    assert found["replaced"] == []
    assert {"cv2", "diffusers"} <= set(found["blocked"])
