"""A training sample as the model sees it, and the labels that the one-to-one detector gives it."""

from typing import Any

import cv2
import numpy as np
import torch

from ..arrays import Floats, Pixels
from ..errors import CrowdpedError
from .overlay import people_overlay

_GREY = (0.75, 0.75, 0.75)


def _rgb(sample: dict[str, Any], image_format: str) -> Pixels:
    pixels = sample["image"].permute(1, 2, 0).numpy()
    return np.ascontiguousarray(pixels[:, :, ::-1] if image_format == "BGR" else pixels)


def draw_sample(sample: dict[str, Any], image_format: str) -> Pixels:
    people = sample["instances"]
    visible = people.gt_visible_boxes.tensor.numpy() if people.has("gt_visible_boxes") else None
    overlay = people_overlay(_rgb(sample, image_format), people.gt_boxes.tensor.numpy(), visible)
    for region in sample["ignore_boxes"].tensor.numpy():
        overlay.outline(region, _GREY)
        overlay.label(region, "ignore", _GREY, inside=True)
    return overlay.render()


@torch.no_grad()
def draw_assignment(model: Any, sample: dict[str, Any], image_format: str) -> Pixels:
    """Side by side: the response map, the sampled negatives and the matched points (the paper's Figs. 1 and 2).

    The maps are those of the finest level. The points are of all levels.
    """
    if not hasattr(model, "assign"):
        raise CrowdpedError("Only the one-to-one detector, as in mini/gbs, has matched points to draw.")
    predictions, assignment = model.assign([sample])
    image, grid = _rgb(sample, image_format), predictions.grid
    xs, ys = grid.axes[0]
    stride = int(2 * xs[0])

    def finest(values: torch.Tensor, interpolation: int) -> Floats:
        cells = values[0, : len(ys) * len(xs)].view(len(ys), len(xs)).float().cpu().numpy()
        pixels = cv2.resize(cells, None, fx=stride, fy=stride, interpolation=interpolation)
        return np.asarray(pixels[: image.shape[0], : image.shape[1]], np.float32)

    panels = {}
    if assignment.response is not None:
        response = finest(assignment.response, cv2.INTER_LINEAR)
        heat = cv2.applyColorMap((255 * response / (response.max() + 1e-6)).astype(np.uint8), cv2.COLORMAP_TURBO)
        panels["response"] = (0.4 * image + 0.6 * heat[:, :, ::-1]).astype(np.uint8)
    sampled = finest(assignment.sampled, cv2.INTER_NEAREST)[..., None]
    panels["sampled negatives"] = (image * (0.25 + 0.75 * sampled)).astype(np.uint8)

    boxes = people_overlay(image, assignment.people.boxes.cpu().numpy(), None)
    panels["matched points"] = matched = boxes.render()
    for person, location in zip(*(each.tolist() for each in assignment.matched), strict=True):
        centre, radius = grid.points[location].round().int().tolist(), round(boxes.text_size / 3)
        cv2.circle(matched, centre, radius + 2, (0, 0, 0), cv2.FILLED, cv2.LINE_AA)
        cv2.circle(matched, centre, radius, [255 * c for c in boxes.outlines[person][1]], cv2.FILLED, cv2.LINE_AA)

    for title, panel in panels.items():
        for colour, thickness in (((0, 0, 0), 3), ((255, 255, 255), 1)):
            cv2.putText(panel, title, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, thickness, cv2.LINE_AA)
    return np.hstack(list(panels.values()))
