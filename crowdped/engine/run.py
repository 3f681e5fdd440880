"""One rank's training or evaluation run, from the config to the last checkpoint."""

import fcntl
import logging
import secrets
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

import torch
from detectron2.engine.hooks import IterationTimer
from detectron2.utils import comm
from detectron2.utils.logger import setup_logger
from torch import nn

from ..config import Experiment
from ..config.experiment import Settings
from ..data.catalog import Record, load_dataset
from ..data.loader import train_batches
from ..data.mapper import TrainMapper
from ..errors import CrowdpedError
from ..files import write_text
from ..runtime.traits import ModelTraits
from ..runtime.tuning import checked_device
from ..version import __version__
from ..weights.card import ModelCard
from ..weights.checkpoints import RunFolder
from ..weights.starting import TIMM, load_exactly, load_weights
from .hooks import Evaluate, SaveProgress, WriteMetrics
from .learner import Learner
from .scaling import scale_schedule
from .validation import Validator

logger = logging.getLogger(__name__)


def evaluate(experiment: Experiment, resume: bool = False) -> None:
    """Score the configured weights or, if they are not trained ones, the best in the output folder."""
    settings = experiment.settings
    folder, device, weights = RunFolder(settings.output_dir), _rank_device(settings), settings.weights
    if not settings.test_sets:
        raise CrowdpedError(f"There is nothing to evaluate on: {experiment.keys['test_sets']} is empty.")
    if resume and (latest := folder.read_latest()):
        weights = str(latest[0])
    elif folder.holds_a_run() and "weights" not in experiment.overridden and not _is_local(weights):
        weights = str(folder.best_weights())
    model = experiment.build_model()
    load_weights(model, weights, settings.image_format, trained_only=True)
    validator = Validator(settings)
    with _logging_to(folder):
        logger.info("Evaluating %s", weights)
        validator(model, device)


def train(experiment: Experiment, resume: bool = False) -> bool:
    """Gives False if a SIGTERM ended the run early."""
    folder = RunFolder(experiment.settings.output_dir)
    if folder.holds_a_run() and not resume:
        raise CrowdpedError(
            f"{folder.path} already holds a run. Add --resume to continue it, "
            f"or set {experiment.keys['output_dir']} to another folder."
        )
    with _locked(folder) if comm.is_main_process() else nullcontext(), _logging_to(folder):
        logger.info(scale_schedule(experiment, comm.get_world_size()))
        latest = folder.read_latest() if resume else None
        if len(set(comm.all_gather(latest and latest[1].get("iteration")))) > 1:
            raise CrowdpedError(f"The ranks see different checkpoints in {folder.path}. It must be on a shared drive.")
        experiment.update(seed=_agreed_seed(experiment.settings, latest))
        settings = experiment.settings
        torch.manual_seed(settings.seed)
        torch.backends.cudnn.benchmark = settings.cudnn_benchmark

        model = experiment.build_model()
        records, validator = _training_records(settings, model), Validator(settings)
        trainer = _start(experiment, model, latest)
        del latest
        card = ModelCard(
            experiment.describe_model(), settings.image_format, settings.min_size_test, settings.max_size_test
        )
        main = comm.is_main_process()
        trainer.register_hooks(
            [
                IterationTimer(),
                SaveProgress(folder, card) if main else None,
                Evaluate(validator, folder, card) if validator.datasets else None,
                WriteMetrics(folder) if main else None,
            ]
        )
        if main:
            write_text(folder.path / "config.yaml", experiment.dump())
        logger.info(
            "crowdped %s, torch %s: steps %d to %d on %s in %s, seed %d, %d training images",
            *(__version__, torch.__version__, trainer.start_iter, settings.max_iter),
            *(trainer.device, str(trainer.dtype).removeprefix("torch."), settings.seed, len(records)),
        )
        batches = train_batches(
            records,
            TrainMapper(experiment.build_augmentations(), settings.image_format),
            total_batch_size=settings.batch_size,
            seed=settings.seed,
            steps=range(trainer.start_iter, settings.max_iter),
            num_workers=settings.num_workers,
        )
        previous = signal.signal(signal.SIGTERM, lambda *_: setattr(trainer, "stop_requested", True))
        try:
            with closing(batches):
                trainer.fit(batches)
            comm.synchronize()
        finally:
            signal.signal(signal.SIGTERM, previous)
        if trainer.stopping:
            logger.info("Stopped by SIGTERM after step %d. Continue with --resume.", trainer.iter)
        return not trainer.stopping


