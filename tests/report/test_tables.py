import csv
import json
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
import yaml
from detectron2.data import DatasetCatalog
from helpers import ENV, NARROW_LAZY_V2F, ROOT, crowdped, extended_by, read_lines, tiny_for, words, write_lines

from crowdped.cli import main
from crowdped.config import load_experiment
from crowdped.data.catalog import load_dataset
from crowdped.report.tables import running
from crowdped.report.tables.rows import read_rows

PAPERS = [ROOT / "projects/v2f_net/v2f_tables.yaml", ROOT / "projects/gbs/gbs_tables.yaml"]


def rows_of(path, configs=None):
    return [row for rows in read_rows(path, configs=configs).tables.values() for row in rows]


def table(folder, content, *options):
    (folder / "rows.yaml").write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
    with extended_by():
        return main([str(folder / "rows.yaml"), "--output", str(folder / "out"), *map(str, options)], command="table")


def written(folder):
    return list(csv.DictReader((folder / "out/rows.csv").read_text().splitlines()))


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_every_row_of_a_paper_builds_a_model_that_uses_its_settings(path):
    for config, *overrides in {(row.config, *words(row.overrides | row.at_test)) for row in rows_of(path, "mini")}:
        experiment = load_experiment(config, [*words(tiny_for(config)), *overrides])
        experiment.build_model()
        experiment.refuse_unused(training=False)


def test_every_shipped_row_has_a_config_and_the_gbs_papers_figures_stand_by_its_own_weight():
    paths = list(ROOT.glob("projects/*/*.yaml"))
    rows = [row for path in paths for row in rows_of(path)]
    assert len(paths) >= 4
    for config, *overrides in {(row.config, *words(row.overrides | row.at_test)) for row in rows}:
        load_experiment(config, overrides)
    published = [row for row in rows if "gbs" in row.config and row.published]
    assert published and all(row.overrides["MODEL.GBS.SAMPLER.WEIGHTING"] != "additive" for row in published)


@pytest.fixture
def results(tmp_path):
    """Ten images of ten people. ``results(name, n)`` finds n in every image, with no mistake: AP is 10 n - 1."""
    people = [[20 * n, 0, 10, 50] for n in range(10)]

    def write(name, key, boxes):
        write_lines(tmp_path / name, [{"ID": str(n), "width": 200, "height": 60, key: boxes} for n in range(10)])
        return name

    write("truth.odgt", "gtboxes", [{"tag": "person", "fbox": box, "vbox": box} for box in people])
    return lambda name, count: write(name, "dtboxes", [{"box": box, "score": 0.9} for box in people[:count]])


def test_spread_and_differences_by_hand(results, tmp_path, capsys):
    rows = [
        {"name": "Base", "results": [results("a.odgt", 4), results("b.odgt", 6)], "published": "1 / 2"},
        {"name": "Better", "results": results("c.odgt", 8)},
        {"name": "Looser", "results": "c.odgt", "iou": 0.3},
    ]
    assert table(tmp_path, {"gt": "truth.odgt", "rows": rows}, "--resamples", 20) == 0
    printed = capsys.readouterr().out
    heading, _, base, better, looser = (line[2:-2].split(" | ") for line in printed.splitlines()[:5])
    assert heading == ["Row", "Runs", "AP", "MR", "JI", "Recall", "RecallAtJI", "Δ AP", "Δ MR", "Published"]
    assert base[:4] == ["Base", "2", "49.0 ± 14.1", "50.0 ± 14.1"] and base[-3:] == ["", "", "1 / 2"]
    minus = "\N{MINUS SIGN}30.0"
    assert better[-3:-1] == ["+30.0 (+30.0 to +30.0)", f"{minus} ({minus} to {minus})"]
    assert looser[-3:-1] == ["", ""]  # another task
    assert (tmp_path / "out/rows.md").read_text() == printed
    assert r"Base & 2 & 49.0 $\pm$ 14.1 & " in (tmp_path / "out/rows.tex").read_text()
    base, better, _ = written(tmp_path)
    assert (base["AP"], base["AP_std"], better["MR_diff"], better["AP_std"]) == ("49.000", "14.142", "-30.000", "")


