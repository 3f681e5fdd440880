"""An int8 version of an ONNX export."""

import logging
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from PIL import Image, ImageOps

from ..errors import CrowdpedError
from ..evaluation.curves import Ranking
from ..evaluation.protocols import match_crowdhuman
from ..formats.records import ImageDetections, ImageTruth
from ..formats.sources import find_sources
from ..inference.detector import ImageDetector
from ..inference.onnx_backend import open_onnx
from ..inference.people import People
from ..media.images import read_image
from ..media.resizing import resize_shortest_edge
from ..weights.card import ModelCard
from .onnx_graph import with_card

_LEAST_PEOPLE, _LEAST_AGREEMENT = 10, 97.0  # for the comparison with the original, and its AP
# The layers that give scores and boxes are tiny, and the only ones where a rounding step shows in the result.
_OUTPUT_LAYERS = re.compile(
    r"/(cls_score|bbox_pred|visible_pred|objectness_logits|anchor_deltas|outputs?|correction|rescorer)([_.]\d+)?/"
)


def checked_int8(
    graph: onnx.ModelProto, card: ModelCard, inputs: Sequence[str], count: int
) -> tuple[onnx.ModelProto, ModelCard, float]:
    """Calibrated on ``count`` of the inputs, and refused unless it finds what the original does in those between.

    The card loses its scores, which were the original's. The figure is the AP against the original's detections.
    """
    paths = [str(source.origin) for source in find_sources(inputs) if not source.is_video]
    if not paths:
        raise CrowdpedError("Calibration needs images, not video.")
    chosen = np.linspace(0, len(paths) - 1, min(2 * count, len(paths))).round().astype(int)
    images = [resize_shortest_edge(read_image(paths[index]), card.min_size, card.max_size) for index in chosen]
    calibration, unseen = (images[::2], images[1::2]) if len(images) > count else (images, images)
    # Ranges measured on dim or flat pictures hold for those alone, which a comparison on them would never show.
    unseen = [*unseen, *(np.asarray(ImageOps.equalize(Image.fromarray(image))) for image in unseen[::2])]

    backend = open_onnx(with_card(graph, card), "the export", "cpu")
    original = ImageDetector(backend, tiles="off")
    truth = [_as_truth(people, original.score_threshold) for people in original(unseen, score_threshold=0)]
    if (people := sum(int((~image.ignore).sum()) for image in truth)) < _LEAST_PEOPLE:
        raise CrowdpedError(
            f"The model finds only {people} people in the calibration images, too few to calibrate or check an int8 "
            "export. Give pictures like those that it will see."
        )
    small = quantize(graph, map(backend.graph_input, calibration))
    quantised = ImageDetector(open_onnx(with_card(small, card), "the export", "cpu"), tiles="off")
    found = [ImageDetections("", people.boxes, people.scores) for people in quantised(unseen, score_threshold=0)]
    curve = Ranking([match_crowdhuman(*pair) for pair in zip(truth, found, strict=True)]).curve()
    agreement = 100 * float(np.diff(curve.recall, prepend=0) @ curve.precision)
    if agreement < _LEAST_AGREEMENT:
        raise CrowdpedError(
            f"The int8 model agrees with the original to AP {agreement:.1f} only, and {_LEAST_AGREEMENT:g} is needed. "
            "Calibrate on well-lit pictures with people, like those that it will see, or export without --int8."
        )
    return small, replace(card, scores={}), agreement


def _as_truth(people: People, threshold: float) -> ImageTruth:
    """A detection just under the threshold may as well come out just over it."""
    near = people[people.scores > 0.8 * threshold]
    return ImageTruth("", "", near.size, near.boxes, None, near.scores <= threshold)


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, name: str, inputs: Iterable[np.ndarray]) -> None:
        self._inputs = ({name: values} for values in inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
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


def quantize(graph: onnx.ModelProto, inputs: Iterable[np.ndarray]) -> onnx.ModelProto:
    """Measure each activation's range on these inputs of the graph."""
    with tempfile.TemporaryDirectory() as folder:
        traced, source, result = (Path(folder, f"{name}.onnx") for name in ("traced", "fp32", "int8"))
        logging.disable(logging.WARNING)  # advice that does not apply to a graph with data-dependent shapes
        try:
            onnx.save(graph, traced)
            quantization.quant_pre_process(traced, source, skip_symbolic_shape=True)
            quantization.quantize_static(
                source,
                result,
                _Calibration(graph.graph.input[0].name, inputs),
                nodes_to_quantize=_heavy_nodes(onnx.load(source).graph),
                per_channel=True,
                reduce_range=True,  # 7-bit weights: a CPU without VNNI overflows on 8
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(result)
