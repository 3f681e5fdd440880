"""The locations of a feature pyramid, and the people of a batch who are matched to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


class Grid:
    """The L cell centres of all levels in image pixels, by level, y and x."""

    def __init__(self, shapes: Sequence[Sequence[int]], strides: Sequence[int], device: torch.device) -> None:
        self.axes = [
            tuple((torch.arange(length, device=device) + 0.5) * stride for length in (width, height))
            for (height, width), stride in zip(shapes, strides, strict=True)
        ]
        levels = [torch.stack(torch.broadcast_tensors(x[None], y[:, None]), dim=2).flatten(0, 1) for x, y in self.axes]
        self.level_sizes = [level.shape[0] for level in levels]
        self.points = torch.cat(levels)
        self.strides = torch.cat([torch.full_like(level[:, :1], s) for level, s in zip(levels, strides, strict=True)])

    def inside(self, boxes: Tensor) -> Tensor:
        """Which locations each of (N, 4) boxes holds: (N, L)."""
        x1, y1, x2, y2 = boxes[:, :, None].unbind(1)
        levels = [((y > y1) & (y < y2))[:, :, None] & ((x > x1) & (x < x2))[:, None] for x, y in self.axes]
        return torch.cat([level.flatten(1) for level in levels], dim=1)


@dataclass
class BatchBoxes:
    """The P boxes of a whole batch in one list, so that no step loops over images or people."""

    boxes: Tensor  # (P, 4)
    image: Tensor  # (P,), ascending
    counts: list[int]  # boxes in each image

    @classmethod
    def join(cls, boxes: Sequence[Tensor], device: torch.device) -> "BatchBoxes":
        counts = [len(each) for each in boxes]
        image = torch.repeat_interleave(torch.tensor(counts))
        return cls(torch.cat(list(boxes)).to(device, non_blocking=True), image.to(device, non_blocking=True), counts)

    def same_image(self) -> Tensor:
        """(P, P)."""
        return self.image[:, None] == self.image

    def membership(self) -> Tensor:
        """(B, P): 1 where a box belongs to an image."""
        return (torch.arange(len(self.counts), device=self.image.device)[:, None] == self.image).float()

    def cover(self, grid: Grid) -> Tensor:
        """(B, L): which locations lie inside a box of their image."""
        return self.membership() @ grid.inside(self.boxes).float() > 0

    def clipped(self, image_sizes: Sequence[tuple[int, int]]) -> Tensor:
        """The part of each box that lies inside its image."""
        limits = torch.tensor([(width, height) * 2 for height, width in image_sizes])
        return torch.minimum(self.boxes.clamp(min=0), limits.to(self.boxes.device, non_blocking=True)[self.image])
