"""All that training, ``Detector`` and export ask of a model, beyond Detectron2's ``forward(batched_inputs)``."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from typing import Any

from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn


@dataclass(frozen=True)
class ModelTraits:
    """A model declares a trait by having an attribute or a method of its name.

    The defaults describe Detectron2's own detectors, so any meta-architecture trains and predicts as it is.
    """

    # The one-box detector, with ``backbone``, ``pixel_mean`` and ``pixel_std``. By default, the model itself.
    first_stage: Any
    # Whether it gives ``pred_visible_boxes`` too. Any other model learns ``gt_boxes``, whichever box that is.
    gives_visible_boxes: bool = False
    # The values of a sample's ``known_boxes`` that it can train on.
    learns_from: Collection[str] = ("both", "visible", "full")
    # The name of an oracle. With one, evaluation must put the truth in each sample.
    oracle: str = ""
    # Whether setting ``model.output_part_scores`` adds ``pred_part_scores``.
    has_part_scores: bool = False
    # Whether it is fast enough that Pillow's resize would take a large share of the time, and bears OpenCV's.
    resizes_quickly: bool = False
    # From normalised, padded images to the people in them, in a way that can be traced. ONNX export needs it.
    detect: Callable[[ImageList], list[Instances]] | None = None
    # As ``forward``, for given (N, 4) visible boxes of each sample, in the pixels of its ``height`` and ``width``.
    complete: Callable[[Any, list[Tensor]], list[dict[str, Instances]]] | None = None
    # To call, once the weights are loaded, before a run with no full boxes. Checkpoints should hold what it returns.
    hold_full_boxes: Callable[[], nn.Module] | None = None
    # To call, with the weight of its scores, before a run from a trained model that is to learn from that model too.
    hold_start: Callable[[float], nn.Module] | None = None

    @classmethod
    def of(cls, model: nn.Module) -> "ModelTraits":
        declared = {field.name: getattr(model, field.name) for field in fields(cls) if hasattr(model, field.name)}
        declared.setdefault("first_stage", model)
        return cls(**declared)


def output_fields(found: Instances) -> dict[str, Tensor]:
    """Every tensor and ``Boxes`` of a result but the class, without ``pred_``: ``boxes``, ``scores`` and the rest."""
    values = {"pred_boxes": None, "scores": None} | found.get_fields()
    return {
        name.removeprefix("pred_"): value.tensor if isinstance(value, Boxes) else value
        for name, value in values.items()
        if name != "pred_classes" and isinstance(value, Boxes | Tensor)
    }
