"""Runs an ONNX export, with neither torch nor Detectron2."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from ..data.records import Pixels
from ..errors import CrowdpedError
from ..weights.card import METADATA_KEY, ModelCard
from .backend import Backend, Fields

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxBackend(Backend):
    def __init__(self, path: Path, device: str | None = None) -> None:
        has_cuda = _CUDA in onnxruntime.get_available_providers()
        kind, _, index = (device or ("cuda" if has_cuda else "cpu")).partition(":")
        if kind != "cpu" and not (kind == "cuda" and has_cuda):
            raise CrowdpedError(f"This ONNX Runtime cannot use the device {device}. For CUDA, install onnxruntime-gpu.")
        providers = [_CPU] if kind == "cpu" else [(_CUDA, {"device_id": int(index or 0)}), _CPU]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        try:
            self.session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=providers)
        except Exception as error:  # ONNX Runtime's have no common base
            raise CrowdpedError(f"Cannot load {path}: {error}") from None
        self.card = ModelCard.from_json(self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)
        self._names = [output.name for output in self.session.get_outputs()]

    def __call__(self, images: Sequence[Pixels]) -> list[Fields]:
        outputs = (self.session.run(None, {"image": np.ascontiguousarray(image)}) for image in images)
        return [dict(zip(self._names, values, strict=True)) for values in outputs]
