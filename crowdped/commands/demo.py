"""Train a small model on crowds of drawn figures, score it and draw its results. Needs no data set."""

import argparse
from pathlib import Path

from .options import positive

_SIZE, _TRAIN_IMAGES, _VAL_IMAGES, _MAX_PEOPLE, _PICTURES = (384, 288), 800, 100, 24, 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", choices=["v2f", "gbs", "best"], default="v2f", help="which mini config (default: v2f)")
    add("--output", type=Path, default=Path("output/demo"), metavar="DIR", help="default: output/demo")
    add("--steps", type=positive, default=800, metavar="N", help="of training (default: 800)")


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from ..config import load_experiment
    from ..engine.run import train
    from ..jobs.browse import browse
    from ..media.images import write_image
    from ..synthetic.crowds import annotation_file
    from ..synthetic.figures import write_crowds
    from ..tracking.detector import Detector

    data, folder = args.output / "data", args.output / args.model
    for split, count in (("train", _TRAIN_IMAGES), ("val", _VAL_IMAGES)):
        if not annotation_file(data, split).exists():
            write_crowds(data, split, count=count, size=_SIZE, max_people=_MAX_PEOPLE)

    experiment = load_experiment(f"mini/{args.model}", ["INPUT.MIN_SIZE_TRAIN", str(_SIZE[1])])
    experiment.update(
        output_dir=str(folder),
        train_sets=[str(annotation_file(data, "train"))],
        test_sets=[str(annotation_file(data, "val"))],
        min_size_test=_SIZE[1],
        max_iter=args.steps,
        warmup_iters=args.steps // 20,
        seed=0,
    )
    if not train(experiment, resume=True):
        return 1

    detector, pictures = Detector.load(folder), folder / "pictures"
    for path in sorted(data.glob("Images/val_*.jpg"))[:_PICTURES]:
        write_image(pictures / f"{path.stem}.png", np.asarray(detector(path).draw()))
    if args.model == "gbs":
        browse(experiment, pictures, count=4, test=True, matching=str(folder))
    scores = "  ".join(f"{name} {value:.1f}" for name, value in detector.card.scores.items())
    print(
        f"\nOn {_VAL_IMAGES} drawn crowds that it has not seen: {scores}\n"
        "This model knows only drawn figures. For real photos and video, run:\n"
        "    crowdped predict pretrained/fast photos/ --output found\n"
        f"The pictures are in {pictures} (full boxes solid, visible boxes dashed).\n"
        "To train on real data, put CrowdHuman in datasets/crowdhuman (docs/data.md) and run:\n"
        f"    python train_net.py --config-file configs/crowdhuman/{args.model}_R50.yaml --num-gpus 8"
    )
    return 0