def test_the_interval_is_paired_by_image(results, tmp_path):
    """Both find 1 to 9 people an image, the second always one more. Drawn apart, their means would differ widely."""
    lines = read_lines(tmp_path / results("all.odgt", 10))
    for name, more in (("a.odgt", 0), ("b.odgt", 1)):
        cut = [line | {"dtboxes": line["dtboxes"][: max(n, 1) + more]} for n, line in enumerate(lines)]
        write_lines(tmp_path / name, cut)
    write_lines(tmp_path / "c.odgt", [lines[0], *read_lines(tmp_path / "a.odgt")[1:]])  # all its gain is in one image
    assert table(tmp_path, {"gt": "truth.odgt", "rows": [{"results": f"{name}.odgt"} for name in "abc"]}) == 0
    _, steady, lucky = (
        [float(row[f"AP_diff{end}"] or 0) for end in ("_low", "", "_high")] for row in written(tmp_path)
    )
    assert steady == [10, 10, 10] and lucky == [0, 9, 27]


def test_a_name_stays_text_in_every_format(results, tmp_path):
    rows = [{"name": "=a|b_c & 5% <i>\n\\x", "results": results("a.odgt", 4)}]
    assert table(tmp_path, {"gt": "truth.odgt", "rows": rows}) == 0
    assert r"| =a\|b\_c & 5% \<i\> \\x | 1 |" in (tmp_path / "out/rows.md").read_text()
    latex = r"=a\textbar{}b\_c \& 5\% \textless{}i\textgreater{} \textbackslash{}x & 1"
    assert latex in (tmp_path / "out/rows.tex").read_text()
    assert written(tmp_path)[0]["row"].startswith("'=a|b")


def test_a_rows_file_from_windows_reads_the_same(tmp_path):
    text = "rows:\n  - name: Mine\n    config: mini\\v2f\n    overrides:\n      SOLVER:\n        BASE_LR: 1e-4\n"
    (tmp_path / "rows.yaml").write_text(text, encoding="utf-16", newline="\r\n")
    (row,) = rows_of(tmp_path / "rows.yaml")
    assert (row.config, row.overrides) == ("mini/v2f", {"SOLVER.BASE_LR": 1e-4})


@pytest.fixture
def trainings(monkeypatch):
    """The commands that a table starts. They run in this process, which spares importing torch again."""
    commands = []

    class InThisProcess:
        def __init__(self, command, **_):
            commands.append(command)
            self.status = crowdped(*command[3:])

        def poll(self):
            return self.status

        wait = terminate = poll

    monkeypatch.setattr(running, "Popen", InThisProcess)
    monkeypatch.setattr(running, "_SECONDS_BETWEEN_LOOKS", 0)
    return commands


