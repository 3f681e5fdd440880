"""Which runs a row needs, and where they go. Planning builds each model once, so that a fault shows before training."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...config import Experiment, find_config, get_cfg, load_experiment
from ...config.loading import as_experiment
from ...engine.builders import begin_experiment
from ...engine.datasets import content_digest, training_sets, validation_set
from ...engine.results import digest, results_name
from ...engine.run import trainer_class
from ...engine.scaling import scale_schedule
from ...engine.validation import Validator
from ...errors import CrowdpedError
from ...formats.records import Truth
from ...runtime.traits import ModelTraits
from ...weights.checkpoints import FINAL
from .rows import Overrides, TrainedRow

_WITHOUT_EFFECT = ("output_dir", "device", "num_workers")  # on what a run learns


@dataclass(frozen=True)
class Job:
    """One call of ``crowdped train``."""

    folder: Path
    arguments: Sequence[str]
    results: Path  # on the first test set, after the last step
    truth: Truth  # of that set
    training: "Job | None" = None  # the run whose weights this one only evaluates

    @property
    def done_file(self) -> Path:
        return self.folder / "done"

    @property
    def is_done(self) -> bool:
        return self.done_file.exists() and self.results.is_dir()


@dataclass
class _Inspected:
    digest: str  # of all that the scores depend on, but for the seed and the code
    results_name: str
    truth: Truth


def _words(experiment: Experiment, overrides: Overrides) -> list[str]:
    """The overrides as the command line gives them to this kind of config."""
    if experiment.kind == "lazy":
        return [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in overrides.items()]
    return [word for key, value in overrides.items() for word in (key, "" if value is None else str(value))]


class Planner:
    def __init__(self, output: Path, overrides: Overrides, opts: Sequence[str], num_gpus: int) -> None:
        """A row's own overrides come last, after the file's ``overrides`` and then the command line's ``opts``."""
        self.output, self.overrides, self.opts, self.num_gpus = output, overrides, opts, num_gpus
        self._inspected: dict[tuple[str, ...], _Inspected] = {}
        self._datasets: dict[str, Any] = {}

    def jobs(self, row: TrainedRow) -> list[Job]:
        """For each seed, the job that gives the row's results. Rows with the same settings get the same folders."""
        config = str(find_config(row.config))
        plain = load_experiment(config)
        words = [*_words(plain, self.overrides), *self.opts, *_words(plain, row.overrides)]
        test_words = [*words, *_words(plain, row.at_test)]
        keys = plain.keys
        for key in (keys["seed"], keys["output_dir"]):
            if key in (word.partition("=")[0] for word in test_words):
                raise CrowdpedError(f"The table sets {key} for each run. Use `seeds`, --seeds and --output.")
        trained, tested = self._inspect(config, words), self._inspect(config, test_words)

        jobs = []
        for seed in range(1, row.seeds + 1):
            folder = self.output / f"{Path(config).stem}-seed{seed}-{trained.digest}"
            own = {keys["seed"]: seed, keys["output_dir"]: str(folder)}
            job = self._job(folder, ["--resume", "--config-file", config, *words, *_words(plain, own)], trained)
            if tested.digest != trained.digest:
                own[keys["weights"]] = str(folder / FINAL)
                own[keys["output_dir"]] = str(folder := folder / f"test-{tested.digest}")
                arguments = ["--eval-only", "--config-file", config, *test_words, *_words(plain, own)]
                job = self._job(folder, arguments, tested, training=job)
            jobs.append(job)
        return jobs

    def _job(self, folder: Path, arguments: list[str], inspected: _Inspected, training: Job | None = None) -> Job:
        results = folder / "inference" / inspected.results_name
        return Job(folder, ["--num-gpus", str(self.num_gpus), *arguments], results, inspected.truth, training)

    def _inspect(self, config: str, words: Sequence[str]) -> _Inspected:
        if (key := (config, *words)) in self._inspected:
            return self._inspected[key]
        experiment, trainer = begin_experiment(load_experiment(config, words)), trainer_class()
        experiment.cache = self._datasets
        if not experiment.settings.test_sets:
            raise CrowdpedError(f"A table needs a test set, and {experiment.keys['test_sets']} is empty.")
        datasets = training_sets(experiment)
        scale_schedule(experiment, self.num_gpus, lambda: sum(len(each.records) for each in datasets))
        experiment.update(device="cpu")
        oracle = ModelTraits.of(trainer.build_model(experiment.cfg)).oracle
        validator = Validator(experiment, trainer)
        validator.prepare()
        experiment.refuse_unused(training=False)

        name, source = next(iter(validator.sources.items()))
        test_set = validation_set(experiment, source)
        fingerprint = digest(_settings(experiment), content_digest(datasets), content_digest([test_set]))[:8]
        self._inspected[key] = _Inspected(fingerprint, results_name(name, oracle), test_set.truth)
        return self._inspected[key]


def _settings(experiment: Experiment) -> dict[str, Any]:
    """All that was set, and the defaults that the model has read. Keys that another row's module adds are left out."""
    defaults, used = as_experiment(get_cfg()).values(), experiment.used_values()
    left_out = [experiment.keys[name] for name in _WITHOUT_EFFECT]
    return {
        key: value
        for key, value in experiment.values().items()
        if key not in left_out and (value != defaults.get(key, ...) or (key in used and key.startswith("MODEL.")))
    }
