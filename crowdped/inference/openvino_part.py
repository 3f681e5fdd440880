"""An export's heavy layers on OpenVINO. ONNX Runtime has no bf16 for a CPU, where it is twice as fast."""

from collections import Counter
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import onnx

_SEEN_BEFORE_FIXING, _MOST_FIXED = 2, 4


def has_bf16() -> bool:
    if find_spec("openvino") is None:
        return False
    import openvino

    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoPart:
    """A size that recurs, as in video, gets a graph of its own: a fifth faster, but slow to compile.

    Only the part that reads the image is treated so.
    """

    def __init__(self, part: onnx.ModelProto, threads: int) -> None:
        import openvino

        self._core, self._names = openvino.Core(), [each.name for each in part.graph.output]
        self._input = part.graph.input[0].name
        self._settings = {"INFERENCE_PRECISION_HINT": "bf16", "INFERENCE_NUM_THREADS": threads}
        self._model = self._core.read_model(part.SerializeToString())
        self._any_size = self._core.compile_model(self._model, "CPU", self._settings)
        self._fixed: dict[tuple[int, ...], Any] = {}
        self._seen: Counter[tuple[int, ...]] = Counter()

    def __call__(self, values: Mapping[str, Any]) -> dict[str, Any]:
        given = values[self._input]
        if self._input == "image":
            self._count(given.shape)
        # A request of its own, so that several threads may share a detector.
        request = self._fixed.get(given.shape, self._any_size).create_infer_request()
        outputs = request.infer([given], share_inputs=self._input != "image", share_outputs=True)
        return dict(zip(self._names, outputs.values(), strict=True))

    def _count(self, shape: tuple[int, ...]) -> None:
        self._seen[shape] += 1
        if self._seen[shape] == _SEEN_BEFORE_FIXING + 1 and len(self._fixed) < _MOST_FIXED:
            model = self._model.clone()
            model.reshape(list(shape))
            self._fixed[shape] = self._core.compile_model(model, "CPU", self._settings)
