"""Rows of all images in one tensor, so that a head runs once for the batch. One image alone traces for ONNX."""

from collections.abc import Sequence

import torch
from detectron2.layers import cat
from detectron2.structures import Instances
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class RaggedBoxes:
    """Each image's (N, 4) boxes, joined as (R, 4) ``boxes`` with the (R,) ``image`` of each."""

    def __init__(self, boxes: Sequence[Tensor]) -> None:
        self._counts = [len(each) for each in boxes]
        self.boxes = cat(list(boxes))
        self.image = cat([torch.full_like(each[:, 0], number, dtype=torch.long) for number, each in enumerate(boxes)])

    def split(self, values: Tensor) -> Sequence[Tensor]:
        """(R, ...) values, by image."""
        return [values] if len(self._counts) == 1 else values.split(self._counts)

    def pad(self, values: Tensor) -> Tensor:
        """(R, ...) values as (B, K, ...), filled up with zeros. K is at least 1."""
        if len(self._counts) == 1 and self._counts[0]:
            return values[None]
        return pad_sequence([*self.split(values), values.new_zeros(1, *values.shape[1:])], batch_first=True)[:-1]

    def unpad(self, values: Tensor) -> Sequence[Tensor]:
        """(B, K, ...) values by image, without the padding."""
        if len(self._counts) == 1 and self._counts[0]:
            return [values[0]]
        return [row[:count] for row, count in zip(values, self._counts, strict=True)]


def select(found: Sequence[Instances], masks: Sequence[Tensor]) -> list[Instances]:
    """The rows of each image that its mask keeps, for one host-device synchronisation in all."""
    joined = cat(list(masks))
    on_host = [joined.cpu()] if len(masks) == 1 else joined.cpu().split([len(mask) for mask in masks])
    rows = (mask.nonzero()[:, 0].to(joined.device, non_blocking=True) for mask in on_host)
    return [each[index] for each, index in zip(found, rows, strict=True)]
