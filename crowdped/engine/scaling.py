"""The linear scaling rule."""

from typing import Any

from ..config import Experiment
from ..errors import CrowdpedError


def scale_schedule(experiment: Experiment, world_size: int) -> str:
    """Fit the batch to the number of ranks and the schedule to the batch, and say what was applied.

    A value given on the command line is final. The references are updated, so that the saved
    config is not scaled a second time.
    """
    settings, keys = experiment.settings, experiment.keys
    batch_size = settings.batch_size
    if "batch_size" in experiment.overridden:
        if batch_size % world_size:
            raise CrowdpedError(f"{keys['batch_size']} {batch_size} cannot be shared equally by {world_size} ranks.")
    else:
        batch_size = -(-batch_size // (settings.reference_world_size or world_size)) * world_size

    reference = settings.reference_batch_size or settings.batch_size
    scale = batch_size / reference

    def stretch(steps: int) -> int:
        return max(round(steps / scale), min(steps, 1))

    scaled: dict[str, Any] = {
        "lr": settings.lr * scale,
        "lr_steps": tuple(map(stretch, settings.lr_steps)),
        **{
            name: stretch(getattr(settings, name))
            for name in ("max_iter", "warmup_iters", "eval_period", "checkpoint_period")
        },
        "ema_decay": settings.ema_decay**scale,
    }
    changes = {k: v for k, v in scaled.items() if k not in experiment.overridden and v != getattr(settings, k)}
    experiment.update(
        **changes,
        batch_size=batch_size,
        reference_batch_size=settings.reference_batch_size and batch_size,
        reference_world_size=settings.reference_world_size and world_size,
    )
    summary = f"Batch size {batch_size} on {world_size} rank{'s' * (world_size > 1)}"
    if scale == 1:
        return f"{summary}: the schedule applies as written."
    lines = [f"{keys[name]}: {getattr(settings, name)} → {value}" for name, value in changes.items()]
    lines += [f"{keys[name]}: {getattr(settings, name)}, as given" for name in scaled if name in experiment.overridden]
    return "\n    ".join([f"{summary}. The schedule is written for {reference}, so by the linear rule:", *lines])
