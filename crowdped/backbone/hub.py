"""Object detectors from Hugging Face, by name or from a folder."""

import zlib
from pathlib import Path
from typing import Any

import torch

from ..errors import CrowdpedError, require

DETR, _DETR_REVISION = "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
_DETR_CHECKSUM = 3254365344  # of its class layer, in 16 bits
_FILES = ("config.json", "*processor_config.json", "*.safetensors")


def _folder(name: str) -> Path:
    """transformers gets only folders. Given a name, it asks the hub each time, and may have a bot convert the files."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if (folder := Path(name).expanduser()).is_dir():
        return folder
    revision = _DETR_REVISION if name == DETR else None
    cached = try_to_load_from_cache(name, "config.json", revision=revision)
    if isinstance(cached, str) and all(any(Path(cached).parent.glob(pattern)) for pattern in _FILES):
        return Path(cached).parent
    return Path(snapshot_download(name, revision=revision, allow_patterns=[*_FILES, "*.safetensors.index.json"]))


def load_hub_detector(name: str) -> tuple[Any, Any]:
    """The frozen model, in fp32 however it was saved, and its image processor. No code of the repository is run."""
    require("transformers")
    from transformers import AutoImageProcessor, AutoModelForObjectDetection
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    try:
        folder = _folder(name)
        logging.set_verbosity_error()  # it lists the norms' unused counters
        logging.disable_progress_bar()
        with torch.random.fork_rng(devices=[]):
            model, report = AutoModelForObjectDetection.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # the hub's client has many
        raise CrowdpedError(
            f"Cannot get the detector {name}: {str(error).splitlines()[0]}\n"
            "It must be an object detector that transformers knows, with safetensors weights. With no network, run "
            "the same command on a machine that has one and copy its $HF_HOME over; "
            "or use pretrained/fast, which needs no download."
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    if report["missing_keys"]:
        raise CrowdpedError(f"{name} lacks weights, such as {min(report['missing_keys'])}. Is it a trained detector?")
    return model.eval().requires_grad_(False), processor


def is_default_detr(model: Any) -> bool:
    """By its weights, so that a copy in a folder is known too."""
    if model.config.model_type != "detr":
        return False
    return zlib.crc32(model.class_labels_classifier.weight.half().numpy().tobytes()) == _DETR_CHECKSUM
