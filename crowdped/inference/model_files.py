"""A trained model from a run's folder, a checkpoint or a safetensors export, and the way back to the last."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from ..config.description import build_described
from ..errors import CrowdpedError
from ..files import replacing
from ..weights.card import METADATA_KEY, ModelCard
from ..weights.checkpoints import RunFolder, checkpoint_card, read_checkpoint
from ..weights.starting import load_exactly


def load_model(path: Path) -> tuple[nn.Module, ModelCard]:
    """In fp32 on the CPU, in evaluation mode. No file can make this run code."""
    if path.suffix.lower() == ".safetensors":
        try:
            with safe_open(path, framework="pt") as file:
                card = ModelCard.from_json((file.metadata() or {}).get(METADATA_KEY), path)
                state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise CrowdpedError(f"Cannot read {path}: {error}.") from None
    else:
        path = RunFolder(path).best_weights() if path.is_dir() else path
        checkpoint = read_checkpoint(path)
        card, state = checkpoint_card(checkpoint, path), checkpoint["model"]
    model = build_described(card.model)
    load_exactly(model, state, path)
    return model.eval(), card


def export_safetensors(model: nn.Module, card: ModelCard, path: Path) -> None:
    state = {name: value.contiguous() for name, value in model.state_dict().items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(state, {METADATA_KEY: card.to_json()}))
