"""Write a trained model as one safetensors or ONNX file."""

import argparse
from pathlib import Path

from .options import add_import_option, positive

EXAMPLES = """examples:
  %(prog)s output/mini/v2f --output v2f.safetensors
  %(prog)s pretrained/fast --output fast.onnx
  %(prog)s output/mini/v2f --output v2f-int8.onnx --int8 photos/"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="pretrained/fast, a training output folder, a checkpoint or a safetensors file")
    add("--output", type=Path, required=True, metavar="FILE", help="ends in .safetensors or .onnx")
    add("--dense", action="store_true", help="for a one-pass model: an ONNX graph with a batch axis and no NMS in it")
    add("--fixed-size", type=positive, nargs=2, metavar=("WIDTH", "HEIGHT"), help="a dense graph for this size alone")
    add(
        "--int8",
        nargs="+",
        metavar="IMAGES",
        help="quantise the ONNX file, calibrated on these images, folders or globs",
    )
    add("--calibration-size", type=positive, default=32, metavar="N", help="how many of them to use (default: 32)")
    add("--config-file", metavar="FILE", help="for a checkpoint that another trainer wrote, its config")
    add_import_option(parser)


def run(args: argparse.Namespace) -> int:
    from ..errors import CrowdpedError, require
    from ..files import refuse_to_overwrite
    from ..shipped import find_model

    kind = args.output.suffix.lower()
    dense = args.dense or args.fixed_size
    if kind not in (".safetensors", ".onnx") or ((args.int8 or dense) and kind != ".onnx"):
        raise CrowdpedError("--output must end in .safetensors or .onnx. --int8, --dense and --fixed-size need .onnx.")
    refuse_to_overwrite(args.output, find_model(args.model))
    require("detectron2", *["onnx", "onnxruntime"] * (kind == ".onnx"))
    from ..config.trained import read_model

    model, card = read_model(args.model, args.config_file)
    if kind == ".safetensors":
        from ..export.tensor_file import export_safetensors

        export_safetensors(model, card, args.output)
    else:
        from ..export.dense_graph import trace_dense
        from ..export.onnx_graph import save_onnx, trace

        graph, card = trace_dense(model, card, args.fixed_size) if dense else (trace(model, card), card)
        if args.int8:
            from ..export.quantize import checked_int8

            graph, card, agreement = checked_int8(graph, card, args.int8, args.calibration_size)
            print(f"It agrees with the original to AP {agreement:.1f}")
        save_onnx(graph, card, args.output)
    print(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.0f} MB)")
    return 0
