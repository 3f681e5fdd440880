"""The ``crowdped`` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from .errors import CrowdpedError, without_passwords
from .extensions import import_extension
from .version import __version__

COMMANDS = (
    "train",
    "predict",
    "count",
    "label",
    "adapt",
    "score",
    "report",
    "table",
    "export",
    "browse",
    "compose",
    "configs",
    "demo",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_passwords(message))  # it repeats a misplaced argument, which may be a camera's address


def _set_up(parser: argparse.ArgumentParser, name: str) -> None:
    command: Any = import_module(f".commands.{name}", __package__)
    parser.description, parser.epilog = command.__doc__, getattr(command, "EXAMPLES", None)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.set_defaults(run=command.run)
    command.add_arguments(parser)


def main(argv: Sequence[str] | None = None, command: str | None = None) -> int:
    """With ``command``, the arguments are that subcommand's alone."""
    if command:
        parser = _Parser()
        _set_up(parser, command)
    else:
        parser = _Parser(prog="crowdped", description="Find people in crowds.")
        parser.add_argument("--version", action="version", version=__version__)
        commands = parser.add_subparsers(required=True, metavar="COMMAND")
        for name in COMMANDS:
            summary = (import_module(f".commands.{name}", __package__).__doc__ or "").splitlines()[0]
            _set_up(commands.add_parser(name, help=summary), name)
    args = parser.parse_args(argv)
    warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")  # limits.py has our own limit
    try:
        for name in getattr(args, "imports", ()):
            import_extension(name)
        return args.run(args)
    except (CrowdpedError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("Error: The input does not fit in memory. Of result files, leave out the weakest boxes.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