def tiny_rows(data, rows, overrides=None):
    paths = {"DATASETS.TRAIN": str(data / "annotation_train.odgt"), "DATASETS.TEST": str(data / "annotation_val.odgt")}
    tiny = {key: value for key, value in tiny_for("mini/v2f").items() if key != "SEED"}
    return {"overrides": tiny | paths | {"SOLVER.MAX_ITER": 1} | (overrides or {}), "rows": rows}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs either `rows`"),
        ("- config: mini/v2f", "must have keys"),
        ("rows: []", "needs a list of rows"),
        ("rows: [mini/v2f]", "row 1 must have keys"),
        ("rows: [{name: a}]", "needs a config"),
        ("rows: [{config: mini/v2f, overides: {A: 1}}]", "Did you mean overrides?"),
        ("rows: [{config: mini/v2f, results: a.odgt}]", "cannot have the key config"),
        ("rows: [{config: mini/v2f, config: mini/gbs}]", "duplicate key"),
        ("seeds: [1, 2]\nrows: [{config: mini/v2f}]", "seeds takes a whole number"),
        ("rows: [{config: mini/v2f, seeds: 0}]", "at least 1"),
        ("rows: [{config: mini/v2f, iou: 50}]", "between 0 and 1"),
        ("rows: [{results: a.odgt}]", "name the truth with `gt`"),
        ("rows:\n\t- config: mini/v2f", "not a YAML file"),
    ],
)
def test_a_wrong_rows_file_is_refused_with_its_cause(content, message, tmp_path, capsys):
    assert table(tmp_path, content) == 1 and message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"config": "mini/v2g"}, "no config"),
        ({"config": "mini/v2f", "overrides": {"MODEL.V2F.NMSON": "full"}}, "no key"),
        ({"config": "mini/v2f", "overrides": {"MODEL.CROWDDET.REFINE": False}}, "Nothing in this experiment uses"),
        ({"config": "mini/v2f", "at_test": {"MODEL.V2F.ORACLE": "P-NMS"}}, "ORACLE must be"),
        ({"config": "mini/v2f", "overrides": {"SEED": 7}}, "sets SEED for each run"),
        ({"results": "absent.odgt"}, "absent.odgt"),
    ],
)
def test_a_fault_in_the_last_row_shows_before_any_training(row, message, data, trainings, tmp_path, capsys):
    assert table(tmp_path, tiny_rows(data, [{"config": "mini/v2f"}, {"name": "last"} | row])) == 1
    error = capsys.readouterr().err
    assert "In the row 'last'" in error and message in error and not trainings


def test_each_model_is_trained_once_and_again_for_other_settings_or_data(data, trainings, tmp_path):
    records = read_lines(data / "annotation_val.odgt")
    truth = write_lines(data / "for_tables.odgt", records[:2])
    rows = [
        {"config": "mini/v2f"},
        {"config": "mini/v2f", "overrides": {"MODEL.V2F.EPM.LABELS": "hard"}, "iou": 0.1},  # the default
        {"config": "mini/v2f", "at_test": {"MODEL.V2F.ORACLE": "P-VDN+NMS"}, "seeds": 1, "boxes": "visible"},
    ]

    def run(rows, *options):
        assert table(tmp_path, tiny_rows(data, rows, {"DATASETS.TEST": str(truth)}) | {"seeds": 2}, *options) == 0
        return len(trainings)

    assert run(rows, "--finished") == 0 and [row["runs"] for row in written(tmp_path)] == ["0"] * 3
    assert [run(rows), run(rows, "--opts", "DATALOADER.NUM_WORKERS", 1)] == [3, 3]
    assert [command[command.index("SEED") + 1] for command in trainings] == ["1", "2", "1"]
    assert [row["runs"] for row in written(tmp_path)] == ["2", "2", "1"] and written(tmp_path)[2]["Recall"] == "100.000"
    assert run(rows[:1], "--seeds", 1, "--opts", "SOLVER.MAX_ITER", 2) == 4
    write_lines(truth, records[2:4])
    assert run(rows[:1], "--seeds", 1) == 5


