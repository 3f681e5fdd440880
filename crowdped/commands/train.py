"""Train or evaluate a model."""

import argparse
import signal
from functools import partial

from ..extensions import import_extension
from .options import add_import_option

EXAMPLES = """examples:
  %(prog)s --config-file mini/v2f
  %(prog)s --config-file configs/crowdhuman/v2f_R50.yaml --num-gpus 8
  %(prog)s --config-file mini/gbs DATASETS.TRAIN train.json DATASETS.TEST val.json OUTPUT_DIR output/mine
  %(prog)s --config-file lazy/v2f_R50.py --eval-only train.init_checkpoint=output/lazy/v2f_R50"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-file", required=True, metavar="FILE", help="a .yaml or LazyConfig .py file, or a name like mini/v2f")
    add("--resume", action="store_true", help="continue from the last good checkpoint in the output folder")
    add("--eval-only", action="store_true", help="score trained weights")
    add("--num-gpus", type=int, default=1, metavar="N", help="ranks on each machine; on the CPU if there is no GPU")
    add("--num-machines", type=int, default=1, metavar="N")
    add("--machine-rank", type=int, default=0, metavar="N", help="this machine's number, from 0")
    add("--dist-url", default="auto", metavar="URL", help="for several machines: tcp://<address of machine 0>:<port>")
    add_import_option(parser)
    add("opts", nargs=argparse.REMAINDER, help="config overrides: KEY VALUE for YAML, key=value for LazyConfig")


def _job(args: argparse.Namespace) -> int:
    from ..config import load_experiment
    from ..engine.run import evaluate, train

    for name in args.imports:  # each rank is a process of its own
        import_extension(name)
    experiment = load_experiment(args.config_file, args.opts)
    if args.eval_only:
        evaluate(experiment, args.resume)
        return 0
    return 0 if train(experiment, args.resume) else 128 + signal.SIGTERM


def run(args: argparse.Namespace) -> int:
    from ..config import load_experiment
    from ..engine.launch import Cluster, launch

    cuda = load_experiment(args.config_file, args.opts).settings.device.startswith("cuda")
    return launch(
        partial(_job, args), Cluster(args.num_gpus, args.num_machines, args.machine_rank, args.dist_url, cuda)
    )
