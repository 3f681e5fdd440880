"""YAML and LazyConfig files. Importing the package registers every model and data set with Detectron2."""

import warnings

from ..errors import require

require("detectron2")

import torch  # noqa: E402
from detectron2.utils.file_io import PathManager  # noqa: E402

from .. import backbone  # noqa: E402, F401
from ..data import catalog  # noqa: E402, F401
from ..weights.timm_weights import TimmHandler  # noqa: E402
from .defaults import add_crowdped_config  # noqa: E402
from .experiment import Experiment  # noqa: E402
from .loading import find_config, get_config, load_experiment  # noqa: E402
from .yaml_files import get_cfg, load_config  # noqa: E402

__all__ = [
    "Experiment",
    "add_crowdped_config",
    "find_config",
    "get_cfg",
    "get_config",
    "load_config",
    "load_experiment",
]

PathManager.register_handler(TimmHandler(), allow_override=True)
PathManager.set_logging(False)  # iopath's telemetry, which fails noisily
with warnings.catch_warnings():  # Detectron2 0.6's anchors set off a warning that torch gives once a process
    warnings.simplefilter("ignore")
    torch.meshgrid(torch.zeros(1))
