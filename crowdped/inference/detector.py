"""One object that finds people, whatever the model's family or file format."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Protocol, overload

import numpy as np

from ..data.images import resize_shortest_edge
from ..data.records import Floats, Pixels
from ..errors import CrowdpedError, require
from ..weights.card import ModelCard
from .people import People, Picture, as_pixels

DEFAULT_SCORE_THRESHOLD = 0.3  # for a model that was never scored by JI


class Backend(Protocol):
    card: ModelCard

    def __call__(self, pixels: Pixels) -> dict[str, Floats]:
        """Fields of :class:`People`, in the pixels of this resized RGB image."""


class Detector:
    """
    >>> detector = Detector.load("output/mini/v2f")
    >>> people = detector("crowd.jpg")
    >>> people.draw().save("found.jpg")
    """

    def __init__(self, backend: Backend, score_threshold: float | None = None) -> None:
        self.backend = backend
        self.card = backend.card
        choices = (score_threshold, self.card.score_threshold, DEFAULT_SCORE_THRESHOLD)
        self.score_threshold = next(choice for choice in choices if choice is not None)

    @classmethod
    def load(
        cls,
        model: str | PathLike[str],
        *,
        score_threshold: float | None = None,
        device: str | None = None,
        fp32: bool = False,
        part_scores: bool = False,
    ) -> "Detector":
        """
        Args:
            model: a training output folder, a checkpoint from one, or an exported file.
            score_threshold: by default the one with the best JI on the model's validation set.
            device: such as "cpu" or "cuda:1"; by default a GPU if there is one.
            fp32: do not use the hardware's 16-bit arithmetic.
            part_scores: also give the EPM's score for each body part.
        """
        path = Path(model).expanduser()
        if not path.exists():
            raise CrowdpedError(f"The model {path} does not exist. Give a training output folder or an exported file.")
        if path.suffix.lower() == ".onnx":
            if part_scores:
                raise CrowdpedError(
                    "An ONNX export has no part scores. Load the training folder or a safetensors export."
                )
            require("onnxruntime")
            from .onnx_backend import OnnxBackend

            return cls(OnnxBackend(path, device), score_threshold)
        require("detectron2")
        from .model_files import load_model
        from .torch_backend import TorchBackend

        return cls(TorchBackend(*load_model(path), device, fp32, part_scores), score_threshold)

    @overload
    def __call__(self, images: Picture, score_threshold: float | None = None) -> People: ...

    @overload
    def __call__(
        self, images: list[Picture] | tuple[Picture, ...], score_threshold: float | None = None
    ) -> list[People]: ...

    def __call__(
        self, images: Picture | Sequence[Picture], score_threshold: float | None = None
    ) -> People | list[People]:
        """Find the people in a path, a PIL image or an RGB array; or in each of a list of them."""
        threshold = self.score_threshold if score_threshold is None else score_threshold
        if isinstance(images, list | tuple):
            return [self._detect(image, threshold) for image in images]
        return self._detect(images, threshold)  # type: ignore[arg-type]

    def _detect(self, picture: Picture, threshold: float) -> People:
        original = as_pixels(picture)
        resized = resize_shortest_edge(original, self.card.min_size, self.card.max_size)
        height, width = original.shape[:2]
        scale = np.tile(np.array([width / resized.shape[1], height / resized.shape[0]], np.float32), 2)
        found = {name: values * scale if "boxes" in name else values for name, values in self.backend(resized).items()}
        if "visible_boxes" in found:
            found["visible_boxes"] = np.clip(found["visible_boxes"], 0, np.array([width, height] * 2, np.float32))
        people = People(**found, size=(width, height), source=picture)
        return people[people.scores > threshold]
