import dataclasses
import json

import pytest
import torch
from detectron2.config import CfgNode
from detectron2.utils.events import EventStorage
from helpers import TINY, crowdped, sample, tiny_experiment, two_people, words

from crowdped import CrowdpedError, load_config
from crowdped.config import find_config, get_cfg, load_experiment
from crowdped.config.description import build_described
from crowdped.config.provenance import flatten
from crowdped.engine.learner import Learner
from crowdped.engine.scaling import scale_schedule
from crowdped.shipped import shipped_configs

YAML = [name for name in shipped_configs() if name.endswith(".yaml")]
LAZY = [name for name in shipped_configs() if name.endswith(".py")]


@pytest.fixture
def no_initialisation(monkeypatch):
    """Drawing a ResNet-50's random weights takes most of the time to build it."""
    for name in ("kaiming_normal_", "kaiming_uniform_"):
        monkeypatch.setattr(torch.nn.init, name, lambda tensor, *_, **__: tensor)


@pytest.mark.parametrize("name", YAML)
def test_every_config_builds_takes_a_step_and_predicts(name, no_initialisation, monkeypatch):
    full = load_experiment(name)
    assert full.build_optimizer(full.build_model()).param_groups and full.build_augmentations()
    full.refuse_unused(training=False)
    monkeypatch.undo()

    thresholds = {f"MODEL.{family}.SCORE_THRESH_TEST": 0 for family in ("ONE_TO_ONE", "ONE_PASS", "RETINANET")}
    experiment = tiny_experiment(name, thresholds)
    trainer = Learner(experiment, experiment.build_model(), torch.device("cpu"))
    with EventStorage():
        assert all(
            loss > 0 for term, loss in trainer.learn([two_people(), sample(seed=1)]).items() if term != "loss_pd"
        )
    assert all(parameter.grad is not None for parameter in trainer.model.parameters())
    to_complete = {"visible_boxes": two_people()["instances"].gt_visible_boxes[:1]}  # for a FEN on its own
    found = trainer.model.eval()([sample() | to_complete])[0]["instances"]
    assert len(found) and found.pred_boxes.tensor.isfinite().all() and (found.scores.diff() <= 0).all()


def plain_attributes(model):
    def plain(value):
        return json.loads(
            json.dumps(value, default=lambda each: list(each) if hasattr(each, "__iter__") else vars(each))
        )

    return {
        name: (
            type(module),
            plain({k: v for k, v in vars(module).items() if k[0] != "_" and "Module" not in str(type(v))}),
        )
        for name, module in model.named_modules()
        if type(module).__module__.startswith(("v2f", "gbs_e2e"))
    }


@pytest.mark.parametrize("name", LAZY)
def test_lazy_and_yaml_are_the_same_experiment(name, tmp_path):
    pair = [load_experiment(name), load_experiment(name.replace("lazy", "crowdhuman").replace(".py", ".yaml"))]
    settings = [json.dumps(dataclasses.asdict(each.settings) | {"output_dir": ""}) for each in pair]
    assert settings[0] == settings[1]
    assert repr(pair[0].build_augmentations()) == repr(pair[1].build_augmentations())
    rates = [[each.build_lr_multiplier()(done / 1000) for done in range(1000)] for each in pair]
    assert rates[0] == rates[1]

    models = [each.build_model().eval() for each in pair]
    assert plain_attributes(models[0]) == plain_attributes(models[1])
    groups = [
        each.build_optimizer(model).state_dict()["param_groups"] for each, model in zip(pair, models, strict=True)
    ]
    assert groups[0] == groups[1]
    for key, value in models[0].state_dict().items():  # or random weights would overflow
        if key.endswith("conv3.norm.weight"):
            value.fill_(0.1)
    models[1].load_state_dict(models[0].state_dict())
    losses = []
    for model in models:
        torch.manual_seed(0)
        with EventStorage(), torch.no_grad():
            losses.append(model.train()([sample([[5, 5, 30, 60]], [[5, 5, 30, 40]], size=(64, 64))]))
    assert losses[0] == losses[1]

    (tmp_path / "config.yaml").write_text(pair[0].dump())
    described = json.loads(json.dumps(load_experiment(tmp_path / "config.yaml").describe_model()))
    build_described(described).load_state_dict(models[1].state_dict())


def differences(first, second):
    first, second = (dict(flatten(load_config(name))) for name in (first, second))
    return {key for key in first if first[key] != second[key]} - {"OUTPUT_DIR"}


@pytest.mark.parametrize("name", ["mini/{}", "crowdhuman/{}_R50"])
def test_a_pair_differs_only_in_the_papers_contributions(name):
    added = differences(name.format("poto"), name.format("gbs"))
    assert added == {"MODEL.GBS.SAMPLER.ENABLED", "MODEL.GBS.PD_LOSS.WEIGHT", "MODEL.ONE_TO_ONE.MATCHER"}
    added = differences(name.format("faster_rcnn"), name.format("v2f"))
    assert added - {"MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS"} == {"MODEL.META_ARCHITECTURE"}


@pytest.mark.parametrize("name", [name for name in YAML if "_R50" in name])
def test_the_papers_recipes_clip_their_gradient(name):
    assert load_config(name).SOLVER.MAX_GRAD_NORM == 10


