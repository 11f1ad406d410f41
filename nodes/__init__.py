"""The nodes: schemas and short execute methods."""

from comfy_api.latest import ComfyExtension, io

from .alg import ALGGuider, ALGPatchModel
from .cogvideox import CogVideoXStartImage
from .compare import MotionCompare
from .estimate import MotionStoneEstimate
from .feature_map import ALGFeatureMap
from .filters import ALGApplyFilter, ALGFilterDownUp, ALGFilterGaussian
from .intensity import MotionStoneAdapter, MotionStoneIntensity
from .metrics import VideoMetrics
from .miniature import UnfreezeMiniature
from .scout import MotionStoneScout


class Unfreeze(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            ALGPatchModel,
            ALGGuider,
            ALGFilterDownUp,
            ALGFilterGaussian,
            ALGApplyFilter,
            ALGFeatureMap,
            CogVideoXStartImage,
            MotionStoneEstimate,
            MotionCompare,
            VideoMetrics,
            MotionStoneIntensity,
            MotionStoneScout,
            MotionStoneAdapter,
            UnfreezeMiniature,
        ]
