"""What several test files use."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
import torch
from detectron2.structures import Boxes, Instances

from crowdped import CrowdpedError
from crowdped.cli import main
from crowdped.config import load_experiment
from crowdped.extensions import import_extension, imported_extensions

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public test data is not beside the checkout")
ENV = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
    "OMP_NUM_THREADS": "1",
}

# A ResNet-50 a few channels wide, which trains from scratch in seconds.
TINY = {
    "MODEL.WEIGHTS": "",
    "MODEL.DEVICE": "cpu",
    "MODEL.BACKBONE.FREEZE_AT": 0,
    "MODEL.RESNETS.DEPTH": 50,
    "MODEL.RESNETS.NORM": "BN",
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 8,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 16,
    "MODEL.RESNETS.WIDTH_PER_GROUP": 4,
    "MODEL.FPN.OUT_CHANNELS": 32,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 32,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 32,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 50,
    "MODEL.RETINANET.NUM_CONVS": 1,
    "MODEL.ONE_TO_ONE.NUM_CONVS": 1,
    "MODEL.ONE_TO_ONE.NORM_GROUPS": 4,
    "INPUT.MIN_SIZE_TRAIN": 96,
    "INPUT.MIN_SIZE_TEST": 96,
    "INPUT.MAX_SIZE_TEST": 256,
    "DATALOADER.NUM_WORKERS": 0,
    "SOLVER.AMP.ENABLED": False,
    "SOLVER.IMS_PER_BATCH": 2,
    "SOLVER.BASE_LR": 0.002,
    "SOLVER.WARMUP_ITERS": 0,
    "SOLVER.MAX_ITER": 4,
    "SEED": 0,
}

# Lines that cut lazy/v2f_R50 down to the ResNet's stem, four channels wide.
NARROW_LAZY_V2F = """
_detector = model.detector
_detector.backbone.bottom_up.stem.update(out_channels=4, norm="BN")
_detector.backbone.bottom_up.stages.update(depth=18)
del _detector.backbone.bottom_up.stages.stride_in_1x1
_detector.backbone.bottom_up.update(out_features=["stem"], freeze_at=0)
_detector.backbone.update(in_features=["stem"], out_channels=4, top_block=None)
_detector.proposal_generator.update(in_features=["p2"], pre_nms_topk=[100, 100], post_nms_topk=[20, 20])
_detector.proposal_generator.head.in_channels = 4
_detector.proposal_generator.anchor_generator.update(sizes=[[16]], strides=[4])
model.fen.epm.dim = 8
for _head in (_detector.roi_heads, model.fen):
    _head.pooler.update(in_features=["p2"], strides=[4])
    _head.box_head.input_shape.channels = 4
    _head.box_head.fc_dims = [8]
dataloader.train.augmentations.min_sizes = [64]
dataloader.test.min_size = 64
dataloader.num_workers = 0
train.update(init_checkpoint="", device="cpu", seed=0)
train.amp.enabled = False
"""


def words(overrides):
    return [str(word) for pair in overrides.items() for word in pair]


def tiny_experiment(config, overrides=None):
    torch.manual_seed(0)
    return load_experiment(config, words(TINY | (overrides or {})))


def tiny_model(config, overrides=None):
    return tiny_experiment(config, overrides).build_model()


@cache
def _used_by(config, overrides):
    try:
        experiment = load_experiment(config, words(TINY | dict(overrides)))
        experiment.build_model()
    except CrowdpedError:  # the test expects that error from the command
        return _used_by(config, ()) if overrides else TINY
    return experiment.used_values()


def tiny_for(config, overrides=None):
    """TINY without the keys of other families, which training would refuse."""
    changes = [(k, str(v)) for k, v in (overrides or {}).items() if k.startswith("MODEL.") and k != "MODEL.WEIGHTS"]
    used = _used_by(config, tuple(changes))
    return {key: value for key, value in TINY.items() if key in used or not key.startswith("MODEL.")}


def train_arguments(config, data, output, overrides=None, flags=()):
    paths = {"DATASETS.TRAIN": data / "annotation_train.odgt", "DATASETS.TEST": data / "annotation_val.odgt"}
    settings = tiny_for(config, overrides) | paths | {"OUTPUT_DIR": output} | (overrides or {})
    return ["train", "--config-file", config, *flags, *words(settings)]


@contextmanager
def extended_by(names=()):
    """These extensions, and any that are imported inside, are forgotten afterwards."""
    before = len(imported_extensions)
    try:
        for name in names:
            import_extension(name)
        yield
    finally:
        del imported_extensions[before:]


def crowdped(*arguments):
    """Run a command in this process, and give its exit status."""
    with extended_by():
        return main([str(argument) for argument in arguments])


def python(*arguments, **options):
    """Run Python in another process."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, **{"env": ENV, "text": True, "capture_output": True, "timeout": 240} | options)


def boxes(*rows):
    return torch.tensor(rows, dtype=torch.float32).reshape(-1, 4)


def sample(full=(), visible=None, ignore=(), size=(96, 128), seed=0):
    full = torch.as_tensor(full, dtype=torch.float32).reshape(-1, 4)
    people = Instances(size, gt_boxes=Boxes(full), gt_visible_boxes=Boxes(full if visible is None else boxes(*visible)))
    people.gt_classes = torch.zeros(len(full), dtype=torch.long)
    image = torch.randint(256, (3, *size), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))
    return {"image": image, "instances": people, "ignore_boxes": Boxes(boxes(*ignore)), "file_name": f"{seed}.jpg"}


def two_people():
    return sample([[10, 10, 50, 90], [60, 20, 100, 120]], [[10, 10, 50, 50], [60, 20, 100, 96]], [[100, 0, 128, 30]])


class FixedProposals(torch.nn.Module):
    def __init__(self, proposals):
        super().__init__()
        self.proposals = proposals

    def forward(self, images, features, targets=None):
        return [Instances(size, proposal_boxes=Boxes(self.proposals)) for size in images.image_sizes], {}


def random_boxes(count, generator, span=100.0, largest=40.0):
    corner = torch.rand(count, 2, generator=generator) * span
    return torch.cat([corner, corner + 2 + torch.rand(count, 2, generator=generator) * largest], dim=1)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def saved_weights(path):
    return torch.load(path, weights_only=True)["model"]


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
