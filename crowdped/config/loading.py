"""Open a config of either kind."""

from collections.abc import Sequence
from pathlib import Path

from ..shipped import find_config
from .experiment import Experiment
from .lazy_experiment import LazyExperiment
from .yaml_experiment import YamlExperiment
from .yaml_files import load_config, parse_overrides


def load_experiment(name: str | Path, overrides: Sequence[str] = ()) -> Experiment:
    path = find_config(name)
    if path.suffix == ".py" or b"_target_:" in path.read_bytes():  # the second is a saved LazyConfig
        return LazyExperiment(path, overrides)
    return YamlExperiment(load_config(path, overrides), parse_overrides(overrides))
