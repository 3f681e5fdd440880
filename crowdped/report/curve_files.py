"""The report's curves for a paper: drawn in a PDF, and as numbers."""

import csv
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.backends.backend_pdf import PdfPages

from ..files import replacing, spreadsheet_text
from .analysis import Run
from .figures import curve_figure


def write_curves_pdf(path: Path, runs: Sequence[Run]) -> None:
    """A page for the miss rate and one for the precision."""
    # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42}), replacing(path) as scratch, PdfPages(scratch) as pages:
        for metric in ("MR", "AP"):
            figure = curve_figure(runs, miss_rate=metric == "MR")
            values = [next(v for name, v in run.scores.metrics.items() if name.startswith(metric)) for run in runs]
            labels = [f"{metric} {value:.2f}  {run.name}" for run, value in zip(runs, values, strict=True)]
            for text in figure.axes[0].legend(figure.axes[0].lines, labels, loc="lower left").get_texts():
                text.set_parse_math(False)
            pages.savefig(figure)


def write_curves_csv(path: Path, runs: Sequence[Run]) -> None:
    """A row for each corner of each run's curves. All but the FPPI are in percent."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(["run", "recall", "precision", "miss_rate", "fppi"])
        for run in runs:
            curve, name = run.ranking.curve(), spreadsheet_text(run.name)
            points = np.stack([100 * curve.recall, 100 * curve.precision, 100 - 100 * curve.recall, curve.fppi], axis=1)
            is_new = np.diff(points, axis=0, prepend=np.nan).any(axis=1)
            table.writerows([name, *row] for row in points[is_new].round(6).tolist())
