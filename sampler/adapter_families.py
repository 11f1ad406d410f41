"""The trainer's view of a family, until it reads the family's record itself."""

from types import SimpleNamespace
from typing import Any

from . import families

Family = Any


def family_of(model: Any) -> Family:
    sites, blocks = families.adapter_sites(model), families.family_of(model).blocks
    names = ("name", "width", "layers", "adding")
    return SimpleNamespace(blocks=blocks, **{name: getattr(sites, name) for name in names})
