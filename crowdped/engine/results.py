"""The folders under ``inference/``. Each holds one evaluation, and no other replaces it."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..files import write_text

SCORES = "scores.json"


def digest(*plain_data: Any) -> str:
    return hashlib.sha256(json.dumps(plain_data, sort_keys=True, default=str).encode()).hexdigest()[:16]


def weights_digest(model: nn.Module) -> str:
    result = hashlib.sha256()
    for _, value in sorted(model.state_dict().items()):
        result.update(value.cpu().flatten().contiguous().view(torch.uint8).numpy())
    return result.hexdigest()[:16]


def results_name(dataset: str, oracle: str) -> str:
    return f"{dataset}_{oracle}" if oracle else dataset


def _read(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads((folder / SCORES).read_text(encoding="utf-8"))
    return {}


def store_results(scratch: Path, home: Path, results: Mapping[str, Any], scored: Mapping[str, Any]) -> Path:
    """Finish the files in ``scratch`` and move them to ``home``, or beside it. Gives where they are.

    A run's own latest validation is always at ``home``, where it follows its earlier ones on the same test.
    """
    # The outcome counts too, since a user's own mapper or evaluator may have changed where no setting has.
    found = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(scratch.glob("detections.*"))]
    scored = _read(scratch).get("scored", {}) | dict(scored) | {"id": digest(scored["id"], results, found)}
    write_text(scratch / SCORES, json.dumps({**results, "scored": scored}, indent=2, default=str) + "\n")
    there = _read(home).get("scored", {})
    follows = scored["during_training"] and there.get("during_training") and there.get("test") == scored["test"]
    if (home / SCORES).exists() and there.get("id") != scored["id"] and not follows:
        if scored["during_training"]:
            _move(home, home.with_name(f"{home.name}-{(there.get('id') or digest(_read(home)))[:8]}"))
        else:
            home = home.with_name(f"{home.name}-{scored['id'][:8]}")
    _move(scratch, home)
    return home


def _move(source: Path, target: Path) -> None:
    """``scores.json`` goes last, so that it never stands beside another evaluation's detections."""
    target.mkdir(parents=True, exist_ok=True)
    (target / SCORES).unlink(missing_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == SCORES):
        shutil.move(path, target / path.name)
    source.rmdir()
