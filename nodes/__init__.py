"""The nodes: schemas and short execute methods."""

from comfy_api.latest import ComfyExtension, io

from .alg import ALGGuider, ALGPatchModel
from .cogvideox import CogVideoXLoader, CogVideoXStartImage
from .compare import MotionCompare
from .dymos import DyMoSPatchModel
from .estimate import MotionStoneEstimate
from .feature_map import ALGFeatureMap
from .filters import ALGApplyFilter, ALGFilterDownUp, ALGFilterGaussian
from .gate import MotionGate
from .intensity import MotionStoneAdapter, MotionStoneIntensity
from .metrics import VideoMetrics
from .miniature import UnfreezeMiniature
from .repair import MotionRepair, MotionRepairFrames
from .report import UnfreezeReport
from .sampler import MotionStoneSampler, MotionStoneSamplerCustom
from .scout import MotionStoneScout


class Unfreeze(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            ALGPatchModel,
            DyMoSPatchModel,
            ALGGuider,
            ALGFilterDownUp,
            ALGFilterGaussian,
            ALGApplyFilter,
            ALGFeatureMap,
            MotionStoneSampler,
            MotionStoneSamplerCustom,
            MotionStoneScout,
            MotionStoneAdapter,
            MotionStoneIntensity,
            UnfreezeReport,
            MotionStoneEstimate,
            MotionGate,
            MotionCompare,
            VideoMetrics,
            MotionRepair,
            MotionRepairFrames,
            CogVideoXLoader,
            CogVideoXStartImage,
            UnfreezeMiniature,
        ]
