"""A summary to paste into a bug report: figures, versions and hardware, but no path or prompt."""

import re
from importlib.metadata import version

from ..client.installation import PACK_ROOT
from ..client.workflow import shipped_workflows
from ..motion.dino import SMALL_DINO
from ..motion.meter import VERSION
from ..sampler.alg.settings import MODES
from ..sampler.steering.ask import RULES
from .advice import advise
from .analysis import Analysis
from .arms import BASES, split_arm, split_base
from .contents import Contents
from .design import shipped_name
from .request import Request
from .settings import input_name
from .tally import tally

_HARMLESS = re.compile("|".join([r"-?[\d.]{1,20}", "true", "false", *MODES, *RULES]), re.I)
_FIGURES = ("object_motion", "camera_motion", "identity_drift", "seconds")


def pack_version() -> str:
    project = PACK_ROOT / "pyproject.toml"  # a clone in custom_nodes is not an installed package
    if project.exists():
        return str(re.findall(r'(?m)^version = "(.+)"', project.read_text(encoding="utf-8"))[0])
    return version("unfreeze")


def write_brief(request: Request, contents: Contents, analysis: Analysis) -> str:
    workflow = ", ".join([_workflow(request.workflow), *map(_setting, request.set)])
    encoder = request.encoder if request.encoder in (SMALL_DINO, "none") else "another"
    lines = [f"Unfreeze {pack_version()}, meter {VERSION}, encoder {encoder}", *contents.machines]
    lines.append(f"Workflow: {workflow}")
    names = [f"Arm {arm + 1}" for arm in range(len(analysis.names))]
    for arm, place in enumerate(analysis.results.places):
        counts = tally(analysis, arm)
        figures = [figure for metric in _FIGURES if (figure := analysis.figure(metric, arm))]
        lines.append(f"{names[arm]}: {_arm(contents.arms[place].name)}")
        lines += [f"  {', '.join(p)}" for p in ([counts.share(), *counts.details()], figures) if p]
    advice = advise(analysis, names, request.harm_limits)
    return "\n".join([*lines, advice.headline, *advice.reasons])


def _workflow(source: str) -> str:
    name = shipped_name(source)
    return str(name) if name in shipped_workflows() else "own workflow"


def _arm(name: str) -> str:
    first, *settings = split_arm(name)
    base, extras = split_base(first)
    base = base if base.casefold() in BASES or base in shipped_workflows() else "own"
    return ",".join(["+".join([base, *reversed(extras)]), *map(_setting, settings)])


def _setting(setting: str) -> str:
    """Without its node's title, or any value that could be someone's own words."""
    value = setting.partition("=")[2].strip()
    return f"{input_name(setting)}={value if _HARMLESS.fullmatch(value) else '...'}"
