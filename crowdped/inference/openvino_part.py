"""An export's convolutions on OpenVINO. ONNX Runtime has no bf16 for a CPU, where it is twice as fast."""

from collections import Counter
from importlib.util import find_spec
from typing import Any

import onnx

from ..data.records import Floats, Pixels

_SEEN_BEFORE_FIXING, _MOST_FIXED = 2, 4


def has_bf16() -> bool:
    if find_spec("openvino") is None:
        return False
    import openvino

    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoPart:
    """A size that recurs, as in video, gets a graph of its own: a fifth faster, but slow to compile."""

    def __init__(self, part: onnx.ModelProto, threads: int) -> None:
        import openvino

        self._core, self._names = openvino.Core(), [each.name for each in part.graph.output]
        self._settings = {"INFERENCE_PRECISION_HINT": "bf16", "INFERENCE_NUM_THREADS": threads}
        self._model = self._core.read_model(part.SerializeToString())
        self._any_size = self._core.compile_model(self._model, "CPU", self._settings)
        self._fixed: dict[tuple[int, ...], Any] = {}
        self._seen: Counter[tuple[int, ...]] = Counter()

    def __call__(self, image: Pixels) -> dict[str, Floats]:
        self._seen[image.shape] += 1
        if self._seen[image.shape] == _SEEN_BEFORE_FIXING + 1 and len(self._fixed) < _MOST_FIXED:
            model = self._model.clone()
            model.reshape(list(image.shape))
            self._fixed[image.shape] = self._core.compile_model(model, "CPU", self._settings)
        # A request of its own, so that several threads may share a detector.
        request = self._fixed.get(image.shape, self._any_size).create_infer_request()
        return dict(zip(self._names, request.infer([image], share_outputs=True).values(), strict=True))
