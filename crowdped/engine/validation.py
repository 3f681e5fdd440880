"""Score a model on the test sets."""

import logging
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch
from detectron2.utils import comm
from torch import nn

from ..config.experiment import Settings
from ..data.catalog import load_dataset
from ..data.loader import eval_batches
from ..data.mapper import EvalMapper
from ..errors import CrowdpedError
from ..evaluation.evaluator import CrowdEvaluator
from ..runtime.traits import ModelTraits
from ..runtime.tuning import autocast, compute_dtype, copy_for_inference

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_REPORTS = 10


@dataclass
class Validation:
    scalars: dict[str, float]  # "bbox/AP" for the first test set, "<name>/bbox/AP" for the others
    scores: dict[str, float]  # the first test set's, on full boxes
    score_threshold: float | None


class Validator:
    """Loads the test sets at once, so that a fault in one shows before training and not after it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.datasets = [
            load_dataset(name, settings.test_images, settings.person_categories) for name in settings.test_sets
        ]
        seen: Counter[str] = Counter()
        for dataset in self.datasets:
            if all(each.get("iscrowd") for record in dataset.records for each in record.get("annotations", [])):
                raise CrowdpedError(f"The test set {dataset.name} has no people in it, so it cannot be scored.")
            seen[dataset.name] += 1
            dataset.name += f"_{seen[dataset.name]}" if seen[dataset.name] > 1 else ""

    @torch.no_grad()
    def __call__(self, model: nn.Module, device: torch.device) -> Validation | None:
        """All ranks take part. Only the first gets the result."""
        settings, dtype = self.settings, compute_dtype(device, self.settings.amp)
        model = copy_for_inference(model, device, dtype)
        if comm.get_world_size() > 1:  # each rank's batch norms have seen other images
            for name, buffer in model.named_buffers():
                if name.endswith(("running_mean", "running_var")):
                    torch.distributed.broadcast(buffer, src=0)
        is_oracle = bool(ModelTraits.of(model).oracle)
        mapper = EvalMapper(settings.min_size_test, settings.max_size_test, settings.image_format, with_truth=is_oracle)
        validation = None
        for dataset in self.datasets:
            folder = dataset.name + (f"_{model.oracle}" if is_oracle else "")
            evaluator = CrowdEvaluator(dataset, Path(settings.output_dir).expanduser() / "inference" / folder)
            share, reported = dataset.records[comm.get_rank() :: comm.get_world_size()], time.monotonic()
            with closing(eval_batches(share, mapper, settings.num_workers)) as batches, autocast(device, dtype):
                for done, batch in enumerate(batches, start=1):
                    evaluator.process(batch, model(batch))
                    if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                        reported = time.monotonic()
                        logger.info("Evaluating on %s: %d of %d images", dataset.name, done, len(share))
            if results := evaluator.evaluate():
                prefix = f"{dataset.name}/" if validation else ""
                validation = validation or Validation({}, next(iter(results.values())), evaluator.score_threshold)
                for kind, metrics in results.items():
                    validation.scalars |= {f"{prefix}{kind}/{name}": value for name, value in metrics.items()}
        return validation
