"""A one-to-one detector with Gaussian Balanced Sampling. Importing the package registers it with Detectron2."""

from .config import add_gbs_config
from .criterion import OneToOneCriterion
from .detector import OneToOneDetector
from .head import OneToOneHead
from .pd_loss import PDLoss
from .sampler import GaussianSampler, ScoreWeighting

__all__ = [
    "GaussianSampler",
    "OneToOneCriterion",
    "OneToOneDetector",
    "OneToOneHead",
    "PDLoss",
    "ScoreWeighting",
    "add_gbs_config",
]
