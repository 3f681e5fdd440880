from functools import cache

import pytest
import torch
from detectron2.utils.events import EventStorage
from footage import blocks, predict_blocks  # noqa: F401
from helpers import crowdped, train_arguments

from crowdped.synthetic.figures import write_crowds


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """As in the tests' subprocesses, so that results agree to the bit. Tiny models gain nothing from more."""
    torch.set_num_threads(1)


@pytest.fixture
def storage():
    with EventStorage() as events:
        yield events


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Drawn crowds in CrowdHuman's layout, with an odd number of validation images."""
    root = tmp_path_factory.mktemp("datasets") / "crowdhuman"
    for split, count in (("train", 24), ("val", 7)):
        write_crowds(root, split, count=count, size=(160, 120), max_people=8)
    return root


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    """The output folder of a briefly trained tiny model, by the name of its mini config."""

    @cache
    def folder(name):
        output = tmp_path_factory.mktemp(name)
        overrides = {"SOLVER.MAX_ITER": 60, "SOLVER.BASE_LR": 0.004, "SOLVER.BACKBONE_LR_FACTOR": 1}
        assert crowdped(*train_arguments(f"mini/{name}", data, output, overrides)) == 0
        return output

    return folder
