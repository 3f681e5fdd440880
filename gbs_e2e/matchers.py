"""Give each person one location.

A matcher takes the (P, L) quality of a batch's people and returns each one's location, or -1.
People compete only within their image.
"""

from collections.abc import Callable

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from .grid import BatchBoxes


def winners(value: Tensor, slot: Tensor, num_slots: int) -> Tensor:
    """Which claims win their slot: the highest ``value``, and of equal ones the first."""
    best = value.new_full((num_slots,), -torch.inf).scatter_reduce_(0, slot, value, "amax")
    order = torch.arange(len(slot), device=slot.device)
    tied = order.where(value == best[slot], len(slot))
    return slot.new_full((num_slots,), len(slot)).scatter_reduce_(0, slot, tied, "amin")[slot] == order


def hungarian(quality: Tensor, people: BatchBoxes) -> Tensor:
    """The assignment with the highest total quality, solved on the CPU."""
    location = torch.full((len(quality),), -1)
    for block, result in zip(quality.cpu().split(people.counts), location.split(people.counts), strict=True):
        rows, columns = linear_sum_assignment(block.numpy(), maximize=True)
        result[torch.as_tensor(rows)] = torch.as_tensor(columns)
    return location.to(quality.device, non_blocking=True)


def argmax(quality: Tensor, people: BatchBoxes) -> Tensor:
    """Everyone takes their best location. Of two who collide, the weaker is dropped."""
    num_locations = quality.shape[1]
    value, location = quality.max(dim=1)
    won = winners(value, people.image * num_locations + location, len(people.counts) * num_locations)
    return location.where(won, -1)


def settled_argmax(quality: Tensor, people: BatchBoxes) -> Tensor:
    """As :func:`argmax`, but the losers choose again among the free locations, all at once, until none is left."""
    num_locations = quality.shape[1]
    taken = torch.zeros(len(people.counts), num_locations, dtype=torch.bool, device=quality.device)
    location = torch.full_like(people.image, -1)
    waiting, image, options = torch.arange(len(quality), device=quality.device), people.image, quality
    while len(waiting):
        value, choice = options.max(dim=1)
        slot, has_choice = image * num_locations + choice, value > -torch.inf
        won = winners(value, slot, taken.numel()) & has_choice
        location[waiting] = choice.where(won, -1)
        taken.view(-1).index_fill_(0, slot, True)
        waiting = waiting[has_choice & ~won]
        image = people.image[waiting]
        options = quality[waiting].masked_fill_(taken[image], -torch.inf)
    return location


MATCHERS: dict[str, Callable[[Tensor, BatchBoxes], Tensor]] = {
    "hungarian": hungarian,
    "argmax": argmax,
    "settled": settled_argmax,
}


def one_to_many(quality: Tensor, people: BatchBoxes, level_sizes: list[int], topk: int) -> tuple[Tensor, Tensor]:
    """DeFCN's auxiliary positives, as the person and the location of each.

    Of a person's best ``topk`` locations on each level, those above their mean plus one deviation
    count. The best always does, and a location wanted twice goes to the higher quality.
    """
    values, locations, first = [], [], 0
    for level in quality.split(level_sizes, dim=1):
        best = level.topk(min(topk, level.shape[1]), sorted=False)
        values.append(best.values)
        locations.append(best.indices + first)
        first += level.shape[1]
    value, location = torch.cat(values, dim=1), torch.cat(locations, dim=1)
    mean = value.mean(dim=1, keepdim=True)
    deviation = (value - mean).norm(dim=1, keepdim=True) / max(value.shape[1] - 1, 1) ** 0.5
    chosen = ((value >= mean + deviation) & (value > 0)) | (value == value.amax(dim=1, keepdim=True))
    slot = people.image[:, None] * first + location
    won = winners(value.where(chosen, -torch.inf).flatten(), slot.flatten(), len(people.counts) * first)
    person, rank = (chosen & won.view_as(chosen)).nonzero(as_tuple=True)
    return person, location[person, rank]
