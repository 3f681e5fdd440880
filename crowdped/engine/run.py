"""What ``crowdped train`` does on each rank."""

import logging
from pathlib import Path

from detectron2.utils import comm

from ..config import Experiment, load_experiment
from ..config.provenance import Origin
from ..config.trained import check_same_constants, follow_checkpoint
from ..errors import CrowdpedError
from ..extensions import imported_extensions
from ..weights.checkpoints import CONFIG, RunFolder
from ..weights.fitting import load_exactly
from ..weights.starting import read_trained_weights
from ..weights.timm_weights import TIMM
from .builders import begin_experiment
from .output import logging_to
from .trainer import Trainer
from .validation import Validator

logger = logging.getLogger(__name__)


def trainer_class() -> type[Trainer]:
    """The subclass that the imported extensions have, if any."""
    names = [each for module in imported_extensions for each in vars(module).values()]
    found = {each for each in (Trainer, *names) if isinstance(each, type) and issubclass(each, Trainer)}
    last = [each for each in found if not any(other is not each and issubclass(other, each) for other in found)]
    if len(last) > 1:
        names = sorted(f"{each.__module__}.{each.__name__}" for each in last)
        raise CrowdpedError(f"The imported modules have several trainers: {', '.join(names)}. Import only one.")
    return last[0]


def train(experiment: Experiment, resume: bool = False) -> bool:
    """Gives False if a signal ended the run early."""
    if not resume:
        RunFolder(experiment.settings.output_dir).refuse_a_run(experiment.keys["output_dir"])
    # A subclass is given a `cfg`, as in Detectron2. Its copy keeps what the command line set.
    experiment = begin_experiment(experiment)
    trainer = trainer_class()(experiment.cfg)
    trainer.resume_or_load(resume)
    trainer.train()
    return not trainer.stopping


def evaluate(experiment: Experiment, resume: bool = False) -> None:
    """Score trained weights under their own settings, but for those that the user has set."""
    experiment, trainer = begin_experiment(experiment), trainer_class()
    if not experiment.settings.test_sets:
        raise CrowdpedError(f"There is nothing to evaluate on: {experiment.keys['test_sets']} is empty.")
    stored = read_trained_weights(_weights_to_evaluate(experiment, resume))
    with logging_to(RunFolder(experiment.settings.output_dir).path):
        logger.info("Evaluating %s", stored.path)
        follow_checkpoint(experiment, stored)
        model, card = trainer.build_model(experiment.cfg), trainer.build_card(experiment.cfg)
        check_same_constants(experiment, model, stored)
        load_exactly(model, stored.state, stored.path)
        validator = experiment.cache["validator"] = Validator(experiment, trainer)
        validator.about |= {"weights": str(stored.path), "step": stored.step, "model": card.model}
        validator.prepare()
        experiment.refuse_unused(training=False)
        results = trainer.test(experiment.cfg, model)
        if comm.is_main_process():
            validator.check_expected(results)


def _weights_to_evaluate(experiment: Experiment, resume: bool) -> str:
    """Those on the command line. A config's own are passed over where they are what its run started from."""
    weights, origin = experiment.settings.weights, experiment.origin_of("weights")
    folders = [RunFolder(experiment.settings.output_dir)]
    if experiment.path is not None and experiment.path.name == CONFIG:  # the run may have moved since
        folders.insert(0, RunFolder(experiment.path.parent))
    run = next((folder for folder in folders if folder.holds_a_run()), None)
    if run is None or (origin == Origin.FINAL and not resume):
        return weights
    if resume and (latest := run.read_latest()):
        return str(latest[0])
    may_be_trained = weights and not weights.startswith(TIMM)
    if may_be_trained and _resolved(weights).is_relative_to(run.path.resolve()):
        return weights
    if may_be_trained and origin.is_own and not _started_from(run, weights):
        return weights
    return str(run.best_weights())


def _resolved(weights: str) -> Path:
    return Path(weights).expanduser().resolve()


def _started_from(run: RunFolder, weights: str) -> bool:
    saved = run.path / CONFIG
    return saved.exists() and _resolved(load_experiment(saved).settings.weights) == _resolved(weights)
