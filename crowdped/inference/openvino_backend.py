"""Runs an ONNX export on OpenVINO's CPU kernels."""

from pathlib import Path

import numpy as np
import onnx
import openvino

from ..data.records import Floats, Pixels
from ..errors import CrowdpedError
from .card import METADATA_KEY, ModelCard


class OpenVinoBackend:
    def __init__(self, path: Path) -> None:
        content, core = path.read_bytes(), openvino.Core()
        try:
            metadata = {entry.key: entry.value for entry in onnx.load_from_string(content).metadata_props}
            # Left to itself it would also do the box arithmetic in 16 bits.
            self.model = core.compile_model(core.read_model(content), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        except Exception as error:  # neither library's have a common base
            raise CrowdpedError(f"Cannot load {path}: {error}") from None
        self.card = ModelCard.from_json(metadata.get(METADATA_KEY), path)

    def __call__(self, pixels: Pixels) -> dict[str, Floats]:
        outputs = self.model(np.array(pixels, order="C")).to_tuple()
        return dict(zip(("boxes", "scores", "visible_boxes"), outputs, strict=False))
