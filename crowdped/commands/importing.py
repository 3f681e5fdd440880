"""The ``--import`` option of every command that builds a model. ``cli.main`` acts on it."""

import argparse


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="your own module or .py file, imported first; its add_config(cfg) adds keys; repeatable",
    )
