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


def add_rotate_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rotate",
        type=int,
        choices=[0, 90, 180, 270],
        default=0,
        help="turn every picture clockwise by this many degrees first, for a camera mounted on its side",
    )


def add_annotation_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="the images, if not in a usual place by the annotations"
    )
    parser.add_argument(
        "--category",
        action="append",
        default=[],
        metavar="NAME",
        help="a category that means a person, by name or number; repeatable",
    )


def add_import_option(parser: argparse.ArgumentParser) -> None:
    """``cli.main`` acts on it."""
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="your own module or .py file, imported first; its add_config(cfg) adds keys; repeatable",
    )
