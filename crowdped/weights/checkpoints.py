"""A run's checkpoints: written atomically, read without running code."""

import json
import logging
import pickle
import re
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

from ..errors import CrowdpedError
from ..files import write_bytes, write_text
from .card import METADATA_KEY, ModelCard

logger = logging.getLogger(__name__)

BEST, FINAL, CONFIG = "model_best.pth", "model_final.pth", "config.yaml"
START = "start_of_run.pth"  # a trained model that a run began from. It alone does not make the folder a run.


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        if zipfile.is_zipfile(path):  # torch writes checksums, but does not read them
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():
                    raise ValueError(f"it is damaged in {damaged}")
    except pickle.UnpicklingError:
        raise CrowdpedError(
            f"{path} is not a plain checkpoint: it is damaged, or holds Python objects, which could run code."
        ) from None
    except Exception as error:  # each kind of damage has its own
        raise CrowdpedError(f"Cannot read the checkpoint {path}: {error or 'it is empty'}") from None
    if not isinstance(content, dict):
        raise CrowdpedError(f"{path} holds no weights.")
    return content if "model" in content else {"model": content}


def is_plain(content: Any) -> bool:
    """Whether a checkpoint that held this could be read again."""
    try:
        torch.save(content, buffer := BytesIO())
        torch.load(BytesIO(buffer.getvalue()), map_location="cpu", weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError):
        return False
    return True


def write_checkpoint(path: Path, card: ModelCard, content: dict[str, Any]) -> None:
    buffer = BytesIO()  # written to a full disk, torch.save fails without saying why
    torch.save(content | {METADATA_KEY: card.to_json()}, buffer)
    write_bytes(path, buffer.getvalue())
    logger.info("Saved %s", path)


class RunFolder:
    """The checkpoints in an output folder."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def holds_a_run(self) -> bool:
        metrics = self.path / "metrics.json"
        return any(self.path.glob("model_*.pth")) or (metrics.exists() and metrics.stat().st_size > 0)

    def refuse_a_run(self, key: str) -> None:
        if self.holds_a_run():
            raise CrowdpedError(
                f"{self.path} already holds a run. Add --resume to continue it, or set {key} to another folder."
            )

    def resumable(self) -> list[Path]:
        """Newest first. The names give the order, so no other file has to agree with them."""
        numbered = {
            int(m[1]): path for path in self.path.glob("*.pth") if (m := re.fullmatch(r"model_(\d+)", path.stem))
        }
        paths = [numbered[step] for step in sorted(numbered, reverse=True)]
        return [self.path / FINAL, *paths] if (self.path / FINAL).exists() else paths

    def read_latest(self) -> tuple[Path, dict[str, Any]] | None:
        """The good checkpoint that got furthest, or None if training has saved none."""
        paths, good = self.resumable(), []
        for path in paths:
            try:
                good.append((path, read_checkpoint(path)))
            except CrowdpedError as error:
                logger.warning("%s Trying an earlier one.", error)
                continue
            if path.name != FINAL:  # a finished run may have been extended, so look at one more
                break
        if paths and not good:
            raise CrowdpedError(f"None of the checkpoints in {self.path} can be read.")
        return max(good, key=lambda each: each[1].get("iteration", -1), default=None)

    def best_weights(self) -> Path:
        """The checkpoint with the best validation score or, if none was scored, the scored start or the latest."""
        for path in (self.path / BEST, self.path / START, *self.resumable()):
            if path.exists():
                return path
        raise CrowdpedError(f"{self.path} holds no trained model: there is no model_*.pth in it.")

    def save_progress(self, step: int, final: bool, card: ModelCard, state: dict[str, Any]) -> None:
        name = FINAL if final else f"model_{step:07d}.pth"
        write_checkpoint(self.path / name, card, state | {"iteration": step})
        write_text(self.path / "last_checkpoint", name)  # for Detectron2's own tools

    def keep_newest(self, count: int | None) -> None:
        """Of the numbered checkpoints. With no count, all stay."""
        for path in [path for path in self.resumable() if path.name != FINAL][count:] if count else ():
            path.unlink()

    def drop_metrics_after(self, step: int) -> None:
        """Remove what steps that will be repeated wrote to ``metrics.json``, and any line that was cut off."""
        path = self.path / "metrics.json"
        if path.exists():
            lines = [line for line in path.read_text().splitlines(keepends=True) if line.endswith("}\n")]
            write_text(path, "".join(line for line in lines if json.loads(line)["iteration"] <= step))
