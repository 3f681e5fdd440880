"""Score a model on the test sets."""

import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.evaluation import DatasetEvaluator, DatasetEvaluators
from detectron2.utils import comm
from detectron2.utils.logger import log_every_n_seconds
from torch import nn

from ..config import Experiment
from ..data.loader import EvalLoader, equally_padded, iterating
from ..errors import CrowdpedError
from ..evaluation.evaluator import CrowdEvaluator
from ..runtime.traits import ModelTraits
from ..runtime.tuning import copy_for_inference
from .builders import Builders, rank_device
from .datasets import content_digest, validation_set
from .results import digest, results_name, store_results, weights_digest

logger = logging.getLogger(__name__)

_PIXELS_A_BATCH = 5_000_000  # on a GPU: four images of 800×1400, which take less memory than training on two

Results = dict[str, Any]  # an evaluator's, such as {"bbox": {"AP": 90.0}}


def _crowd_evaluators(evaluator: DatasetEvaluator) -> Iterator[CrowdEvaluator]:
    if isinstance(evaluator, CrowdEvaluator):
        yield evaluator
    elif isinstance(evaluator, DatasetEvaluators):
        for each in evaluator._evaluators:
            yield from _crowd_evaluators(each)


class Validator:
    """Loads the test sets at once, so that a fault in one shows before training and not after it."""

    def __init__(self, experiment: Experiment, builders: type[Builders] = Builders) -> None:
        self.experiment, self.builders, self.settings = experiment, builders, experiment.settings
        self.about: dict[str, Any] = {"during_training": False}  # for scores.json: which model this is
        self.score_threshold: float | None = None  # where JI was best on the first set, the last time
        self.counting_threshold: float | None = None  # and where the count was right
        self.sources: dict[str, str] = {}  # by the name of each set's results
        self.tests: dict[str, str] = {}  # a digest of each set and the size that it is seen at
        rows, key = self.settings.expected_results, experiment.keys["expected_results"]
        are_whole = all(isinstance(row, list | tuple) and len(row) == 4 for row in rows)
        if rows and not (self.settings.test_sets and are_whole):
            raise CrowdpedError(f'{key} needs a test set, and rows such as ["bbox", "AP", 90.0, 0.5].')
        seen: Counter[str] = Counter()
        for source in self.settings.test_sets:
            dataset = validation_set(experiment, source)
            seen[name := dataset.truth.name] += 1
            name += f"_{seen[name]}" if seen[name] > 1 else ""
            self.sources[name] = source
            self.tests[name] = digest(
                content_digest([dataset]), self.settings.min_size_test, self.settings.max_size_test
            )

    def prepare(self) -> None:
        """Build every part once, so that each has read its keys and refused what it cannot take."""
        for source in self.sources.values():
            self.builders.build_test_loader(self.experiment.cfg, source)
            self.builders.build_evaluator(self.experiment.cfg, source)

    @torch.no_grad()
    def __call__(self, model: nn.Module, evaluators: Sequence[DatasetEvaluator] | None = None) -> dict[str, Results]:
        """In fp32, whatever training uses. All ranks take part, and only the first gets the results."""
        device, oracle = rank_device(self.settings.device), ModelTraits.of(model).oracle
        self.experiment.cache["has_oracle"] = bool(oracle)
        weights = weights_digest(model) if comm.is_main_process() else ""
        if comm.get_world_size() > 1:  # each rank's batch norms have seen other images
            for name, buffer in model.named_buffers():
                if name.endswith(("running_mean", "running_var")):
                    torch.distributed.broadcast(buffer, src=0)
        model = copy_for_inference(model, device, torch.float32)  # which may fold those statistics away

        folder, results = Path(self.settings.output_dir).expanduser() / "inference", {}
        scratch = folder / f".partial-{os.getpid()}"
        for index, (name, source) in enumerate(self.sources.items()):
            built = evaluators[index] if evaluators else self.builders.build_evaluator(self.experiment.cfg, source)
            evaluator = built if isinstance(built, DatasetEvaluator) else DatasetEvaluators(list(built))
            ours = list(_crowd_evaluators(evaluator))[:1]
            for each in ours:
                each.output_dir = each.output_dir or scratch
            try:
                results[name] = self._evaluate(model, device, name, evaluator)
                if comm.is_main_process():
                    scored = self._scored(name, weights, oracle, device)
                    home = store_results(scratch, folder / results_name(name, oracle), results[name], scored)
                    logger.info("The results are in %s", home)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            if index == 0:
                self.score_threshold = ours[0].score_threshold if ours else None
                self.counting_threshold = ours[0].counting_threshold if ours else None
        return results if comm.is_main_process() else {}

    def check_expected(self, results: Results) -> None:
        """Detectron2's ``TEST.EXPECTED_RESULTS``, on the first set: rows of a task, a metric, a value, a tolerance."""
        names, key = list(self.sources), self.experiment.keys["expected_results"]
        results = results.get(names[0], results) if names[1:] else results
        for task, metric, expected, tolerance in self.settings.expected_results:
            actual = results.get(task, {}).get(metric)
            if actual is None or not abs(actual - expected) <= tolerance:
                raise CrowdpedError(f"{task}/{metric} is {actual}, but {key} asks for {expected} ± {tolerance}.")
            logger.info("%s/%s is %s, as %s asks.", task, metric, actual, key)

    def _scored(self, name: str, weights: str, oracle: str, device: torch.device) -> dict[str, Any]:
        scored = {
            "dataset": validation_set(self.experiment, self.sources[name]).arguments,
            "min_size": self.settings.min_size_test,
            "max_size": self.settings.max_size_test,
            "device": device.type,
            "oracle": oracle,
            "test": self.tests[name],
            "weights_digest": weights,
            **self.about,
        }
        return scored | {"id": digest(self.tests[name], weights, self.about.get("model"), oracle, device.type)}

    def _evaluate(self, model: nn.Module, device: torch.device, name: str, evaluator: DatasetEvaluator) -> Results:
        loader = self.builders.build_test_loader(self.experiment.cfg, self.sources[name])
        done = 0
        evaluator.reset()
        with iterating(loader) as batches:
            if device.type == "cuda" and isinstance(loader, EvalLoader):
                backbone = getattr(ModelTraits.of(model).first_stage, "backbone", None)
                batches = equally_padded(batches, getattr(backbone, "size_divisibility", 0), _PIXELS_A_BATCH)
            for batch in batches:
                evaluator.process(batch, model(batch))
                done += len(batch)
                log_every_n_seconds(logging.INFO, f"Evaluating on {name}: {done} images done", n=10, name=__name__)
        return dict(evaluator.evaluate() or {})


def main_scores(results: Results) -> dict[str, float]:
    """The first group of an evaluator's results that can rank models, or nothing."""
    groups = (each for each in (results, *results.values()) if isinstance(each, dict))
    scores: Results = next((each for each in groups if each.keys() & {"MR", "MR_reasonable", "AP"}), {})
    return {name: float(value) for name, value in scores.items()}
