"""What happens between training steps: saving, scoring and logging."""

import logging
from dataclasses import replace

from detectron2.engine import HookBase, default_writers

from ..errors import CrowdpedError
from ..weights.card import ModelCard
from ..weights.checkpoints import BEST, RunFolder, checkpoint_card, read_checkpoint, write_checkpoint
from .learner import Learner
from .validation import Validator

logger = logging.getLogger(__name__)

_LOG_PERIOD = 20


class TrainerHook(HookBase):
    trainer: Learner

    def is_due(self, period: int, step: int) -> bool:
        return step + 1 == self.trainer.max_iter or (period > 0 and (step + 1) % period == 0)


class SaveProgress(TrainerHook):
    """Saves periodically, at the end, and when asked to stop. For the first rank only."""

    def __init__(self, folder: RunFolder, card: ModelCard) -> None:
        self.folder = folder
        self.card = card

    def after_step(self) -> None:
        trainer = self.trainer
        if trainer.stopping or self.is_due(trainer.settings.checkpoint_period, trainer.iter):
            self.folder.save_progress(
                trainer.iter, trainer.iter + 1 == trainer.max_iter, self.card, trainer.state_dict()
            )


def _rank(scores: dict[str, float]) -> tuple[float, float]:
    """Lower is better: by MR, then by AP."""
    return scores.get("MR", scores.get("MR_reasonable", 100.0)), -scores.get("AP", 0.0)


class Evaluate(TrainerHook):
    """Scores the model periodically and at the end, and keeps the best one. For every rank."""

    def __init__(self, validator: Validator, folder: RunFolder, card: ModelCard) -> None:
        self.validator = validator
        self.folder = folder
        self.card = card

    def before_train(self) -> None:
        # Checkpoints come before scoring, so a run may have stopped between the two.
        last = self.trainer.start_iter - 1
        if last >= 0 and self.is_due(self.trainer.settings.eval_period, last):
            self.trainer.storage.iter = last
            self._evaluate(last)

    def after_step(self) -> None:
        if not self.trainer.stopping and self.is_due(self.trainer.settings.eval_period, self.trainer.iter):
            self._evaluate(self.trainer.iter)

    def _evaluate(self, step: int) -> None:
        validation = self.validator(self.trainer.result, self.trainer.device)
        if validation is None:
            return
        self.trainer.storage.put_scalars(**validation.scalars, smoothing_hint=False)
        if _rank(validation.scores) < self._best_rank():
            card = replace(self.card, scores=validation.scores, score_threshold=validation.score_threshold)
            write_checkpoint(
                self.folder.path / BEST, card, {"model": self.trainer.result.state_dict(), "iteration": step}
            )

    def _best_rank(self) -> tuple[float, float]:
        """From the best checkpoint itself, so that the two can never disagree."""
        path = self.folder.path / BEST
        try:
            return _rank(checkpoint_card(read_checkpoint(path), path).scores)
        except CrowdpedError:
            return float("inf"), 0.0


class WriteMetrics(TrainerHook):
    """To the log, ``metrics.json`` and TensorBoard. For the first rank only."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def before_train(self) -> None:
        self.folder.drop_metrics_after(self.trainer.start_iter - 1)
        self._writers = default_writers(str(self.folder.path), self.trainer.max_iter)
        for writer in self._writers[1:]:  # a score from before the first step; the log already has it
            writer.write()

    def after_step(self) -> None:
        trainer = self.trainer
        if trainer.stopping or any(
            self.is_due(each, trainer.iter) for each in (_LOG_PERIOD, trainer.settings.eval_period)
        ):
            for writer in self._writers:
                writer.write()

    def after_train(self) -> None:
        for writer in self._writers:
            writer.close()
