"""A region proposal network for crowds."""

import torch
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from detectron2.modeling.meta_arch.dense_detector import permute_to_N_HWA_K
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import nms

from .assignment import log_samples, match_anchors, sample_boxes
from .base import Features, Losses
from .boxes import pad_boxes, regression_loss, take, top_k
from .pyramid import Pyramid


def _apply_to_patches(conv: nn.Conv2d, patches: Tensor) -> Tensor:
    return F.linear(patches, conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias)


@PROPOSAL_GENERATOR_REGISTRY.register()
class CrowdRPN(RPN):
    """Detectron2's RPN, with the same weights and losses, but as CrowdDet's baseline runs it.

    Proposals are ranked and suppressed across all levels together, and are never clipped.
    """

    def forward(
        self, images: ImageList, features: Features, gt_instances: list[Instances] | None = None
    ) -> tuple[list[Instances], Losses]:
        levels = [features[name] for name in self.in_features]
        anchors = Boxes.cat(self.anchor_generator(levels)).tensor
        losses = self._sampled_losses(Pyramid.of(features), anchors, gt_instances) if gt_instances else {}
        with torch.no_grad():
            logits, deltas = self.rpn_head(levels)
            logits = torch.cat([permute_to_N_HWA_K(level, 1) for level in logits], dim=1)[..., 0].float()
            deltas = torch.cat([permute_to_N_HWA_K(level, 4) for level in deltas], dim=1)
            return self._top_proposals(anchors, logits, deltas, images.image_sizes), losses

    def _top_proposals(
        self, anchors: Tensor, logits: Tensor, deltas: Tensor, image_sizes: list[tuple[int, int]]
    ) -> list[Instances]:
        logits, best = top_k(logits, self.pre_nms_topk[self.training])
        boxes = self.box2box_transform.apply_deltas(take(deltas, best).flatten(0, 1), anchors[best].flatten(0, 1))
        boxes = boxes.view(len(image_sizes), -1, 4)
        proposals = []
        for image, size in enumerate(image_sizes):
            keep = nms(boxes[image], logits[image], self.nms_thresh)[: self.post_nms_topk[self.training]]
            proposals.append(
                Instances(size, proposal_boxes=Boxes(boxes[image][keep]), objectness_logits=logits[image][keep])
            )
        return proposals

    def _sampled_losses(self, pyramid: Pyramid, anchors: Tensor, targets: list[Instances]) -> Losses:
        if self.box_reg_loss_type != "smooth_l1":
            raise ValueError(f"RPN.BBOX_REG_LOSS_TYPE must be smooth_l1, not {self.box_reg_loss_type}.")
        people = pad_boxes([target.gt_boxes.tensor for target in targets], anchors.device)
        person, positive, negative = match_anchors(anchors, people, self.anchor_matcher.thresholds[1:3])
        index, positive, used = sample_boxes(positive, negative, self.batch_size_per_image, self.positive_fraction)
        log_samples("rpn", positive, used)

        logits, deltas = self.predict_at(pyramid, index)
        wanted = take(people, person.gather(1, index))
        losses = {
            "loss_rpn_cls": F.binary_cross_entropy_with_logits(logits, positive.float(), used.float(), reduction="sum"),
            "loss_rpn_loc": regression_loss(
                deltas, anchors[index], wanted, positive, self.box2box_transform, self.smooth_l1_beta
            ),
        }
        samples = self.batch_size_per_image * len(targets)
        return {name: loss * (self.loss_weight.get(name, 1.0) / samples) for name, loss in losses.items()}

    def predict_at(self, pyramid: Pyramid, index: Tensor) -> tuple[Tensor, Tensor]:
        """The head's (B, S) logits and (B, S, 4) deltas at (B, S) anchors.

        The loss reads 256 of some 250,000 anchors. Running the head again on their 3×3 patches
        gives the same gradient and spares the backward pass over the whole pyramid.
        """
        head = self.rpn_head
        if not isinstance(head.conv, nn.Conv2d):
            raise ValueError("CrowdRPN takes one convolution: RPN.CONV_DIMS must have one entry.")
        per_cell = head.objectness_logits.out_channels
        cell, shape = index // per_cell, index % per_cell
        layout = pyramid.layout(self.in_features)
        ends = (layout[:, 1] * layout[:, 2]).cumsum(0)
        level = torch.bucketize(cell, ends, right=True)
        first, height, width = layout[level][..., None].unbind(2)
        cell = (cell - ends[level])[..., None] + height * width
        tap = torch.arange(9, device=index.device)
        y, x = cell // width + tap // 3 - 1, cell % width + tap % 3 - 1
        on_map = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        image = torch.arange(len(index), device=index.device)[:, None, None]
        row = (first + (image * height + y) * width + x) * on_map
        patches = pyramid.blend(row.view(-1, 1), on_map.view(-1, 1)).view(*index.shape, -1)

        hidden = _apply_to_patches(head.conv, patches).relu()
        logits, deltas = (
            _apply_to_patches(layer, hidden).float().unflatten(2, (per_cell, -1))
            for layer in (head.objectness_logits, head.anchor_deltas)
        )
        chosen = F.one_hot(shape, per_cell)[..., None]
        return (logits * chosen).sum(dim=(2, 3)), (deltas * chosen).sum(dim=2)
