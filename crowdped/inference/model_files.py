"""A trained model from a run's folder, a checkpoint or a safetensors export, and the way back to the last."""

from pathlib import Path

from safetensors.torch import save
from torch import nn

from ..config.trained import read_model
from ..files import replacing
from ..weights.card import METADATA_KEY, ModelCard


def load_model(path: Path) -> tuple[nn.Module, ModelCard]:
    """In fp32 on the CPU, in evaluation mode. No file can make this run code."""
    return read_model(path)


def export_safetensors(model: nn.Module, card: ModelCard, path: Path) -> None:
    state = {name: value.contiguous() for name, value in model.state_dict().items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(state, {METADATA_KEY: card.to_json()}))
