"""Choose the back end that a model needs."""

from os import PathLike
from pathlib import Path

from ..errors import CrowdpedError, require
from ..shipped import ACCURATE, FEN, find_model, ready_model
from .backend import Backend


def load_backend(
    name: str | PathLike[str],
    device: str | None,
    fp32: bool,
    part_scores: bool,
    detector: str | None,
    config: str | PathLike[str] | None,
) -> Backend:
    """Imports only what this model needs: an ONNX export runs without torch."""
    path = find_model(name)
    if detector and path == ready_model(ACCURATE):
        path = find_model(FEN)
    if path.suffix.lower() == ".onnx":
        _refuse(path, part_scores=part_scores, detector=detector, config=config)
        require("onnx", "onnxruntime")
        from .onnx_backend import open_onnx

        return open_onnx(path.read_bytes(), path, device)
    require("detectron2")
    from v2f import CropFEN

    from ..config.trained import read_model

    model, card = read_model(path, config)
    if isinstance(model, CropFEN):
        _refuse(name, part_scores=part_scores)
        require("transformers")
        from .hub_backend import HubBackend

        return HubBackend(model, card, detector, device, fp32)
    _refuse(name, detector=detector)
    from .torch_backend import TorchBackend

    return TorchBackend(model, card, device, fp32, part_scores)


def _refuse(model: str | PathLike[str] | Path, **options: object) -> None:
    reasons = {
        "part_scores": "has no part scores. They come from a V2F-Net's EPM, in a run's folder or a safetensors file",
        "detector": "finds people itself. Only pretrained/accurate and pretrained/fen take another detector",
        "config": "holds its own settings, and takes no config",
    }
    for option, value in options.items():
        if value:
            raise CrowdpedError(f"{model} {reasons[option]}.")
