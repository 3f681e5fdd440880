"""The benchmarks' data sets, by name."""

import os
from pathlib import Path

from ..errors import CrowdpedError

_LAYOUTS = {
    "crowdhuman": """\
        annotation_train.odgt
        annotation_val.odgt
        Images/                   the .jpg files of both splits, from https://www.crowdhuman.org""",
    "citypersons": """\
        annotations/anno_train.mat
        annotations/anno_val.mat
        leftImg8bit/train/<city>/  from https://www.cityscapes-dataset.com
        leftImg8bit/val/<city>/""",
}
_ANNOTATIONS = {"crowdhuman": "annotation_{}.odgt", "citypersons": "annotations/anno_{}.mat"}
BUILTIN = {f"{family}_{split}": (family, split) for family in _LAYOUTS for split in ("train", "val")}


def builtin_annotations(name: str) -> Path:
    family, split = BUILTIN[name]
    root = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser() / family
    path = root / _ANNOTATIONS[family].format(split)
    for candidate in (path, path.with_name(path.name + ".gz")):
        if candidate.is_file():
            return candidate
    raise CrowdpedError(
        f"The data set {family}_{split} needs {path}, which does not exist. The expected layout is:\n\n"
        f"    $DETECTRON2_DATASETS/{family}/    ($DETECTRON2_DATASETS defaults to ./datasets)\n{_LAYOUTS[family]}\n"
    )
