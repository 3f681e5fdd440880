"""Read and write Detectron2's YAML configs."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, cast

import detectron2.config
import yaml

from ..backbone.timm_backbone import check_timm_name
from ..errors import CrowdpedError
from ..extensions import imported_extensions
from ..shipped import find_config
from ..weights.timm_weights import TIMM
from .defaults import default_values
from .migration import KEYS_OF_A_FULL_LISTING, migrated_yaml
from .provenance import REFERENCE_BATCH, REFERENCE_WORLD, Ledger, TrackedNode, flatten, unflatten
from .yaml_values import parse_overrides, set_values


class Config(TrackedNode):
    """Detectron2's ``CfgNode``, whose ``merge_from_file`` reads as ``--config-file`` does."""

    def merge_from_file(self, cfg_filename: str | Path, allow_unsafe: bool = False) -> None:
        _merge_file(self, find_config(cfg_filename))


def get_cfg() -> Config:
    """Detectron2's config with the keys of crowdped, of both model families and of the imported extensions."""
    cfg = default_values()
    for module in imported_extensions:
        if hasattr(module, "add_config"):
            module.add_config(cfg)
    return cast(Config, Config.copy_of(cfg, Ledger([dict(flatten(cfg))])))


def load_config(name: str | Path, overrides: Sequence[Any] = ()) -> Config:
    """A YAML file or a shipped config by name, with ``KEY, VALUE, …`` overrides, ready for Detectron2's builders."""
    cfg = get_cfg()
    cfg.merge_from_file(name)
    cfg.ledger.final.update(set_values(cfg, parse_overrides(overrides), "The overrides"))
    follow_timm_model(cfg)
    return cfg


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Join the blocks of a section that is written twice. YAML would keep only the last."""
        entries: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if (name := str(key.value)) in entries and (first := entries[name][1]).value != "":
                if isinstance(first, yaml.MappingNode) and (isinstance(value, yaml.MappingNode) or not value.value):
                    value = yaml.MappingNode(first.tag, [*first.value, *value.value])
                elif first.value != value.value:
                    raise yaml.YAMLError(f"{name} is set twice, the second time on line {key.start_mark.line + 1}.")
            entries[name] = key, value
        node.value = list(entries.values())
        return super().construct_mapping(node, deep)


def _merge_file(cfg: Config, path: Path, children: tuple[Path, ...] = ()) -> None:
    if path.suffix == ".py":
        raise CrowdpedError(f"{path} is a LazyConfig, and not YAML. In Python, open it with get_config.")
    if path.resolve() in children:
        raise CrowdpedError(f"{path} is its own _BASE_.")
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _Loader) or {}
    except yaml.YAMLError as error:
        raise CrowdpedError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise CrowdpedError(f"{path} is not a config: it has no keys.")
    bases = content.pop("_BASE_", [])
    for base in bases if isinstance(bases, list) else [bases]:
        name = str(base).replace("\\", "/")
        beside = path.parent / name
        _merge_file(cfg, beside if beside.is_file() else find_config(name), (*children, path.resolve()))
    sections = {key for key, _ in flatten(cfg)}
    # A section whose keys are all commented out reads as null.
    values = {k: v for k, v in flatten(content) if v is not None or not any(s.startswith(f"{k}.") for s in sections)}
    values = set_values(cfg, migrated_yaml(values), path)
    if values.get(REFERENCE_WORLD) and REFERENCE_BATCH not in values:  # in Detectron2 it is for the file's own batch
        values |= set_values(cfg, {REFERENCE_BATCH: dict(flatten(cfg))["SOLVER.IMS_PER_BATCH"]}, path)
    cfg.ledger.layers.append(values)
    cfg.ledger.final -= values.keys()
    cfg.ledger.file = path.resolve()
    if values.keys() >= KEYS_OF_A_FULL_LISTING:  # it does not say who set what, so all of it is inherited
        cfg.ledger.layers, cfg.ledger.file = [dict(flatten(cfg))], None


def follow_timm_model(cfg: Config) -> None:
    """``MODEL.TIMM.NAME`` brings its weights and pixel statistics, in place of those inherited from before it."""
    values, ledger = dict(flatten(cfg)), cfg.ledger
    if not (name := values["MODEL.TIMM.NAME"]):
        return
    import timm

    def follows(key: str) -> bool:
        return not ledger.origin(key).is_own and ledger.layer(key) < chosen_at

    weights, following = values["MODEL.WEIGHTS"], {}
    chosen_at = max(ledger.layer("MODEL.TIMM.NAME"), ledger.layer("MODEL.WEIGHTS") if weights.startswith(TIMM) else 0)
    if weights.startswith(TIMM) and follows("MODEL.WEIGHTS"):
        weights = following["MODEL.WEIGHTS"] = TIMM + name
    try:
        check_timm_name(name)
        check_timm_name(name := weights.removeprefix(TIMM) if weights.startswith(TIMM) else name)
        pretrained = timm.get_pretrained_cfg(name)
    except (ValueError, RuntimeError) as error:
        raise CrowdpedError(f"MODEL.TIMM.NAME and MODEL.WEIGHTS: {error}") from None
    if pretrained is not None:
        following["INPUT.FORMAT"] = "RGB"
        following["MODEL.PIXEL_MEAN"] = [255 * value for value in pretrained.mean]
        following["MODEL.PIXEL_STD"] = [255 * value for value in pretrained.std]
    set_values(cfg, {key: value for key, value in following.items() if follows(key)}, name)


def portable_values(cfg: Config) -> dict[str, Any]:
    """The dotted keys worth saving: all of ours, and those of Detectron2 that were changed.

    Its versions have different keys, and the next machine may have another device.
    """
    stock, ours = dict(flatten(detectron2.config.get_cfg())), dict(flatten(default_values()))
    return {
        key: value
        for key, value in flatten(cfg)
        if key != "MODEL.DEVICE" and not stock.get(key, ...) == ours.get(key, ...) == value
    }


def dump_config(cfg: Config, left_out: Collection[str] = ()) -> str:
    values = {key: value for key, value in portable_values(cfg).items() if key not in left_out}
    return yaml.safe_dump(unflatten(values) | {"VERSION": cfg.VERSION}, allow_unicode=True)
