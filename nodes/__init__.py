"""The nodes: schemas and short execute methods."""

from importlib import import_module
from pkgutil import iter_modules

from comfy_api.latest import ComfyExtension, io

from . import about


class Unfreeze(ComfyExtension):
    async def on_load(self) -> None:
        about.add_route()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        """Every node that a module in this folder defines."""
        modules = [import_module(f".{found.name}", __name__) for found in iter_modules(__path__)]
        return [
            node
            for module in modules
            for node in vars(module).values()
            if "define_schema" in getattr(node, "__dict__", ())
            and node.__module__ == module.__name__
        ]
