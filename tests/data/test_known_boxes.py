import json

import pytest
import torch
from detectron2.config import get_cfg
from detectron2.data import DatasetCatalog, build_detection_train_loader
from detectron2.data import transforms as T
from detectron2.structures import Boxes, BoxMode, Instances
from helpers import boxes, write_lines
from PIL import Image

from crowdped import CrowdpedError
from crowdped.data.catalog import load_dataset, register_dataset
from crowdped.data.mapper import EvalMapper, TrainMapper
from crowdped.evaluation.evaluator import CrowdEvaluator
from crowdped.formats.datasets import is_dataset, read_image_list

FULL, SEEN = [10, 10, 20, 80], [10, 10, 20, 30]


def odgt(folder, *images):
    for name in range(len(images)):
        Image.new("RGB", (100, 60)).save(folder / f"{name}.png")
    return str(write_lines(folder / "gt.odgt", [{"ID": str(i), "gtboxes": rows} for i, rows in enumerate(images)]))


def coco(folder, **more):
    Image.new("RGB", (100, 60)).save(folder / "a.png")
    content = {"images": [{"id": 7, "file_name": "a.png"}], "annotations": [{"image_id": 7, "bbox": FULL, **more}]}
    return str(write_lines(folder / "gt.json", [content]))


def kinds(*arguments, **options):
    dataset = load_dataset(*arguments, **options)
    return [record["known_boxes"] for record in dataset.records], dataset.truth.boxes_assumed


def test_a_box_that_the_labels_lack_is_not_filled_in(tmp_path):
    both, one = {"fbox": FULL, "vbox": SEEN}, {"fbox": FULL}
    path = odgt(tmp_path, [both, one | {"tag": "mask"}], [both, one], [])
    assert kinds(path) == kinds(path, boxes="visible") == (["both", "full", "both"], False)
    record = load_dataset(path).records[1]
    assert not any("vis_bbox" in each for each in record["annotations"])
    sample = TrainMapper([])(record)
    assert sample["known_boxes"] == "full" and not sample["instances"].has("gt_visible_boxes")


def test_the_users_word_and_what_formats_imply(tmp_path):
    path = odgt(tmp_path, [{"fbox": FULL}], [])
    assert kinds(path) == kinds(path, default_boxes="visible") == (["full"] * 2, False)
    assert kinds(path, boxes="visible") == (["visible"] * 2, False)
    assert kinds(coco(tmp_path)) == (["full"], True)
    assert kinds(coco(tmp_path), default_boxes="visible") == (["visible"], False)
    assert kinds(coco(tmp_path, vis_bbox=FULL)) == (["both"], True)
    assert kinds(coco(tmp_path, vis_bbox=FULL), boxes="full") == (["full"], False)
    with pytest.raises(CrowdpedError, match="not 'whole'"):
        load_dataset(path, boxes="whole")


def test_an_only_box_is_clipped_if_it_is_the_visible_one(tmp_path):
    for kind, bottom in (("full", 90), ("visible", 60)):
        sample = TrainMapper([])(load_dataset(coco(tmp_path), boxes=kind).records[0])
        assert (sample["known_boxes"], sample["instances"].gt_boxes.tensor.tolist()) == (kind, [[10, 10, 30, bottom]])


def test_a_data_set_registered_by_the_user(tmp_path):
    coco(tmp_path)
    person = {"bbox": FULL, "bbox_mode": BoxMode.XYWH_ABS, "category_id": 0, "age": 3}
    DatasetCatalog.register(
        name := str(tmp_path / "own"), lambda: [{"file_name": str(tmp_path / "a.png"), "annotations": [person]}]
    )
    assert (kinds(name), kinds(name, default_boxes="visible")) == ((["full"], True), (["visible"], False))
    assert load_dataset(name).records[0]["annotations"] == [person]


def test_extra_fields_stay_with_their_people_and_move_with_the_image(tmp_path):
    class WithTracks(TrainMapper):
        def extra_fields(self, annotations, transform):
            tracks = torch.tensor([each["extra"]["box_id"] for each in annotations])
            return super().extra_fields(annotations, transform) | {"gt_tracks": tracks}

    rows = [{"fbox": FULL, "extra": {"box_id": i, "ignore": i == 0}} for i in range(3)]
    rows[1]["hbox"] = [12, 10, 8, 9]
    mapper = WithTracks([T.RandomFlip(1.0)], extra_boxes={"gt_head_boxes": "hbox"})
    people = mapper(load_dataset(odgt(tmp_path, rows)).records[0])["instances"]
    assert people.gt_tracks.tolist() == [1, 2] and people.gt_head_boxes.nonempty().tolist() == [True, False]
    assert people.gt_head_boxes.tensor[0].tolist() == [80, 10, 88, 19]
    assert load_dataset(coco(tmp_path, track_id=4)).records[0]["annotations"][0]["track_id"] == 4


def test_the_mappers_work_in_detectron2s_loader_with_its_own_config(tmp_path):
    register_dataset(name := tmp_path.name, odgt(tmp_path, [{"fbox": FULL, "vbox": SEEN}]))
    cfg = get_cfg()
    cfg.merge_from_list(["DATASETS.TRAIN", (name,), "DATALOADER.NUM_WORKERS", 0, "SOLVER.IMS_PER_BATCH", 1])
    cfg.merge_from_list(["INPUT.MIN_SIZE_TRAIN", (30,), "INPUT.MIN_SIZE_TEST", 120, "INPUT.RANDOM_FLIP", "none"])
    (sample,) = next(iter(build_detection_train_loader(cfg, mapper=TrainMapper(cfg))))
    assert sample["instances"].gt_boxes.tensor.tolist() == [[5, 5, 15, 45]]
    assert EvalMapper(cfg)(DatasetCatalog.get(name)[0])["image"].shape == (3, 120, 200)


@pytest.mark.parametrize(("kind", "key"), [("full", "bbox"), ("visible", "visible")])
def test_only_the_known_box_is_scored(tmp_path, kind, key):
    right, wrong = Boxes(boxes([10, 10, 30, 90])), Boxes(boxes([60, 10, 80, 40]))
    full, seen = (right, wrong) if kind == "full" else (wrong, right)
    dataset = load_dataset(coco(tmp_path), boxes=kind)
    evaluator = CrowdEvaluator(dataset, tmp_path / "out")
    found = Instances((60, 100), pred_boxes=full, pred_visible_boxes=seen, scores=torch.ones(1))
    evaluator.process(dataset.records, [{"instances": found}])
    assert {name: scores["Recall"] for name, scores in evaluator.evaluate().items()} == {key: 100}
    scored = json.loads((tmp_path / "out/scores.json").read_text())["scored"]
    assert scored["dataset"]["source"] == str(tmp_path / "gt.json")


def test_a_data_sets_images_are_listed_with_their_ids(tmp_path):
    (image,) = read_image_list(path := coco(tmp_path)).images
    assert (image.id, image.file_name, image.path) == ("7", "a.png", str(tmp_path / "a.png"))
    assert is_dataset(path) and not is_dataset(tmp_path) and not is_dataset(image.path)
