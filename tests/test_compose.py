import numpy as np
from helpers import crowdped, read_lines, write_lines
from PIL import Image
from pycocotools import mask as rle

from crowdped.data.catalog import load_dataset
from crowdped.synthetic.crowds import compose_crowd


def test_both_boxes_are_exact():
    def block(height, rng):
        return np.full((height, 20, 4), 255, np.uint8)

    # Far to near: one wholly hidden, one nine tenths hidden, one half hidden, and one past the border.
    spots = np.array([[30, 80, 20], [22, 90, 50], [50, 90, 50], [20, 90, 50], [40, 110, 80]])
    _, boxes = compose_crowd(np.zeros((100, 100, 3), np.uint8), spots, block, None)
    assert [(each["fbox"], each["vbox"], each["extra"]["ignore"]) for each in boxes] == [
        ([40, 40, 20, 50], [50, 40, 10, 50], 0),
        ([10, 40, 20, 50], [10, 40, 20, 50], 0),
        ([30, 30, 20, 80], [30, 30, 20, 70], 0),
    ]
    _, boxes = compose_crowd(np.zeros((100, 100, 3), np.uint8), spots[[1, 3]], block, None)
    assert (boxes[0]["vbox"], boxes[0]["extra"]["ignore"]) == ([30, 40, 2, 50], 1)


def test_compose_cuts_out_only_whole_people(tmp_path, capsys):
    photo, mask = np.full((120, 200, 3), (0, 0, 200), np.uint8), np.zeros((120, 200), np.uint8, order="F")
    photo[10:100, 10:40] = photo[10:100, 60:90] = (250, 0, 0)
    photo[30:, 120:150] = (0, 250, 0)  # cut off by the border
    mask[10:100, 60:90] = 1
    Image.fromarray(photo).save(tmp_path / "a.png")
    encoded = {"size": [120, 200], "counts": rle.encode(mask)["counts"].decode()}
    masks = [[[10, 10, 40, 10, 40, 100, 10, 100]], encoded, [[120, 30, 150, 30, 150, 120, 120, 120]]]
    content = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "segmentation": m} for m in masks],
    }
    arguments = ["compose", write_lines(tmp_path / "gt.json", [content]), "--output", tmp_path / "crowds", "--count", 3]
    assert crowdped(*arguments) == 0
    assert "from 2 people" in capsys.readouterr().out
    annotations = tmp_path / "crowds/annotation_train.odgt"
    for record, line in zip(load_dataset(str(annotations)).records, read_lines(annotations), strict=True):
        pixels = np.asarray(Image.open(record["file_name"]))
        labelled = np.zeros(pixels.shape[:2], bool)
        for x, y, w, h in (each["vbox"] for each in line["gtboxes"]):
            labelled[y : y + h, x : x + w] = True
        assert ((pixels[..., 0] > 120) != labelled).mean() < 0.01 and (pixels[..., 1] < 120).all()
    assert crowdped(*arguments) == 1  # it would overwrite the first
    write_lines(tmp_path / "gt.json", [content | {"annotations": [{"image_id": 1, "bbox": [1, 1, 9, 9]}]}])
    assert crowdped(*arguments, "--split", "val") == 1
    assert "need a segmentation" in capsys.readouterr().err
