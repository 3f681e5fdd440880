import ast
import runpy
import shutil
import sys
import zipfile

import pytest
from helpers import ENV, ROOT, TINY, crowdped, python, words

from crowdped.commands import demo
from crowdped.config import load_experiment
from crowdped.report import tables
from crowdped.shipped import shipped_configs


@pytest.mark.parametrize(("package", "forbidden"), [("v2f", "gbs_e2e"), ("gbs_e2e", "v2f")])
def test_the_model_packages_stand_alone(package, forbidden):
    nodes = [node for path in (ROOT / package).glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert "torch" in imported and not {name.split(".")[0] for name in imported} & {forbidden, "crowdped"}


def test_the_wheel_has_the_configs_and_says_how_to_get_detectron2(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "output", "datasets", "build")
    )
    built = python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", tmp_path, source)
    assert built.returncode == 0, built.stderr
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    options = {"cwd": site, "env": ENV | {"PYTHONPATH": ""}}
    # -S hides every installed package, Detectron2 among them.
    listed = python("-S", "-m", "crowdped", "configs", "--paths", **options).stdout.splitlines()
    assert listed == [str(site / "crowdped/configs" / name) for name in shipped_configs()]
    assert all((site / "crowdped" / name).exists() for name in ("report/report.html", "configs/lazy/common/run.py"))
    assert "conda install" in python("-S", "-m", "crowdped", "train", "--config-file", "mini/v2f", **options).stderr


@pytest.mark.parametrize("model", ["v2f", "gbs"])
def test_the_demo(model, tmp_path, monkeypatch, capsys):
    for name, value in (("_SIZE", (128, 96)), ("_TRAIN_IMAGES", 4), ("_VAL_IMAGES", 2)):
        monkeypatch.setattr(demo, name, value)
    assert crowdped("demo", "--model", model, "--output", tmp_path, "--steps", 2) == 0
    assert len(list((tmp_path / model / "pictures").iterdir())) == {"v2f": 2, "gbs": 4}[model]
    *_, pictures, _, command = capsys.readouterr().out.splitlines()
    assert str(tmp_path / model / "pictures") in pictures and (ROOT / command.split()[3]).exists()


@pytest.mark.parametrize("paper", ["v2f_net", "gbs"])
def test_every_table_row_is_a_valid_config(paper):
    for rows in runpy.run_path(str(ROOT / "projects" / paper / "run_tables.py"))["TABLES"].values():
        for row in rows:
            for name in (f"mini/{row.model.config}", f"crowdhuman/{row.model.config}_R50"):
                assert load_experiment(name, words({**row.model.overrides, **row.at_test})).settings.max_iter


def test_a_table_runs_each_model_once(data, tmp_path, monkeypatch, capsys):
    commands = []

    def in_this_process(command, **_):
        commands.append(command)
        return tables.subprocess.CompletedProcess(command, crowdped(*command[3:]))

    monkeypatch.setattr(tables.subprocess, "run", in_this_process)
    monkeypatch.setattr(tables, "ThreadPoolExecutor", lambda _: tables_in_order())
    paths = {"DATASETS.TRAIN": data / "annotation_train.odgt", "DATASETS.TEST": data / "annotation_val.odgt"}
    arguments = ["--configs", "mini", "--seeds", "2", "--output", str(tmp_path), "--opts", *words(TINY | paths)]
    monkeypatch.setattr(sys, "argv", ["run_tables.py", *arguments])
    model = tables.Model("v2f", "v2f")
    rows = [
        tables.Row("loose", model, iou=0.1),
        tables.Row("oracle", model, "1 / 2", {"MODEL.V2F.ORACLE": "P-VDN+NMS"}),
    ]
    for _ in range(2):
        assert tables.main({"9": rows}, "") == 0
    *_, loose, oracle = capsys.readouterr().out.splitlines()
    assert len(commands) == 4 and loose.count("±") == 5 and oracle.endswith("| 1 / 2 |")


def tables_in_order():
    """Training installs a signal handler, which only the main thread may do."""
    from contextlib import nullcontext
    from types import SimpleNamespace

    return nullcontext(SimpleNamespace(map=map))
