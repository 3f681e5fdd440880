"""Start a detector of people from one of Detectron2's COCO detectors."""

import logging
import re

from torch import nn

from .files import State
from .fitting import load_exactly, with_new_layers, with_norm_statistics

logger = logging.getLogger(__name__)

# Layers whose shape follows the anchors. A detector for other anchors can still start the rest.
_ANCHOR_LAYERS = re.compile(r"(rpn_head\.(objectness_logits|anchor_deltas)|^head\.(cls_score|bbox_pred))\.")
_UNUSED = ("roi_heads.mask_head", "roi_heads.keypoint_head", "pixel_mean", "pixel_std", "loss_normalizer")


def keep_person_class(state: State) -> State:
    """Cut a COCO detector's output layers down to its first class, the person."""
    state = dict(state)
    for key, scores in list(state.items()):
        if re.match(r"roi_heads\.box_predictor\.(\d\.)?cls_score\.", key):  # a cascade has one for each stage
            state[key] = scores[[0, -1]]  # the last is the background
            state[key.replace("cls_score", "bbox_pred")] = state[key.replace("cls_score", "bbox_pred")][:4]
        elif key.startswith("head.cls_score."):
            anchors = len(state["head.bbox_pred.bias"]) // 4
            state[key] = scores.unflatten(0, (anchors, -1))[:, 0]
    return state


def warm_start(detector: nn.Module, state: State, source: object) -> None:
    state = {name: each for name, each in state.items() if not name.startswith(_UNUSED) and "cell_anchors" not in name}
    state = with_norm_statistics(detector, keep_person_class(state))
    for name, fresh in detector.state_dict().items():
        if _ANCHOR_LAYERS.search(name) and name in state and state[name].shape != fresh.shape:
            logger.warning("%s starts afresh: %s has none of that shape.", name, source)
            state[name] = fresh
    load_exactly(detector, with_new_layers(detector, state, source), source)
