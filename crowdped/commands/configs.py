"""List the shipped configs."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--paths", action="store_true", help="print where each one is")


def run(args: argparse.Namespace) -> int:
    from ..shipped import SHIPPED, shipped_configs

    for name in shipped_configs():
        print(Path(SHIPPED, name) if args.paths else name)
    return 0
