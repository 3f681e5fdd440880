"""Load starting weights, and refuse those that do not fit."""

import logging
import pickle
import re
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint.c2_model_loading import convert_basic_c2_names
from detectron2.layers import FrozenBatchNorm2d
from detectron2.utils.file_io import PathManager
from torch import Tensor, nn

from ..backbone import TimmBackbone
from ..backbone.timm_backbone import check_timm_name
from ..errors import CrowdpedError, some_of
from ..runtime.traits import ModelTraits
from .checkpoints import RunFolder, checkpoint_card, read_checkpoint

logger = logging.getLogger(__name__)

State = dict[str, Tensor]
TIMM = "timm://"
# Layers whose shape follows the anchors. A detector for other anchors can still start the rest.
_ANCHOR_LAYERS = re.compile(r"(rpn_head\.(objectness_logits|anchor_deltas)|^head\.(cls_score|bbox_pred))\.")


def load_exactly(module: nn.Module, state: State, source: object) -> None:
    """Every tensor of the module must come from ``state``, and nothing may be left over."""
    wanted = {name: value.shape for name, value in module.state_dict().items()}
    problems = {
        "it lacks": [name for name in wanted if name not in state],
        "the model has no": [name for name in state if name not in wanted],
        "other shapes for": [name for name in wanted if name in state and state[name].shape != wanted[name]],
    }
    if any(problems.values()):
        details = "; ".join(f"{problem} {some_of(names, 2)}" for problem, names in problems.items() if names)
        raise CrowdpedError(
            f"{source} does not fit this model. Is it of another family or backbone? In detail: {details}."
        )
    module.load_state_dict(state)


def load_weights(model: Any, source: str, image_format: str, trained_only: bool = False) -> None:
    """Load timm's ImageNet weights, a Detectron2 backbone or COCO detector, or a crowdped checkpoint or folder."""
    if not source or source.startswith(TIMM):
        if trained_only:
            raise CrowdpedError(
                "There are no trained weights to evaluate. Give a checkpoint or a run's folder as MODEL.WEIGHTS "
                "(train.init_checkpoint in a LazyConfig)."
            )
        if source:
            _check_lineage(model, image_format, msra=False, source=source)
            _load_timm(model.backbone.bottom_up, source.removeprefix(TIMM))
        elif any("FrozenBatchNorm" in type(module).__name__ for module in model.modules()):
            raise CrowdpedError(
                "The backbone's norms are frozen, but there are no pretrained weights, so it would not train. "
                "Set MODEL.WEIGHTS, or train from scratch with MODEL.RESNETS.NORM BN and MODEL.BACKBONE.FREEZE_AT 0."
            )
        return

    path = _local_path(source)
    logger.info("Loading %s", path)
    checkpoint = _read_pickle(path) if path.suffix == ".pkl" else read_checkpoint(path)
    state = {name.removeprefix("module."): torch.as_tensor(value) for name, value in checkpoint["model"].items()}
    if "crowdped" in checkpoint:
        trained_on = checkpoint_card(checkpoint, path).image_format
        if trained_on != image_format:
            raise CrowdpedError(f"{path} was trained on {trained_on} images, but this config gives it {image_format}.")
    if "crowdped" in checkpoint or trained_only:
        return load_exactly(model, state, path)

    # MSRA's weights come with their norms' statistics already folded in.
    msra = not any(value.any() for name, value in state.items() if name.endswith("running_mean"))
    _check_lineage(model, image_format, msra, source)
    if state.keys() == model.state_dict().keys() and not _is_multi_class(state, model):
        load_exactly(model, state, path)
    elif any(name.startswith("backbone.") for name in state):
        _warm_start(ModelTraits.of(model).first_stage, state, path)
    else:
        _load_resnet(model.backbone.bottom_up, state, path)


def _local_path(source: str) -> Path:
    try:
        path = Path(PathManager.get_local_path(source)).expanduser()
    except (OSError, AssertionError) as error:
        raise CrowdpedError(f"Cannot download {source}: {error}") from None
    if not path.exists():
        raise CrowdpedError(f"The weights {source} do not exist.")
    return RunFolder(path).best_weights() if path.is_dir() else path


class _ArrayUnpickler(pickle.Unpickler):
    _ALLOWED = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")

    def find_class(self, module: str, name: str) -> Any:
        is_array = module.split(".")[0] == "numpy" and name in self._ALLOWED
        if not is_array and (module, name) not in (("collections", "OrderedDict"), ("_codecs", "encode")):
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, and loading that could run code")
        return super().find_class(module, name)


