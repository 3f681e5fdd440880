"""The images and models that are timed: ResNet-50 at 800×1333.

The heads are untrained, so the work of trained ones is forced. At inference every proposal
enters NMS and 50 people come out. In training, proposals are planted on the people.
"""

from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.structures import Boxes, Instances
from torch import nn

from crowdped.arrays import Floats, Pixels
from crowdped.config import Experiment, load_experiment
from crowdped.data.mapper import image_tensor
from crowdped.synthetic.figures import draw_crowd
from crowdped.weights.starting import load_weights

WIDTH, HEIGHT = 1333, 800
DETECTIONS, PEOPLE = 50, 23  # CrowdHuman has 23 people in an average image
_PLANTED = 400
_STILL = 1e-9  # a learning rate at which every step does the same work


def crowd_picture(seed: int = 0, size: tuple[int, int] = (WIDTH, HEIGHT)) -> Pixels:
    rng = np.random.default_rng(seed)
    pixels = draw_crowd(size, PEOPLE, rng)[0]
    return (pixels + rng.normal(0, 6, pixels.shape)).clip(0, 255).astype(np.uint8)  # grain, as a photo has


def crowd_boxes(count: int, rng: np.random.Generator, size: tuple[int, int] = (WIDTH, HEIGHT)) -> Floats:
    """People are smaller where there are more, but still cover the image about once at 230."""
    height = np.clip(rng.lognormal(np.log(0.28 * size[1] * (PEOPLE / count) ** 0.25), 0.5, count), 16, 0.95 * size[1])
    extent = np.column_stack([0.41 * height, height])
    corner = rng.random((count, 2)) * (size - extent)
    return np.hstack([corner, corner + extent])


def training_batch(people: int, images: int = 2) -> list[dict[str, Any]]:
    batch = []
    for seed in range(images):
        full = torch.tensor(crowd_boxes(people, np.random.default_rng(seed)), dtype=torch.float32)
        visible = torch.cat([full[:, :3], full[:, 1:2].lerp(full[:, 3:], 0.7)], dim=1)
        instances = Instances((HEIGHT, WIDTH), gt_boxes=Boxes(full), gt_visible_boxes=Boxes(visible))
        instances.gt_classes = torch.zeros(people, dtype=torch.long)
        batch.append(
            {
                "image": image_tensor(crowd_picture(seed), "RGB"),
                "instances": instances,
                "ignore_boxes": Boxes(full[:3] + 40),
            }
        )
    return batch


def plant_proposals(rpn: nn.Module) -> None:
    def hook(_: nn.Module, inputs: tuple[Any, ...], output: tuple[list[Instances], Any]) -> None:
        for proposals, target in zip(output[0], inputs[2], strict=True):
            boxes = proposals.proposal_boxes.tensor[:_PLANTED]
            people = target.gt_boxes.tensor.to(boxes.device, non_blocking=True)
            people = people[torch.arange(len(boxes), device=boxes.device) % len(people)]
            boxes.copy_(people + 0.1 * (torch.rand_like(people) - 0.5) * (people[:, 2:] - people[:, :2]).repeat(1, 2))

    rpn.register_forward_hook(hook)


def our_model(name: str, device: str, weights: str) -> tuple[Experiment, Any]:
    overrides = ["TEST.DETECTIONS_PER_IMAGE", str(DETECTIONS), "MODEL.ONE_TO_ONE.SCORE_THRESH_TEST", "0"]
    experiment = load_experiment(f"crowdhuman/{name}_R50", overrides)
    experiment.update(device=device, lr=_STILL, max_size_test=WIDTH)
    torch.manual_seed(0)
    model = experiment.build_model()
    load_weights(model, weights or experiment.settings.weights, "RGB")
    return experiment, model


def stock_config(device: str) -> CfgNode:
    """Detectron2's Faster R-CNN R50-FPN, with one class. It gets the same ImageNet weights as ours."""
    from detectron2 import model_zoo  # which warns in every process that imports it

    cfg = model_zoo.get_config("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml")
    cfg.MODEL.DEVICE, cfg.MODEL.WEIGHTS, cfg.MODEL.ROI_HEADS.NUM_CLASSES = device, "", 1
    cfg.MODEL.PIXEL_STD = [57.375, 57.12, 58.395]
    cfg.TEST.DETECTIONS_PER_IMAGE, cfg.SOLVER.BASE_LR, cfg.INPUT.MIN_SIZE_TRAIN = DETECTIONS, _STILL, (HEIGHT,)
    return cfg
