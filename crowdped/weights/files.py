"""Read weights from any kind of file that holds them, without running code."""

import pickle
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint.c2_model_loading import convert_basic_c2_names
from detectron2.utils.file_io import PathManager
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..errors import CrowdpedError
from ..shipped import ready_model
from .card import METADATA_KEY, ModelCard
from .checkpoints import RunFolder, read_checkpoint
from .damage import check_weights

State = dict[str, Tensor]


@dataclass
class StoredWeights:
    path: Path
    state: State
    card: ModelCard | None  # if crowdped wrote them
    step: int | None = None

    def required_card(self) -> ModelCard:
        if self.card is None:
            raise CrowdpedError(
                f"{self.path} was not trained by crowdped, so it does not say which model it is. "
                "Give the config that it was trained with too: --config-file FILE, or config= in Python."
            )
        return self.card

    def check_image_format(self, image_format: str) -> None:
        if self.card is not None and self.card.image_format != image_format:
            raise CrowdpedError(
                f"{self.path} was trained on {self.card.image_format} images, but this config gives it {image_format}."
            )


def read_weights(source: str | PathLike[str]) -> StoredWeights:
    """A ready model's name, a run's folder, a checkpoint, a safetensors file, a ``.pkl`` or a URL of one."""
    path = local_path(fspath(source))
    if path.suffix.lower() == ".onnx":
        raise CrowdpedError(f"{path} is an ONNX export, which can only predict. Give the run or a safetensors export.")
    read = {".pkl": _read_pickle, ".safetensors": _read_safetensors}.get(path.suffix.lower(), read_checkpoint)
    content = read(path)
    try:
        state = {name.removeprefix("module."): torch.as_tensor(value) for name, value in content["model"].items()}
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise CrowdpedError(f'{path} holds no weights, either at the top or under "model".') from None
    check_weights(state, path)
    card = ModelCard.from_json(content[METADATA_KEY], path) if METADATA_KEY in content else None
    return StoredWeights(path, state, card, content.get("iteration"))


def local_path(source: str) -> Path:
    """Downloaded, if need be."""
    try:
        path = ready_model(source) or Path(PathManager.get_local_path(source)).expanduser()
    except (OSError, AssertionError) as error:
        raise CrowdpedError(f"Cannot download {source}: {error}") from None
    if not path.exists():
        raise CrowdpedError(f"The weights {source} do not exist.")
    return RunFolder(path).best_weights() if path.is_dir() else path


def _read_safetensors(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, framework="pt") as file:
            card = {key: value for key, value in (file.metadata() or {}).items() if key == METADATA_KEY}
            return card | {"model": {name: file.get_tensor(name) for name in file.keys()}}  # noqa: SIM118
    except SafetensorError as error:
        raise CrowdpedError(f"Cannot read {path}: {error}.") from None


class _ArrayUnpickler(pickle.Unpickler):
    _ALLOWED = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")

    def find_class(self, module: str, name: str) -> Any:
        is_array = module.split(".")[0] == "numpy" and name in self._ALLOWED
        if not is_array and (module, name) not in (("collections", "OrderedDict"), ("_codecs", "encode")):
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, and loading that could run code")
        return super().find_class(module, name)


def _read_pickle(path: Path) -> dict[str, Any]:
    """A file of Detectron2's model zoo, or Caffe2's blobs."""
    try:
        with path.open("rb") as file:
            content = _ArrayUnpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise CrowdpedError(f"Cannot read {path}: {error}.") from None
    if "model" in content:
        return content
    blobs = {name: value for name, value in content.get("blobs", content).items() if not name.endswith("_momentum")}
    blobs.pop("conv1_b", None)  # in MSRA's R-50.pkl. Detectron2's stem has no bias, and its own loader leaves it too
    return {"model": dict(zip(convert_basic_c2_names(list(blobs)), blobs.values(), strict=True))}
