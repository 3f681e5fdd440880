"""From a data set's record to a model's input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.data import transforms as T
from detectron2.structures import Boxes, Instances

from .catalog import Record, record_truth
from .images import read_image, resize_shortest_edge
from .records import ImageTruth, Pixels, as_size


def image_tensor(rgb: Pixels, image_format: str) -> torch.Tensor:
    """(3, H, W), still stored pixel by pixel, which is the order that the network wants."""
    return torch.from_numpy(np.array(rgb[:, :, ::-1] if image_format == "BGR" else rgb, order="C")).permute(2, 0, 1)


def transform_truth(truth: ImageTruth, transform: T.Transform, image_size: tuple[int, int]) -> dict[str, Any]:
    """Move full boxes, visible boxes and ignore regions together. Only the visible ones are clipped.

    A person whom a crop has taken out of sight becomes an ignore region.
    """
    full, visible = (
        Boxes(torch.as_tensor(transform.apply_box(boxes.copy()).astype(np.float32)))
        for boxes in (truth.boxes, truth.visible_boxes)
    )
    had_visible, in_frame = visible.nonempty(), full.clone()
    visible.clip(image_size)
    in_frame.clip(image_size)
    person = ~torch.from_numpy(truth.ignore) & in_frame.nonempty() & (visible.nonempty() | ~had_visible)
    people = Instances(image_size, gt_boxes=full[person], gt_visible_boxes=visible[person])
    people.gt_classes = torch.zeros(len(people), dtype=torch.long)
    return {"instances": people, "ignore_boxes": full[~person & in_frame.nonempty()]}


class TrainMapper:
    """Stands in for Detectron2's ``DatasetMapper``, which clips boxes and drops ignore regions."""

    def __init__(self, augmentations: Sequence[T.Augmentation], image_format: str = "RGB") -> None:
        self.augmentations = T.AugmentationList(list(augmentations))
        self.image_format = image_format

    def __call__(self, record: Record) -> Record:
        truth = record_truth(record)
        sample = T.AugInput(read_image(truth.file_name, truth.size))
        transform = self.augmentations(sample)
        image = image_tensor(sample.image, self.image_format)
        return {
            "file_name": truth.file_name,
            "image": image,
            **transform_truth(truth, transform, sample.image.shape[:2]),
        }


class EvalMapper:
    """Resizes as :class:`crowdped.Detector` does. The truth goes along only ``with_truth``, for an oracle."""

    def __init__(self, min_size: int, max_size: int, image_format: str = "RGB", with_truth: bool = False) -> None:
        self.min_size = min_size
        self.max_size = max_size
        self.image_format = image_format
        self.with_truth = with_truth

    def __call__(self, record: Record) -> Record:
        original = read_image(record["file_name"], as_size(record))
        pixels = resize_shortest_edge(original, self.min_size, self.max_size)
        sample = {key: value for key, value in record.items() if key != "annotations"}
        sample.update(image=image_tensor(pixels, self.image_format), height=original.shape[0], width=original.shape[1])
        if self.with_truth:
            resize = T.ResizeTransform(*original.shape[:2], *pixels.shape[:2])
            sample |= transform_truth(record_truth(record), resize, pixels.shape[:2])
        return sample
