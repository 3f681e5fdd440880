"""Read and write Detectron2's YAML configs, with errors that name the key."""

from ast import literal_eval
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import detectron2.config
import yaml
from detectron2.config import CfgNode

from ..backbone.timm_backbone import check_timm_name
from ..errors import CrowdpedError
from ..shipped import find_config
from .defaults import get_cfg

# Detectron2 keys that nothing here reads. Changing one would silently do nothing.
_UNSUPPORTED = (
    "DATALOADER.SAMPLER_TRAIN",
    "MODEL.KEYPOINT_ON",
    "MODEL.LOAD_PROPOSALS",
    "MODEL.MASK_ON",
    "TEST.AUG.ENABLED",
    "TEST.PRECISE_BN.ENABLED",
    "VIS_PERIOD",
)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _convert(value: Any, like: Any) -> Any:
    """``value`` in the type of the key's default. YAML leaves "1e-4", "(1, 2)" and command-line words as text."""
    if isinstance(like, str):
        if isinstance(value, list | tuple):
            raise ValueError("text")
        return "" if value is None else str(value)
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError):
            value = (
                {"true": True, "false": False}[value.lower()]
                if value.lower() in ("true", "false")
                else literal_eval(value)
            )
    if isinstance(like, list | tuple):
        if isinstance(value, str) and value.startswith(("(", "[")):
            raise ValueError("a list, with any text in quotes")
        return type(like)(_whole_numbers(value if isinstance(value, list | tuple) else [value], like))
    if isinstance(like, bool):
        if value not in (True, False):
            raise ValueError("True or False")
        return bool(value)
    if isinstance(like, int | float):
        if isinstance(value, bool) or not isinstance(value, int | float) or (isinstance(like, int) and value % 1):
            raise ValueError("a whole number" if isinstance(like, int) else "a number")
        return type(like)(value)
    return value


def _whole_numbers(values: Sequence[Any], like: Sequence[Any]) -> list[Any]:
    wants_int = bool(like) and isinstance(like[0], int)
    return [int(value) if wants_int and isinstance(value, float) and value.is_integer() else value for value in values]


def set_values(cfg: CfgNode, values: Mapping[str, Any], source: object) -> None:
    """Set dotted keys."""
    known = dict(flatten(cfg))
    for key, value in values.items():
        if key not in known:
            similar = get_close_matches(key.upper(), known, n=1)
            raise CrowdpedError(
                f"{source}: there is no key {key}." + (f" Did you mean {similar[0]}?" if similar else "")
            )
        try:
            value = _convert(value, known[key])
        except ValueError as wanted:
            raise CrowdpedError(f"{source}: {key} takes {wanted}, not {value!r}.") from None
        if key in _UNSUPPORTED and value != known[key]:
            raise CrowdpedError(f"{source}: crowdped does not support {key}.")
        *parents, leaf = key.split(".")
        node = cfg
        for parent in parents:
            node = node[parent]
        node[leaf] = value


def _merge_file(cfg: CfgNode, path: Path, children: tuple[Path, ...] = ()) -> None:
    if path.resolve() in children:
        raise CrowdpedError(f"{path} is its own _BASE_.")
    try:
        with path.open("rb") as file:
            content = yaml.safe_load(file) or {}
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
    set_values(cfg, values, path)


def parse_overrides(overrides: Sequence[Any]) -> dict[str, Any]:
    keys = [str(key) for key in overrides[::2]]
    if len(overrides) % 2 or any("=" in key or key.startswith("-") for key in keys):
        words = " ".join(map(str, overrides))
        raise CrowdpedError(f"A YAML config takes KEY VALUE pairs, after all the flags. These are not: {words}")
    return dict(zip(keys, overrides[1::2], strict=True))


def load_config(name: str | Path, overrides: Sequence[Any] = ()) -> CfgNode:
    """A YAML file or a shipped config by name, with ``KEY, VALUE, …`` overrides, ready for Detectron2's builders."""
    cfg = get_cfg()
    _merge_file(cfg, find_config(name))
    set_values(cfg, parse_overrides(overrides), "The overrides")
    if cfg.MODEL.TIMM.NAME:
        _follow_timm_model(cfg)
    return cfg


def _follow_timm_model(cfg: CfgNode) -> None:
    import timm

    name = cfg.MODEL.TIMM.NAME
    try:
        check_timm_name(name)
        pretrained = timm.get_pretrained_cfg(name)
    except (ValueError, RuntimeError) as error:
        raise CrowdpedError(f"MODEL.TIMM.NAME: {error}") from None
    if pretrained is not None:
        cfg.INPUT.FORMAT = "RGB"
        cfg.MODEL.PIXEL_MEAN = [255 * value for value in pretrained.mean]
        cfg.MODEL.PIXEL_STD = [255 * value for value in pretrained.std]
    if cfg.MODEL.WEIGHTS.startswith("timm://"):
        cfg.MODEL.WEIGHTS = f"timm://{name}"


def portable_values(cfg: CfgNode) -> dict[str, Any]:
    """The dotted keys worth saving: all of ours, and those of Detectron2 that were changed.

    Its versions have different keys, and the next machine may have another device.
    """
    stock = dict(flatten(detectron2.config.get_cfg()))
    return {key: value for key, value in flatten(cfg) if key != "MODEL.DEVICE" and stock.get(key, ...) != value}


def dump_config(cfg: CfgNode) -> str:
    tree: dict[str, Any] = {"VERSION": cfg.VERSION}
    for key, value in portable_values(cfg).items():
        *parents, leaf = key.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return yaml.safe_dump(tree, allow_unicode=True)
