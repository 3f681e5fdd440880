"""What the label assignment hands to the losses."""

from dataclasses import dataclass

from torch import Tensor

from .grid import BatchBoxes


@dataclass
class Assignment:
    """The training targets of B images with P people, on L locations."""

    people: BatchBoxes
    quality: Tensor  # (P, L)
    location: Tensor  # (P,), -1 for a person whom the matcher dropped
    points: Tensor  # (P, 2), where each person was matched, or lost
    matched: tuple[Tensor, Tensor]  # the person and the location of each positive
    auxiliary: tuple[Tensor, Tensor] | None  # the same for the one-to-many loss
    positive: Tensor  # (B, L)
    ignored: Tensor  # (B, L), inside an ignore region and outside every person
    sampled: Tensor  # (B, L), the chosen negatives
    weight: Tensor  # (B, L), on the classification loss
    response: Tensor | None  # (B, L)
