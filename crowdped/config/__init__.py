"""YAML and LazyConfig files. Importing the package registers every model and data set with Detectron2."""

import warnings

from ..errors import require

require("detectron2")

from detectron2.utils.file_io import PathManager  # noqa: E402

from .. import backbone  # noqa: E402, F401
from ..data import catalog  # noqa: E402, F401
from .defaults import get_cfg  # noqa: E402
from .experiment import Experiment  # noqa: E402
from .loading import find_config, load_experiment  # noqa: E402
from .yaml_files import load_config  # noqa: E402

__all__ = ["Experiment", "find_config", "get_cfg", "load_config", "load_experiment"]

# Noise from Detectron2 0.6 and its iopath that users can do nothing about.
PathManager.set_logging(False)
warnings.filterwarnings("ignore", message="torch.meshgrid: in an upcoming release")
