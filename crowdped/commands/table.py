"""Train the rows of a table over seeds, and print their scores with the spread and the differences.

Finished runs are reused and interrupted ones go on, so the same command can be given again at any time.
"""

import argparse
import sys
from pathlib import Path

from .options import add_import_option, positive

EXAMPLES = """a rows file:
  seeds: 2
  rows:
    - {name: Faster R-CNN, config: mini/faster_rcnn}
    - {name: No refinement, config: mini/crowddet, overrides: {MODEL.CROWDDET.REFINE: false}}
    - {name: Theirs, results: theirs.odgt}

examples:
  %(prog)s rows.yaml
  %(prog)s rows.yaml --num-gpus 8 --import my_head --format latex"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("rows", type=Path, metavar="ROWS", help="a YAML file that lists the rows")
    add("--output", type=Path, default=Path("output/tables"), metavar="DIR", help="default: output/tables")
    add("--format", choices=["markdown", "latex", "csv"], default="markdown", help="to print; all three are written")
    add("--seeds", type=positive, metavar="N", help="runs of every row (default: as the file says, or 1)")
    add("--num-gpus", type=positive, default=1, metavar="N", help="for each run")
    add("--jobs", type=positive, default=1, metavar="N", help="runs at a time, which share the cores and the GPUs")
    add("--finished", action="store_true", help="train nothing, and print the table of the runs that are done")
    add("--tables", nargs="+", default=[], metavar="NAME", help="which of the file's `tables` (default: all)")
    add("--configs", metavar="NAME", help="which of the file's `configs` (default: the first)")
    add("--resamples", type=positive, default=1000, metavar="N", help="for the intervals (default: 1000)")
    add_import_option(parser)
    add("--opts", nargs=argparse.REMAINDER, default=[], help="config overrides for every run; give them last")


def run(args: argparse.Namespace) -> int:
    from ..files import refuse_to_overwrite, write_text
    from ..report.tables.plan import Planner
    from ..report.tables.rows import read_rows
    from ..report.tables.running import run_jobs
    from ..report.tables.table import Table
    from ..report.tables.text import FORMATS

    file = read_rows(args.rows, args.tables, args.configs, args.seeds)
    output = args.output.expanduser()
    stem = "-".join(filter(None, [args.rows.stem, args.configs]))
    paths = {name: output / f"{stem}{suffix}" for name, (suffix, _) in FORMATS.items()}
    for path in paths.values():
        refuse_to_overwrite(path, args.rows)
    planner = Planner(output, file.overrides, args.opts, args.num_gpus)
    tables = {name: Table(rows, planner, file.gt) for name, rows in file.tables.items()}

    jobs = [job for table in tables.values() for job in table.jobs()]
    if not args.finished and (status := run_jobs(jobs, args.imports, args.jobs, args.num_gpus)):
        return status

    scored = {name: table.scores(args.resamples) for name, table in tables.items()}
    texts = {name: as_text(scored) for name, (_, as_text) in FORMATS.items()}
    print(texts[args.format], end="", flush=True)
    for name, path in paths.items():
        write_text(path, texts[name])
    print(f"Wrote {', '.join(map(str, paths.values()))}", file=sys.stderr)
    return 0
