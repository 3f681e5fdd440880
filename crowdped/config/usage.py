"""Whether a key that was read has any effect."""

from collections.abc import Callable, Mapping
from typing import Any

Values = Mapping[str, Any]


def _bottlenecks(values: Values) -> bool:
    return values["MODEL.RESNETS.DEPTH"] >= 50


def _deformable(values: Values) -> bool:
    return any(values["MODEL.RESNETS.DEFORM_ON_PER_STAGE"])


def _smooth_l1(*keys: str) -> Callable[[Values], bool]:
    return lambda values: any(values[f"MODEL.{key}"] == "smooth_l1" for key in keys)


def _above_zero(key: str) -> Callable[[Values], bool]:
    return lambda values: values[key] > 0


# Builders read these keys whether or not they build the part that each is for.
_ONLY_IF: dict[str, Callable[[Values], bool]] = {
    "MODEL.RESNETS.WIDTH_PER_GROUP": _bottlenecks,
    "MODEL.RESNETS.STRIDE_IN_1X1": _bottlenecks,
    "MODEL.RESNETS.DEFORM_MODULATED": _deformable,
    "MODEL.RESNETS.DEFORM_NUM_GROUPS": _deformable,
    "MODEL.ROI_BOX_HEAD.CONV_DIM": _above_zero("MODEL.ROI_BOX_HEAD.NUM_CONV"),
    "MODEL.ROI_BOX_HEAD.NORM": _above_zero("MODEL.ROI_BOX_HEAD.NUM_CONV"),
    "MODEL.ROI_BOX_HEAD.FC_DIM": _above_zero("MODEL.ROI_BOX_HEAD.NUM_FC"),
    "MODEL.ROI_BOX_HEAD.SMOOTH_L1_BETA": _smooth_l1("ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE"),
    "MODEL.RPN.SMOOTH_L1_BETA": _smooth_l1("RPN.BBOX_REG_LOSS_TYPE"),
    "MODEL.RETINANET.SMOOTH_L1_LOSS_BETA": _smooth_l1("RETINANET.BBOX_REG_LOSS_TYPE"),
    "SOLVER.CLIP_GRADIENTS.NORM_TYPE": lambda values: values["SOLVER.CLIP_GRADIENTS.CLIP_TYPE"] == "norm",
    "SOLVER.WARMUP_FACTOR": _above_zero("SOLVER.WARMUP_ITERS"),
    "SOLVER.WARMUP_METHOD": _above_zero("SOLVER.WARMUP_ITERS"),
    "SOLVER.NESTEROV": lambda values: values["SOLVER.OPTIMIZER"] != "AdamW",
    "SOLVER.GAMMA": lambda values: bool(values["SOLVER.STEPS"]),
    **dict.fromkeys(
        ("TEST.EVAL_PERIOD", "DATASETS.TEST_IMAGES", "DATASETS.TEST_BOXES"),
        lambda values: bool(values["DATASETS.TEST"]),
    ),
}


def takes_effect(key: str, values: Values) -> bool:
    section, _, name = key.rpartition(".")
    if name != "ENABLED" and values.get(f"{section}.ENABLED") is False:
        return False
    return key not in _ONLY_IF or _ONLY_IF[key](values)
