"""Resume a run only as the experiment that it was. A change is applied and logged if it is safe, else refused."""

import json
import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..config import Experiment, load_experiment
from ..config.experiment import ABSENT, shown
from ..config.migration import has_gbs_losses, migrated, with_ready_model_renamed
from ..config.settings import REFERENCES
from ..errors import CrowdpedError
from ..weights.card import METADATA_KEY, ModelCard
from ..weights.checkpoints import CONFIG

logger = logging.getLogger(__name__)

# By the name of a setting, or by how a key starts.
_RATE = (
    *("lr", "lr_schedule", "lr_steps", "warmup_iters"),
    *("SOLVER.GAMMA", "SOLVER.WARMUP_", "lr_multiplier.", "optimizer.params.base_lr"),
)
_DATA = ("train_sets", "train_images", "train_boxes", "person_categories")  # safe if what they load is the same
_SAFE = (
    *(*_RATE, *REFERENCES, "max_iter", "epochs", "max_iter_range", "max_grad_norm", "expected_results"),
    *("output_dir", "device", "amp", "cudnn_benchmark", "num_workers", "dataloader.train.num_workers", "train.ddp."),
    *("test_sets", "test_images", "test_boxes", "min_size_test", "max_size_test"),
    *("dataloader.test.", "dataloader.evaluator"),
    *("eval_period", "checkpoint_period", "checkpoints_kept", "log_period", "train.hooks"),
)


@dataclass
class RunRecord:
    """What a checkpoint says of its run. One from release 0.1.0 says nothing, so its saved config stands in."""

    values: dict[str, Any]
    inherited: list[str] | None = None  # the keys among them that the user had not set
    base: str | None = None  # the output folder of the recipe that they came from, which serves as its name
    data: str | None = None  # the training sets' digest

    @classmethod
    def of(cls, experiment: Experiment, data: str | None) -> "RunRecord":
        values = experiment.used_values()
        inherited = [key for key in values if not experiment.ledger.origin(key).is_own]
        return cls(values, inherited, experiment.before("output_dir"), data)

    def to_json(self) -> str:
        return json.dumps(asdict(self))


class Resumption:
    def __init__(self, experiment: Experiment, path: Path, checkpoint: dict[str, Any]) -> None:
        if "batch_size" not in checkpoint:
            raise CrowdpedError(
                f"{path} was not saved by crowdped's trainer, so it cannot be resumed. Give it as "
                f"{experiment.keys['weights']}, with another {experiment.keys['output_dir']}."
            )
        self.experiment, self.path, self.checkpoint = experiment, path, checkpoint
        if "run" in checkpoint:
            self.earlier = RunRecord(**migrated(json.loads(checkpoint["run"])))
            self.earlier.values = with_ready_model_renamed(self.earlier.values)
        elif has_gbs_losses(ModelCard.from_json(checkpoint.get(METADATA_KEY), path).model):
            raise CrowdpedError(
                f"{path} is from crowdped 0.1.0, whose Gaussian Balanced Sampling had another loss, so the run cannot "
                f"be resumed. Its weights still open: give them as {experiment.keys['weights']} to a shipped config "
                f"such as mini/gbs, with another {experiment.keys['output_dir']}."
            )
        else:
            saved = path.with_name(CONFIG)
            values = load_experiment(saved).values() if saved.exists() else experiment.values()
            self.earlier = RunRecord(values | {experiment.keys["batch_size"]: checkpoint["batch_size"]})
        self.changes: dict[str, str] = {}

    def _among(self, key: str, names: Iterable[str]) -> bool:
        keys = self.experiment.keys
        return any(key == keys[name] if name in keys else key.startswith(name) for name in names)

    def _earlier_values(self) -> dict[str, Any]:
        """A LazyConfig leaves out the keys that have their defaults, so a new one is a change too."""
        added = self.experiment.values() if self.experiment.kind == "lazy" else ()
        return dict.fromkeys(added, ABSENT) | self.earlier.values

    def follow_the_run(self) -> None:
        """Before the schedule is fitted. The run keeps its values where a newer release has changed their defaults."""
        experiment, earlier, keys = self.experiment, self.earlier, self.experiment.keys
        key = experiment.architecture_key
        if earlier.values.get(key) != experiment.values()[key]:
            self._refuse([f"{key} was {shown(earlier.values.get(key, ABSENT))}, and is {experiment.values()[key]!r}"])
        if experiment.settings.seed < 0:
            experiment.adjust(seed=self.checkpoint["seed"])
        if not experiment.origin_of("weights").is_own and keys["weights"] in earlier.values:
            experiment.assign({keys["weights"]: earlier.values[keys["weights"]]})
        if earlier.base in (None, experiment.before("output_dir")):
            current = experiment.values()
            stored = {
                key: value
                for key, value in self._earlier_values().items()
                if earlier.inherited is None or value is ABSENT or key in earlier.inherited
                if not self._among(key, (*_SAFE, "batch_size", "ema_decay", "seed"))
                if experiment.kind == "lazy" or key in current
            }
            experiment.adopt(stored, "the run")

    def check_config(self) -> None:
        """After the schedule is fitted, and before anything is built."""
        settings, keys, current = self.experiment.settings, self.experiment.keys, self.experiment.values()
        self.changes = {
            key: f"{key} was {shown(value)}, and is {shown(current.get(key, ABSENT))}"
            for key, value in self._earlier_values().items()
            if value != current.get(key, ABSENT) and (key in current or self.experiment.kind == "lazy")
        }
        self._refuse([text for key, text in self.changes.items() if not self._among(key, (*_SAFE, *_DATA))])
        if (done := self.checkpoint["iteration"] + 1) > settings.max_iter:
            self._refuse([f"it has taken {done} steps, and {keys['max_iter']} is {settings.max_iter}"])
        if done == settings.max_iter:
            late = [
                key for key in self.changes if self._among(key, _RATE) and self.experiment.ledger.origin(key).is_own
            ]
            self._refuse([f"{self.changes[key]}, but no step is left to apply it to" for key in late])

    def check_parts(self, data: str | None, rate_follows_config: bool) -> None:
        """Once the training data is read and the scheduler built."""
        if not rate_follows_config:  # any other scheduler gets its rates back from the checkpoint
            self._refuse(self._changed(_RATE))
        if data is None or self.earlier.data is None:
            self._refuse(self._changed(_DATA))
        elif data != self.earlier.data:
            self._refuse(["the training data has other images or labels", *self._changed(_DATA)])

    def log_changes(self) -> None:
        logger.info("Resuming from %s", self.path)
        for key, text in self.changes.items():
            if not self._among(key, REFERENCES):
                logger.info("Changed since then: %s.", text)

    def _changed(self, names: Iterable[str]) -> list[str]:
        return [text for key, text in self.changes.items() if self._among(key, names)]

    def _refuse(self, differences: list[str]) -> None:
        if differences:
            folder, keys = self.path.parent, self.experiment.keys
            raise CrowdpedError(
                f"This config does not fit the run in {folder}: {'; '.join(differences)}. Resume it as it was with "
                f"--config-file {folder / CONFIG}, or start from its weights in another {keys['output_dir']}."
            )
