"""The nodes: schemas and short execute methods."""

from comfy_api.latest import ComfyExtension, io

from . import alg, compare, estimate, feature_map, intensity, metrics, miniature, scout

MODULES = (alg, feature_map, estimate, metrics, compare, intensity, miniature, scout)


class Unfreeze(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [node for module in MODULES for node in module.NODES]
