"""Write a trained model as one safetensors or ONNX file."""

import argparse
from pathlib import Path

from .options import positive

EXAMPLES = """examples:
  %(prog)s output/mini/v2f --output v2f.safetensors
  %(prog)s output/mini/v2f --output v2f.onnx
  %(prog)s output/mini/v2f --output v2f-int8.onnx --int8 photos/"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a training output folder, a checkpoint or a safetensors export")
    add("--output", type=Path, required=True, metavar="FILE", help="ends in .safetensors or .onnx")
    add(
        "--int8",
        nargs="+",
        metavar="IMAGES",
        help="quantise the ONNX file, calibrated on these images, folders or globs",
    )
    add("--calibration-size", type=positive, default=32, metavar="N", help="how many of them to use (default: 32)")


def run(args: argparse.Namespace) -> int:
    from ..errors import CrowdpedError, require
    from ..files import refuse_to_overwrite

    kind = args.output.suffix.lower()
    if kind not in (".safetensors", ".onnx") or (args.int8 and kind != ".onnx"):
        raise CrowdpedError("--output must end in .safetensors or .onnx, and with --int8 in .onnx.")
    refuse_to_overwrite(args.output, args.model)
    require("detectron2", *["onnx"] * (kind == ".onnx"), *["onnxruntime"] * bool(args.int8))
    from ..inference.model_files import export_safetensors, load_model

    model, card = load_model(args.model)
    if kind == ".safetensors":
        export_safetensors(model, card, args.output)
    else:
        from ..export.onnx_graph import save_onnx, trace

        graph = trace(model, card)
        if args.int8:
            from ..export.quantize import calibration_images, quantize

            graph = quantize(graph, calibration_images(args.int8, args.calibration_size, card))
        save_onnx(graph, card, args.output)
    print(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.0f} MB)")
    return 0
