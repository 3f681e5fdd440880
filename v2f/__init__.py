"""V2F-Net and its baselines. Importing the package registers them with Detectron2."""

from .config import add_v2f_config
from .crop_fen import CropFEN
from .epm import PartAwareModule
from .fen import FullBodyEstimator
from .pooler import PyramidPooler
from .rcnn import CrowdRCNN
from .rescorer import NeighbourRescorer
from .retinanet import CrowdRetinaNet
from .roi_heads import CrowdROIHeads
from .rpn import CrowdRPN
from .v2f_net import V2FNet

__all__ = [
    "CropFEN",
    "CrowdRCNN",
    "CrowdROIHeads",
    "CrowdRPN",
    "CrowdRetinaNet",
    "FullBodyEstimator",
    "NeighbourRescorer",
    "PartAwareModule",
    "PyramidPooler",
    "V2FNet",
    "add_v2f_config",
]