def test_a_users_module_and_a_lazy_config_are_rows_too_and_a_failure_spares_the_rest(data, trainings, tmp_path, capsys):
    (tmp_path / "table_heads.py").write_text(
        "from detectron2.modeling import ROI_HEADS_REGISTRY\nfrom v2f import CrowdROIHeads\n"
        "def add_config(cfg):\n    cfg.MODEL.MY_FAULT = False\n"
        "@ROI_HEADS_REGISTRY.register()\nclass TableHeads(CrowdROIHeads):\n"
        "    @classmethod\n    def from_config(cls, cfg, shape):\n"
        "        weight = float('nan') if cfg.MODEL.MY_FAULT else 1.0\n"
        "        return super().from_config(cfg, shape) | {'box_loss_weight': weight}\n"
    )
    (tmp_path / "narrow.py").write_text(
        "from crowdped import get_config\n_base = get_config('lazy/v2f_R50')\n"
        "model, dataloader, train, optimizer, lr_multiplier = (\n"
        "    _base.model, _base.dataloader, _base.train, _base.optimizer, _base.lr_multiplier)\n" + NARROW_LAZY_V2F
    )
    tiny = tiny_rows(data, [])["overrides"]
    base, mine = {"config": "mini/v2f", "overrides": tiny}, tiny | {"MODEL.ROI_HEADS.NAME": "TableHeads"}
    sets = {"train": {"datasets": [tiny["DATASETS.TRAIN"]]}, "test": {"datasets": [tiny["DATASETS.TEST"]]}}
    rows = [
        base,
        base | {"overrides": mine | {"MODEL.MY_FAULT": True}},
        base | {"overrides": mine},
        {"config": "narrow.py", "overrides": {"dataloader": sets, "train.max_iter": 1, "train.amp.enabled": False}},
    ]
    options = "--import", tmp_path / "table_heads.py"
    assert table(tmp_path, {"rows": rows[:1]}) == 0
    assert table(tmp_path, {"rows": rows}, *options) == 1 and "These runs failed" in capsys.readouterr().err
    assert len(trainings) == 4  # the module's new key has not made the first row another run
    assert table(tmp_path, {"rows": rows}, *options, "--finished") == 0
    assert [(row["runs"], bool(row["AP_diff"])) for row in written(tmp_path)] == [
        ("1", False), ("0", False), ("1", True), ("1", True)
    ]  # fmt: skip


def test_a_registered_set_and_a_result_file_are_scored_as_training_scores_them(data, trainings, tmp_path):
    records = load_dataset(str(data / "annotation_val.odgt")).records
    DatasetCatalog.register(tmp_path.name, lambda: records)
    content = tiny_rows(data, [{"config": "mini/v2f"}], {"DATASETS.TEST": tmp_path.name})
    assert table(tmp_path, content) == 0
    (scores,) = tmp_path.glob("out/*/inference/*/scores.json")
    content["rows"].append({"results": str(scores.with_name("detections.odgt"))})
    assert table(tmp_path, content) == 0
    expected = json.loads(scores.read_text())["bbox"]
    for row in written(tmp_path):
        assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-3)
    assert expected["Recall"] > 0 and written(tmp_path)[1]["AP_diff"] == "0.000"


def test_a_stopped_table_saves_its_run_and_goes_on_from_there(data, trainings, tmp_path):
    content = tiny_rows(data, [{"config": "mini/v2f"}], {"SOLVER.MAX_ITER": 50, "SOLVER.CHECKPOINT_PERIOD": 2})
    assert table(tmp_path, content, "--finished") == 0
    start = "import sys; from crowdped.cli import main; sys.exit(main(command='table'))"
    with subprocess.Popen([sys.executable, "-c", start, "rows.yaml", "--output", "out"], cwd=tmp_path, env=ENV) as job:
        while not list(tmp_path.glob("out/*/model_0*.pth")) and job.poll() is None:
            time.sleep(0.02)
        job.terminate()
        assert job.wait(100) == 128 + signal.SIGTERM
    assert not list(tmp_path.glob("out/*/done"))
    assert table(tmp_path, content) == 0 and written(tmp_path)[0]["runs"] == "1"
    (log,) = tmp_path.glob("out/*/log.txt")
    assert "Resuming from" in log.read_text()


def test_jobs_that_run_together_share_the_threads_and_the_gpus(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 9)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    slots = [running.slot_environment(slot, 3, num_gpus=2) for slot in range(3)]
    assert [each["CUDA_VISIBLE_DEVICES"] for each in slots] == ["4,5", "6,7", "4,5"]
    assert slots[0]["OMP_NUM_THREADS"] == "3" and running.slot_environment(0, 1, 2) == dict(os.environ)
