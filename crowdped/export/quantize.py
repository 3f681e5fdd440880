"""An int8 version of an ONNX export."""

import logging
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from ..data.images import read_image, resize_shortest_edge
from ..data.records import Pixels
from ..data.sources import find_sources
from ..errors import CrowdpedError
from ..weights.card import ModelCard

# The layers that give scores and boxes are tiny, and the only ones where a rounding step shows in the result.
_OUTPUT_LAYERS = re.compile(
    r"/(cls_score|bbox_pred|visible_pred|objectness_logits|anchor_deltas|output|rescorer)(_\d+)?/"
)


def calibration_images(inputs: Sequence[str], count: int, card: ModelCard) -> Iterator[Pixels]:
    """Up to ``count`` images, spread evenly over the inputs and resized as the model will get them."""
    paths = [str(source.origin) for source in find_sources(inputs) if not source.is_video]
    if not paths:
        raise CrowdpedError("Calibration needs images, not video.")
    chosen = np.linspace(0, len(paths) - 1, min(count, len(paths))).round().astype(int)
    return (resize_shortest_edge(read_image(paths[index]), card.min_size, card.max_size) for index in chosen)


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: Iterable[Pixels]) -> None:
        self._inputs = ({"image": np.ascontiguousarray(image)} for image in images)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._inputs, None)


def _heavy_nodes(graph: onnx.GraphProto) -> list[str]:
    """Convolutions and linear layers, and what lies between the backbone's, so that it stays in int8 throughout."""
    from_layers: set[str] = set()
    names = []
    for node in graph.node:
        is_layer = node.op_type in ("Conv", "Gemm") and not _OUTPUT_LAYERS.search(node.name)
        joins = node.op_type in ("Relu", "MaxPool", "Resize") and node.input[0] in from_layers
        if is_layer or joins or (node.op_type == "Add" and from_layers.issuperset(node.input)):
            from_layers.update(node.output)
            names.append(node.name)
    return names


def quantize(graph: onnx.ModelProto, images: Iterable[Pixels]) -> onnx.ModelProto:
    """Measure each activation's range on ``images``, which are already resized."""
    with tempfile.TemporaryDirectory() as folder:
        traced, source, result = (Path(folder, f"{name}.onnx") for name in ("traced", "fp32", "int8"))
        logging.disable(logging.WARNING)  # advice that does not apply to a graph with data-dependent shapes
        try:
            onnx.save(graph, traced)
            quantization.quant_pre_process(traced, source, skip_symbolic_shape=True)
            quantization.quantize_static(
                source,
                result,
                _Calibration(images),
                nodes_to_quantize=_heavy_nodes(onnx.load(source).graph),
                per_channel=True,
                reduce_range=True,  # 7-bit weights: a CPU without VNNI overflows on 8
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(result)
