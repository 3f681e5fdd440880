"""A model and its card as one safetensors file."""

from pathlib import Path

from safetensors.torch import save
from torch import nn

from ..files import write_bytes
from ..weights.card import METADATA_KEY, ModelCard


def export_safetensors(model: nn.Module, card: ModelCard, path: Path) -> None:
    state = {name: value.contiguous() for name, value in model.state_dict().items()}
    write_bytes(path, save(state, {METADATA_KEY: card.to_json()}))