def _is_local(weights: str) -> bool:
    return bool(weights) and not weights.startswith((TIMM, "detectron2://", "http"))


def _rank_device(settings: Settings) -> torch.device:
    device = checked_device(settings.device)
    if device.type == "cuda" and device.index is not None and comm.get_world_size() == 1:
        torch.cuda.set_device(device)
    return torch.device("cuda", torch.cuda.current_device()) if device.type == "cuda" else device


def _agreed_seed(settings: Settings, latest: tuple[Any, dict[str, Any]] | None) -> int:
    if latest and "seed" in latest[1]:
        return latest[1]["seed"]
    return settings.seed if settings.seed >= 0 else comm.all_gather(secrets.randbelow(2**31))[0]


def _training_records(settings: Settings, model: nn.Module) -> list[Record]:
    datasets = [load_dataset(name, settings.train_images, settings.person_categories) for name in settings.train_sets]
    records = [record for dataset in datasets for record in dataset.records]
    people = [each for record in records for each in record.get("annotations", []) if not each.get("iscrowd")]
    if not people:
        raise CrowdpedError(f"There are no people to learn from in the training data {settings.train_sets}.")
    if ModelTraits.of(model).gives_visible_boxes and all(p.get("vis_bbox", p["bbox"]) == p["bbox"] for p in people):
        raise CrowdpedError(
            "The training data has one box a person, so there is nothing for the FEN to learn. Train a model with one "
            "box, such as mini/gbs or mini/faster_rcnn, or make crowds with both boxes from COCO masks: "
            "see `crowdped compose --help`."
        )
    return records


def _start(experiment: Experiment, model: nn.Module, latest: tuple[Any, dict[str, Any]] | None) -> Learner:
    settings = experiment.settings
    if latest is None:
        load_weights(model, settings.weights, settings.image_format)
        return Learner(experiment, model, _rank_device(settings))
    path, checkpoint = latest
    if checkpoint.get("batch_size") != settings.batch_size:
        raise CrowdpedError(
            f"{path} was trained with the batch size {checkpoint.get('batch_size')}, and its steps mean nothing at "
            f"{settings.batch_size}. Resume it with the same {experiment.keys['batch_size']}."
        )
    logger.info("Resuming from %s", path)
    load_exactly(model, checkpoint["model"], path)
    trainer = Learner(experiment, model, _rank_device(settings))
    trainer.load_state_dict(checkpoint)
    return trainer


@contextmanager
def _locked(folder: RunFolder) -> Iterator[None]:
    folder.path.mkdir(parents=True, exist_ok=True)
    with open(folder.path / ".lock", "w") as lock:
        with suppress(OSError):  # some cluster file systems have no locks
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise CrowdpedError(f"Another run is writing to {folder.path}.") from None
        for leftover in folder.path.glob(".partial-*"):
            leftover.unlink()
        yield


@contextmanager
def _logging_to(folder: RunFolder) -> Iterator[None]:
    """To the terminal and ``log.txt``, from the first rank."""
    loggers = [setup_logger(distributed_rank=comm.get_rank(), name=name) for name in ("detectron2", "crowdped")]
    logging.getLogger("detectron2.data.common").setLevel(logging.WARNING)
    if not comm.is_main_process():
        yield
        return
    folder.path.mkdir(parents=True, exist_ok=True)
    with closing(logging.FileHandler(folder.path / "log.txt", encoding="utf-8")) as handler:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S"))
        for each in loggers:
            each.addHandler(handler)
        try:
            yield
        except CrowdpedError as error:
            handler.emit(logging.makeLogRecord({"msg": f"Error: {error}"}))  # the terminal gets it from the caller
            raise
        finally:
            for each in loggers:
                each.removeHandler(handler)
