"""Options that several commands share."""

import argparse
from pathlib import Path


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def add_annotation_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="the images, if not in a usual place by the annotations"
    )
    parser.add_argument(
        "--category",
        action="append",
        default=[],
        metavar="NAME",
        help="a COCO category that means a person; repeatable",
    )


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--gt", type=Path, required=True, metavar="FILE", help="the truth: .odgt, COCO .json or CityPersons .mat")
    add("--protocol", choices=["crowdhuman", "citypersons"], help="default: the one that the truth's format implies")
    add("--boxes", choices=["full", "visible"], default="full", help="which boxes to score (default: full)")
    add("--iou", type=fraction, default=0.5, help="the overlap that makes a match (default: 0.5)")
    add("--no-clip", action="store_true", help="where no file gives an image's size, leave its boxes unclipped")
    add_annotation_options(parser)
