"""Runs the rows of a paper's tables and prints them. The scripts under projects/ say what the rows are."""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import CrowdpedError

Overrides = Mapping[str, object]


@dataclass(frozen=True)
class Model:
    """One training run. Rows that name the same one share it."""

    name: str
    config: str  # "v2f" stands for mini/v2f or crowdhuman/v2f_R50
    overrides: Overrides = field(default_factory=dict, compare=False)


@dataclass
class Row:
    label: str
    model: Model
    paper: str = ""  # the paper's own figures
    at_test: Overrides = field(default_factory=dict)  # score the same weights again with these
    boxes: str = "bbox"  # or "visible"
    iou: float = 0.5


class _Runner:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args

    def _folder(self, model: Model, seed: int, at_test: Overrides) -> Path:
        variant = [f"{key.rsplit('.', 2)[-1]}={value}" for key, value in at_test.items()]
        return Path(self.args.output, self.args.configs, f"{model.name}-seed{seed}", *variant)

    def run(self, model: Model, seed: int, at_test: Overrides) -> None:
        """Train, or with ``at_test`` evaluate. Finished work is skipped and interrupted work resumed."""
        folder, args = self._folder(model, seed, at_test), self.args
        if (folder / "done").exists():
            return
        config = f"{args.configs}/{model.config}{'' if args.configs == 'mini' else '_R50'}"
        overrides = {**model.overrides, **at_test, "SEED": seed, "OUTPUT_DIR": folder}
        if at_test:
            overrides["MODEL.WEIGHTS"] = self._folder(model, seed, {}) / "model_final.pth"
        words = [str(word) for pair in overrides.items() for word in pair]
        flags = ["--config-file", config, "--num-gpus", str(args.num_gpus), "--eval-only" if at_test else "--resume"]
        print(f"Running {folder}", file=sys.stderr, flush=True)
        if subprocess.run(
            [sys.executable, "-m", "crowdped", "train", *flags, *args.opts, *words], stdout=subprocess.DEVNULL
        ).returncode:
            raise CrowdpedError(f"{folder} failed.")
        (folder / "done").touch()

    def scores(self, row: Row, seed: int) -> dict[str, float]:
        """Those of the last step, not of the best one."""
        folder = self._folder(row.model, seed, row.at_test)
        results = min((folder / "inference").iterdir())
        if row.iou == 0.5:
            return json.loads((results / "scores.json").read_text())[row.boxes]
        from ..config import load_experiment
        from ..data.catalog import load_dataset
        from ..data.formats import read_detections
        from ..evaluation.protocols import score

        settings = load_experiment(folder / "config.yaml").settings
        truth = load_dataset(settings.test_sets[0], settings.test_images, settings.person_categories).truth()
        return score(
            truth, read_detections(results / "detections.odgt", truth), None, row.boxes == "visible", row.iou
        ).metrics


def _cell(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else "")


def main(tables: Mapping[str, Sequence[Row]], description: str | None) -> int:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--tables", nargs="+", choices=list(tables), default=list(tables), help="default: all")
    add("--configs", choices=["crowdhuman", "mini", "citypersons"], default="crowdhuman", help="default: crowdhuman")
    add("--seeds", type=int, default=1, metavar="N", help="give the mean and standard deviation of N runs")
    add("--num-gpus", type=int, default=1, metavar="N", help="for each run")
    add("--jobs", type=int, default=1, metavar="N", help="runs at a time")
    add("--output", default="output/tables", metavar="DIR", help="finished runs found here are not repeated")
    add("--opts", nargs=argparse.REMAINDER, default=[], help="KEY VALUE overrides for every run, such as a data set")
    args = parser.parse_args()

    runner, seeds = _Runner(args), range(1, args.seeds + 1)
    rows = [row for name in args.tables for row in tables[name]]
    trainings: list[tuple[Model, int, Overrides]] = [
        (model, seed, {}) for seed in seeds for model in dict.fromkeys(row.model for row in rows)
    ]
    evaluations = {
        (row.model, seed, str(row.at_test)): (row.model, seed, row.at_test)
        for seed in seeds
        for row in rows
        if row.at_test
    }
    try:
        with ThreadPoolExecutor(args.jobs) as pool:
            for work in (trainings, list(evaluations.values())):
                list(pool.map(lambda job: runner.run(*job), work))
    except CrowdpedError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1

    for name in args.tables:
        results = [[runner.scores(row, seed) for seed in seeds] for row in tables[name]]
        metrics = [metric for metric in results[0][0] if not metric.startswith("COCO")]
        print(f"\nTable {name}\n\n| Row | {' | '.join(metrics)} | The paper's |\n|{'---|' * (len(metrics) + 2)}")
        for row, runs in zip(tables[name], results, strict=True):
            cells = [_cell([run[metric] for run in runs]) for metric in metrics]
            print(f"| {' | '.join([row.label, *cells, row.paper])} |")
    return 0
