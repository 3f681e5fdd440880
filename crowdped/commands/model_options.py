"""The options of the commands that run a model over images and video."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .options import add_annotation_options, add_import_option, positive

if TYPE_CHECKING:
    from ..jobs.job import Inputs
    from ..tracking.detector import Detector


def positive_number(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def add_inputs(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="*" if optional else "+",
        metavar="INPUT",
        help="an image, a video, a folder, a glob, a data set, an RTSP or HTTP address, or a camera's number",
    )
    add("--output", type=Path, required=True, metavar="DIR")
    add("--fps", type=positive_number, metavar="RATE", help="take each folder of images for the frames of a video")
    add_annotation_options(parser)
    add_import_option(parser)


def add_model_and_inputs(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument(
        "model",
        nargs="?" if optional else None,
        metavar="MODEL",
        help="pretrained/fast, pretrained/accurate, a training output folder or an export",
    )
    add_inputs(parser, optional)

    add = parser.add_argument_group("the model").add_argument
    add("--size", type=positive, metavar="PIXELS", help="the shorter side that it sees (default: the model's own)")
    add(
        "--tiles",
        choices=["auto", "on", "off"],
        default="auto",
        help="look closer, in tiles (default: auto, at strips and at crowds of small people)",
    )
    add("--detector", metavar="NAME", help="for pretrained/fen: another COCO detector on Hugging Face, or a folder")
    add("--config-file", metavar="FILE", help="for a checkpoint from another trainer: the config it was trained with")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--fp32", action="store_true", help="do not use 16-bit arithmetic")


def read_inputs(args: argparse.Namespace) -> "Inputs":
    from ..jobs.job import Inputs

    return Inputs(args.inputs, args.images, args.category, args.fps)


def load_detector(args: argparse.Namespace, part_scores: bool = False) -> "Detector":
    from ..runtime.allocator import reuse_freed_memory
    from ..tracking.detector import Detector

    reuse_freed_memory()
    return Detector.load(
        args.model,
        score_threshold=args.threshold,
        device=args.device,
        fp32=args.fp32,
        part_scores=part_scores,
        size=args.size,
        tiles=args.tiles,
        detector=args.detector,
        config=args.config_file,
    )