@pytest.mark.parametrize("name", [name for name in YAML if name.startswith("mini")])
def test_mini_configs_see_at_most_10000_images(name):
    solver = load_config(name).SOLVER
    assert solver.MAX_ITER * solver.IMS_PER_BATCH <= 10_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_save_it(tmp_path, encoding):
    text = (
        "_BASE_: mini\\v2f.yaml\n\nSOLVER:\n  BASE_LR: 1e-4\n  MAX_ITER: 500.0\n  GAMMA: 1\n  STEPS: (300.0, 400)\n"
        "INPUT:\n  # MIN_SIZE_TEST: 1\nDATASETS:\n  TRAIN: C:\\données\\a, b.json\nOUTPUT_DIR: 2024"
    )
    (tmp_path / "mine.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    settings = load_experiment(tmp_path / "mine.yaml").settings
    assert (settings.lr, settings.max_iter, settings.lr_steps, settings.output_dir) == (1e-4, 500, (300, 400), "2024")
    assert settings.train_sets == ("C:\\données\\a, b.json",)


@pytest.mark.parametrize("name", ["mini/best", "citypersons/v2f_R50"])
def test_detectron2s_own_merge_reads_our_configs(name):
    cfg = get_cfg()
    CfgNode.merge_from_file(cfg, str(find_config(name)))
    assert cfg == load_config(name)


def test_a_saved_config_loads_as_it_was(tmp_path):
    experiment = tiny_experiment("mini/best")
    (tmp_path / "config.yaml").write_text(experiment.dump())
    assert load_config(tmp_path / "config.yaml", ["MODEL.DEVICE", "cpu"]) == experiment.cfg


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("mini/v2f", ["SOLVER.BASE_RL", "1"], "Did you mean SOLVER.BASE_LR"),
        ("mini/v2f", ["SOLVER.MAX_ITER", "many"], "takes a whole number"),
        ("mini/v2f", ["SOLVER.MAX_ITER=5"], "KEY VALUE pairs"),
        ("mini/v2f", ["MODEL.MASK_ON", "True"], "MASK_ON"),
        ("mini/v2f", ["MODEL.V2F.NMS_ON", "both"], '"visible" or "full"'),
        ("mini/v2f", ["MODEL.TIMM.NAME", "resnet19"], "timm has no model"),
        ("mini/gbs", ["MODEL.ONE_TO_ONE.MATCHER", "greedy"], "hungarian, argmax, settled"),
        ("mini/v2ff", [], "Did you mean mini/v2f"),
        ("lazy/gbs_R50", ["train.max_itr=5"], "Did you mean train.max_iter"),
        ("lazy/gbs_R50", ["trian.max_iter=5"], "no key trian"),
        ("lazy/gbs_R50", ["model.criterion.macher=argmax"], "macher"),
        ("lazy/gbs_R50", ["train.max_iter", "5"], "key=value"),
    ],
)
def test_a_wrong_config_is_one_clear_error(name, overrides, message, no_initialisation):
    with pytest.raises(CrowdpedError, match=message):
        load_experiment(name, overrides).build_model()


def test_an_empty_output_folder_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert crowdped("train", "--config-file", "mini/v2f", "OUTPUT_DIR", "") == 1
    assert "OUTPUT_DIR is empty" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_yaml_config_runs_no_code(tmp_path):
    (tmp_path / "c.yaml").write_text(f"SEED: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    with pytest.raises(CrowdpedError, match="not valid YAML"):
        load_experiment(tmp_path / "c.yaml")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["crowdhuman/v2f_R50", "lazy/v2f_R50"])
def test_a_paper_config_on_one_gpu_follows_the_linear_rule(name, tmp_path):
    experiment = load_experiment(name)
    assert "as written" in scale_schedule(experiment.copy(), 8)
    assert "0.02 → 0.0025" in scale_schedule(experiment, 1)
    (tmp_path / "config.yaml").write_text(experiment.dump())
    again = load_experiment(tmp_path / "config.yaml")
    scale_schedule(again, 1)
    for each in (experiment.settings, again.settings):
        assert (each.batch_size, each.lr, each.max_iter, each.warmup_iters) == (2, 0.0025, 225000, 6400)
        assert tuple(each.lr_steps) == (180000, 202504)


def test_values_on_the_command_line_are_final():
    experiment = load_experiment("crowdhuman/v2f_R50", words({"SOLVER.IMS_PER_BATCH": 8, "SOLVER.MAX_ITER": 100}))
    assert "100, as given" in scale_schedule(experiment, 2)
    assert (experiment.settings.batch_size, experiment.settings.lr, experiment.settings.max_iter) == (8, 0.01, 100)
    with pytest.raises(CrowdpedError, match="shared equally"):
        scale_schedule(load_experiment("mini/v2f", words(TINY)), 3)


def test_the_papers_schedule():
    multiplier = load_experiment("crowdhuman/v2f_R50").build_lr_multiplier()
    at_epoch = [multiplier(epoch / 30) for epoch in (0, 1, 23.9, 24.1, 26.9, 27.1)]
    assert at_epoch == pytest.approx([0.001, 1, 1, 0.1, 0.1, 0.01])
