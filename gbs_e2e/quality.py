"""POTO's match quality: score^(1 - alpha) × IoU^alpha, over the locations inside a person's box."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .grid import BatchBoxes, Grid

_LEAST_INSIDE = 1e-6
_COST_PER_PIXEL = 1e-6


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU of each of (N, 4) boxes with the one in the same row."""
    shared = (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])).clamp(min=0)
    shared, a, b = (size[:, 0] * size[:, 1] for size in (shared, a[:, 2:] - a[:, :2], b[:, 2:] - b[:, :2]))
    return shared / (a + b - shared).clamp(min=1e-9)


class MatchQuality:
    """Computes the IoU once, and only for the few pairs where a location lies inside a box."""

    @torch.no_grad()
    def __init__(self, grid: Grid, predicted: Tensor, people: BatchBoxes, extents: Tensor, alpha: float) -> None:
        """``predicted`` is (B, L, 4). ``extents`` are the people's boxes inside the image, to keep off the padding."""
        self._alpha = alpha
        self._points = grid.points
        self._centres = (extents[:, :2] + extents[:, 2:]) / 2
        self._person, self._location = grid.inside(extents).nonzero(as_tuple=True)
        self._slot = people.image[self._person] * len(grid.points) + self._location
        boxes = predicted.reshape(-1, 4).index_select(0, self._slot)
        self._fit = paired_iou(boxes, people.boxes.index_select(0, self._person)) ** alpha

    @torch.no_grad()
    def matrix(self, logits: Tensor) -> Tensor:
        """The (P, L) quality under (B, L) logits.

        Outside a box it is just below 0 and falls with distance, so a person with no free
        location of their own takes the nearest.
        """
        weighted_scores = (F.logsigmoid(logits) * (1 - self._alpha)).exp().flatten()
        inside = weighted_scores[self._slot] * self._fit
        if not (logits.isfinite().all() & inside.isfinite().all()):
            raise FloatingPointError("the matching cost is not finite")
        quality = torch.cdist(self._centres, self._points).mul_(-_COST_PER_PIXEL)
        return quality.index_put_((self._person, self._location), inside.clamp_(min=_LEAST_INSIDE))
