import numpy as np
import pytest
from helpers import crowdped, read_lines, write_lines
from PIL import Image
from pycocotools import mask as rle

from crowdped.data.catalog import load_dataset
from crowdped.synthetic.crowds import Scene, standing_on
from crowdped.synthetic.cutouts import decode_mask
from crowdped.synthetic.figures import draw_figure
from crowdped.synthetic.wholeness import is_whole


def layered(spots):
    scene = Scene(np.zeros((100, 100, 3), np.uint8))
    for x, y, height in spots:
        scene.add_person(person := np.full((height, 20, 4), 255, np.uint8), standing_on(person, x, y))
    return scene.labelled()


def test_both_boxes_are_exact():
    # Far to near: one wholly hidden, one nine tenths hidden, one half hidden, and one past the border.
    spots = np.array([[30, 80, 20], [22, 90, 50], [50, 90, 50], [20, 90, 50], [40, 110, 80]])
    _, boxes = layered(spots)
    assert [(each["fbox"], each["vbox"], each["extra"]["ignore"]) for each in boxes] == [
        ([40, 40, 20, 50], [50, 40, 10, 50], 0),
        ([10, 40, 20, 50], [10, 40, 20, 50], 0),
        ([30, 30, 20, 80], [30, 30, 20, 70], 0),
    ]
    _, boxes = layered(spots[[1, 3]])
    assert (boxes[0]["vbox"], boxes[0]["extra"]["ignore"]) == ([30, 40, 2, 50], 1)


def figure_mask(seed=0, keep=1.0):
    """A drawn figure, 100 pixels tall, in the middle of a 140×100 frame; or its upper part."""
    alpha = draw_figure(100, np.random.default_rng(seed))[: int(100 * keep), :, 3] >= 128
    mask = np.zeros((140, 100), np.uint8, order="F")
    mask[20 : 20 + len(alpha), 25 : 25 + alpha.shape[1]] = alpha
    return mask


def coco_file(folder, masks, colours):
    photo = np.full((*masks[0].shape, 3), (0, 0, 200), np.uint8)
    for mask, colour in zip(masks, colours, strict=True):
        photo[mask > 0] = colour
    Image.fromarray(photo).save(folder / "a.png")
    encoded = [rle.encode(np.asfortranarray(mask)) for mask in masks]
    annotations = [{"image_id": 1, "segmentation": each | {"counts": each["counts"].decode()}} for each in encoded]
    return write_lines(folder / "gt.json", [{"images": [{"id": 1, "file_name": "a.png"}], "annotations": annotations}])


def test_an_outline_cut_at_the_waist_or_the_chest_is_not_whole():
    for seed in range(10):
        assert [is_whole(mask, mask) for mask in (figure_mask(seed, keep) for keep in (1, 0.55, 0.3))] == [1, 0, 0]
    block = np.pad(np.ones((90, 30), np.uint8), 20)
    assert not is_whole(block, block)


def test_keypoints_overrule_the_outline():
    block = np.pad(np.ones((70, 80), np.uint8), 20)  # wider than tall, as someone sitting is

    def verdict(**changes):
        points = dict.fromkeys(range(17), (50, 50, 2)) | {int(k[1:]): v for k, v in changes.items()}
        return is_whole(block, block, [value for point in points.values() for value in point])

    assert verdict() and verdict(k15=(55, 85, 1))  # one ankle behind the other
    assert not verdict(k15=(0, 0, 0), k16=(0, 0, 0))  # no feet
    assert not verdict(k15=(55, 85, 1), k16=(55, 85, 1))  # both behind something
    assert not verdict(k15=(55, 105, 1))  # a hidden foot lies outside the box
    whole = figure_mask()
    assert is_whole(whole, whole, [0] * 51)  # COCO gives small people no keypoints


def test_things_and_the_frame_hide_people():
    scene, block = Scene(np.zeros((100, 100, 3), np.uint8)), np.full((60, 20, 4), 255, np.uint8)
    scene.add_person(block, (10, 10))
    scene.add_thing(np.full((50, 40, 4), 255, np.uint8), (0, 40))
    scene.add_person(block, (90, -20))
    scene.mark_person(np.ones((10, 10), bool), (60, 60), whole=False)
    assert [(each["fbox"], each["vbox"], each["extra"]["ignore"]) for each in scene.labelled()[1]] == [
        ([10, 10, 20, 60], [10, 10, 20, 30], 0),
        ([90, -20, 20, 60], [90, 0, 10, 40], 0),
        ([60, 60, 10, 10], [60, 60, 10, 10], 1),
    ]


@pytest.mark.parametrize("in_place", [0, 1])
def test_composed_boxes_hold_the_pixels_of_whole_people_only(in_place, tmp_path, capsys):
    parts = [figure_mask(0), figure_mask(1), figure_mask(2, keep=0.55)]
    masks = [np.pad(mask, ((0, 0), (100 * place, 200 - 100 * place))) for place, mask in enumerate(parts)]
    annotations = coco_file(tmp_path, masks, [(250, 0, 0), (250, 0, 0), (0, 250, 0)])
    arguments = ["compose", annotations, "--output", tmp_path / "crowds", "--count", 24, "--in-place", in_place]
    assert crowdped(*arguments, "--size", 256, 192, "--max-people", 6) == 0
    assert "from 2 people" in capsys.readouterr().out
    annotations, seen_shares = tmp_path / "crowds/annotation_train.odgt", []
    for record, line in zip(load_dataset(str(annotations)).records, read_lines(annotations), strict=True):
        red, green = (np.asarray(Image.open(record["file_name"]))[..., channel] > 110 for channel in (0, 1))
        for each in line["gtboxes"]:
            x, y, w, h = each["vbox"]
            if each["extra"]["ignore"]:
                green[max(y - 1, 0) : y + h + 1, max(x - 1, 0) : x + w + 1] = False
            else:
                seen_shares.append(w * h / (each["fbox"][2] * each["fbox"][3]))
            red[y : y + h, x : x + w] = False
        assert red.mean() < 0.01 and green.mean() < 0.002  # nobody unlabelled, and the half body is no person
    assert max(seen_shares) > 0.9 and min(seen_shares) < 0.5
    assert crowdped(*arguments) == 1  # it would overwrite the first


def test_polygons_and_run_lengths_give_the_same_mask():
    expected = np.zeros((12, 20), np.uint8, order="F")
    expected[1:10, 2:6] = 1
    for form in (
        [[2, 1, 6, 1, 6, 10, 2, 10]],
        rle.encode(expected),
        {"size": [12, 20], "counts": [25, *[9, 3] * 3, 9, 170]},
    ):
        assert np.array_equal(decode_mask(form, 12, 20), expected)


def test_compose_needs_masks(tmp_path, capsys):
    Image.new("RGB", (50, 50)).save(tmp_path / "a.png")
    content = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [{"image_id": 1, "bbox": [1, 1, 9, 9]}]}
    assert crowdped("compose", write_lines(tmp_path / "gt.json", [content]), "--output", tmp_path / "crowds") == 1
    assert "need a segmentation" in capsys.readouterr().err
