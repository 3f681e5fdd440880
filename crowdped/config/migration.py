"""Bring what an earlier release stored up to date, as it is read."""

from typing import Any

from ..shipped import ACCURATE, FEN
from .lazy_values import leaves
from .provenance import REFERENCE_BATCH, REFERENCE_WORLD

_MOVED_MODULES = {
    "crowdped.engine.solver": "crowdped.solver",
    "v2f.pooler": "v2f.ops.pooler",
    **{f"v2f.{name}": f"v2f.detectors.{name}" for name in ("rcnn", "retinanet", "roi_heads", "rpn", "stock")},
}
# A YAML file with all of these lists a whole config, used or not. Release 0.1.0 saved such files, as cfg.dump() does.
KEYS_OF_A_FULL_LISTING = {"VERSION", "MODEL.V2F.ORACLE", "MODEL.GBS.SAMPLER.ENABLED", "MODEL.TIMM.NAME"}


def migrated(node: Any, key: str = "") -> Any:
    """A stored LazyConfig's plain data, nested or by dotted keys, with each ``_target_`` where it is today."""
    if isinstance(node, list):
        return [migrated(each) for each in node]
    if isinstance(node, dict):
        return {name: migrated(value, str(name)) for name, value in node.items()}
    module, _, name = str(node).rpartition(".")
    return f"{_MOVED_MODULES[module]}.{name}" if key.endswith("_target_") and module in _MOVED_MODULES else node


def with_ready_model_renamed(values: dict[str, Any]) -> dict[str, Any]:
    """Until release 0.4.0, pretrained/fen went by the name pretrained/accurate."""
    starts_from_fen = (values.get("MODEL.META_ARCHITECTURE"), values.get("MODEL.WEIGHTS")) == ("CropFEN", ACCURATE)
    return values | {"MODEL.WEIGHTS": FEN} if starts_from_fen else values


def migrated_yaml(values: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0, which had no EPOCHS, saved a schedule that it had scaled with the references still in it."""
    if values.keys() >= KEYS_OF_A_FULL_LISTING and "SOLVER.EPOCHS" not in values:
        return values | {REFERENCE_BATCH: 0, REFERENCE_WORLD: 0}
    return with_ready_model_renamed(values)


def has_gbs_losses(description: dict[str, Any]) -> bool:
    """Whether a model of release 0.1.0 has the Gaussian sampler or the PD loss, whose formulas have changed since."""
    if values := description.get("yaml"):
        is_one_to_one = "OneToOneDetector" in (values["MODEL.META_ARCHITECTURE"], values["MODEL.V2F.DETECTOR"])
        return is_one_to_one and bool(values["MODEL.GBS.SAMPLER.ENABLED"] or values["MODEL.GBS.PD_LOSS.WEIGHT"])
    return any(
        value in ("gbs_e2e.sampler.GaussianSampler", "gbs_e2e.pd_loss.PDLoss") for _, value in leaves(description)
    )
