"""Draw a data set's annotations as the model will see them."""

import argparse
from pathlib import Path

from .options import add_import_option, positive

EXAMPLES = """Full boxes are solid, visible boxes dashed and ignore regions grey.

examples:
  %(prog)s --config-file mini/v2f --output seen
  %(prog)s --config-file mini/v2f --output seen DATASETS.TRAIN train.json
  %(prog)s --config-file mini/gbs --output seen --matching output/mini/gbs"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-file", required=True, metavar="FILE", help="whose training data and augmentations to show")
    add("--output", type=Path, required=True, metavar="DIR")
    add("--count", type=positive, default=20, metavar="N", help="how many images (default: 20)")
    add("--test", action="store_true", help="show the test sets, without augmentation")
    add("--matching", metavar="MODEL", help="show this one-to-one model's response map, negatives and matched points")
    add_import_option(parser)
    add("opts", nargs=argparse.REMAINDER, help="config overrides, as for training")


def run(args: argparse.Namespace) -> int:
    from ..config import load_experiment
    from ..jobs.browse import browse

    paths = browse(load_experiment(args.config_file, args.opts), args.output, args.count, args.test, args.matching)
    print(f"{len(paths)} pictures are in {args.output}")
    return 0