def _read_pickle(path: Path) -> dict[str, Any]:
    """A file of Detectron2's model zoo, or Caffe2's blobs."""
    try:
        with path.open("rb") as file:
            content = _ArrayUnpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise CrowdpedError(f"Cannot read {path}: {error}.") from None
    if "model" in content:
        return content
    blobs = {name: value for name, value in content.get("blobs", content).items() if not name.endswith("_momentum")}
    return {"model": dict(zip(convert_basic_c2_names(list(blobs)), blobs.values(), strict=True))}


def _check_lineage(model: Any, image_format: str, msra: bool, source: str) -> None:
    """MSRA's and torchvision's ResNets have the same shapes, but want different pixels and strides."""
    first_block = getattr(model.backbone.bottom_up, "res3", [None])[0]
    agrees = [(image_format == "BGR") == msra, bool(ModelTraits.of(model).first_stage.pixel_std.max() < 2) == msra]
    if hasattr(first_block, "conv3"):
        agrees.append((first_block.conv1.stride != (1, 1)) == msra)
    if not all(agrees):
        wanted = (
            ("BGR", "[103.53,116.28,123.675]", "[1,1,1]")
            if msra
            else ("RGB", "[123.675,116.28,103.53]", "[58.395,57.12,57.375]")
        )
        raise CrowdpedError(
            f"{source} has {'MSRA' if msra else 'torchvision'}-style weights, which need INPUT.FORMAT {wanted[0]} "
            f'MODEL.PIXEL_MEAN "{wanted[1]}" MODEL.PIXEL_STD "{wanted[2]}" MODEL.RESNETS.STRIDE_IN_1X1 {msra}'
        )


def _load_timm(bottom_up: nn.Module, name: str) -> None:
    import timm

    try:
        check_timm_name(name)
        if isinstance(bottom_up, TimmBackbone):
            return bottom_up.load_pretrained()
        weights = timm.create_model(name, pretrained=True).state_dict()
    except Exception as error:  # the hub's client has many
        raise CrowdpedError(f"Cannot get the ImageNet weights {name}: {error}") from None
    renames = {
        r"^(conv1|bn1)\.": r"stem.\1.",
        r"^layer(\d)": lambda match: f"res{int(match[1]) + 1}",
        r"bn(\d)": r"conv\1.norm",
        r"downsample\.0": "shortcut",
        r"downsample\.1": "shortcut.norm",
    }
    for pattern, replacement in renames.items():
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}  # type: ignore[call-overload]
    _load_resnet(bottom_up, weights, TIMM + name)


def _with_norm_statistics(module: nn.Module, state: State) -> State:
    """Add the neutral statistics that MSRA's files leave out, and drop counters that frozen norms lack."""
    state = {name: value for name, value in state.items() if not name.endswith("num_batches_tracked")}
    for prefix, norm in module.named_modules():
        if isinstance(norm, FrozenBatchNorm2d | nn.modules.batchnorm._BatchNorm):
            for name, value in norm.named_buffers(prefix):
                if not name.endswith((".weight", ".bias")):
                    state.setdefault(name, value)
    return state


def _load_resnet(resnet: nn.Module, state: State, source: object) -> None:
    state = {name: value for name, value in state.items() if not name.startswith(("fc", "linear", "stem.fc"))}
    load_exactly(resnet, _with_norm_statistics(resnet, state), source)


def _is_multi_class(state: State, model: nn.Module) -> bool:
    return any("cls_score" in name and value.shape != state[name].shape for name, value in model.state_dict().items())


def keep_person_class(state: State) -> State:
    """Cut a COCO detector's output layers down to its first class, the person."""
    state = dict(state)
    for kind in ("weight", "bias"):
        if (scores := state.get(key := f"roi_heads.box_predictor.cls_score.{kind}")) is not None:
            state[key] = scores[[0, -1]]  # the last is the background
            state[key.replace("cls_score", "bbox_pred")] = state[key.replace("cls_score", "bbox_pred")][:4]
        if (scores := state.get(key := f"head.cls_score.{kind}")) is not None:
            anchors = len(state["head.bbox_pred.bias"]) // 4
            state[key] = scores.unflatten(0, (anchors, -1))[:, 0]
    return state


def _warm_start(detector: nn.Module, state: State, source: object) -> None:
    """Start the detector in front of the FEN from one of Detectron2's own."""
    unused = ("roi_heads.mask_head", "roi_heads.keypoint_head", "pixel_mean", "pixel_std", "loss_normalizer")
    state = {name: value for name, value in state.items() if not name.startswith(unused) and "cell_anchors" not in name}
    state = _with_norm_statistics(detector, keep_person_class(state))
    for name, fresh in detector.state_dict().items():
        other_anchors = _ANCHOR_LAYERS.search(name) and name in state and state[name].shape != fresh.shape
        if other_anchors or "visible_pred" in name:
            logger.warning("%s starts afresh: %s has none of that shape.", name, source)
            state[name] = fresh
    load_exactly(detector, state, source)
