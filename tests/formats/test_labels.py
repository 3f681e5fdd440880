"""Labels are read or refused, in every format, and nothing in them is passed over in silence."""

import json

import pytest
from helpers import crowdped, write_lines
from PIL import ExifTags, Image

from crowdped import CrowdpedError
from crowdped.data.catalog import load_dataset
from crowdped.formats.datasets import read_dataset, read_image_list

FORMATS = ("coco", "odgt", "yolo", "mot", "voc")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (1000, 400)).save(path)


def yolo(folder, rows, names=("person",), more=""):
    picture(folder / "images/val/a.jpg")
    write(folder / "labels/val/a.txt", "\n".join(rows))
    return write(folder / "data.yaml", f"val: images/val\nnames: {json.dumps(list(names))}\n{more}")


def mot(folder, rows):
    picture(folder / "img1/000001.jpg")
    write(folder / "gt/gt.txt", "\n".join(rows))
    return folder


def voc_object(name, x, more=""):
    box = f"<bndbox><xmin>{x + 1}</xmin><ymin>101</ymin><xmax>{x + 50}</xmax><ymax>260</ymax></bndbox>"
    return f"<object><name>{name}</name>{more}{box}</object>"


def voc_file(path, *objects, file_name="a.jpg"):
    size = "<size><width>1000</width><height>400</height></size>"
    return write(path, f"<annotation><filename>{file_name}</filename>{size}{''.join(objects)}</annotation>")


def data_set(folder, form, things):
    """One image, with a box at x, 100, 50, 160 for each (category, x)."""
    names = list(dict.fromkeys(name for name, _ in things))
    if form == "yolo":
        return yolo(folder, [f"{names.index(name)} {(x + 25) / 1000} 0.45 0.05 0.4" for name, x in things], names)
    if form == "mot":
        write(folder / "gt/labels.txt", "\n".join(names))
        return mot(folder, [f"1,{x},{x + 1},101,50,160,1,{names.index(name) + 1},1" for name, x in things])
    picture(folder / "images/a.jpg")
    if form == "voc":
        return voc_file(folder / "Annotations/a.xml", *(voc_object(*each) for each in things)).parent.parent
    if form == "odgt":
        rows = [{"tag": name, "fbox": [x, 100, 50, 160]} for name, x in things]
        return write_lines(folder / "gt.odgt", [{"ID": "a", "gtboxes": rows}])
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        "annotations": [
            {"id": number, "image_id": 1, "category_id": names.index(name), "bbox": [x, 100, 50, 160]}
            for number, (name, x) in enumerate(things)
        ],
    }
    return write_lines(folder / "gt.json", [content])


def people(source, *categories):
    return [box for each in read_dataset(source, categories).images for box in each.boxes[~each.ignore].tolist()]


def at(*lefts):
    return [[x, 100, x + 50, 260] for x in lefts]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("other", ["riders", "partially-visible persons", "Person_sitting", "child", "cyclist"])
def test_another_kind_of_people_is_asked_about(tmp_path, form, other):
    source = data_set(tmp_path, form, [("pedestrians", 100), (other, 300), ("crowd", 500)])
    with pytest.raises(CrowdpedError, match=f"(?i)Which category .*{other}.*--category"):
        read_dataset(source)
    assert people(source, "pedestrians", other) == at(100, 300)
    assert people(source, "pedestrians") == at(100)


@pytest.mark.parametrize("form", FORMATS)
def test_other_classes_are_named_and_never_become_people(tmp_path, form):
    mixed = data_set(tmp_path / "mixed", form, [("car", 300), ("person", 100)])
    assert people(mixed) == at(100) and str(read_dataset(mixed)).endswith(": car")
    assert people(data_set(tmp_path / "shop", form, [("shopper", 100)])) == at(100)
    assert people(data_set(tmp_path / "accent", form, [("pie\u0301ton", 100)]), "Piéton") == at(100)
    for name in ("car", "person head"):
        with pytest.raises(CrowdpedError, match="Which category"):
            read_dataset(data_set(tmp_path / name, form, [(name, 100)]))


@pytest.mark.parametrize("form", FORMATS)
def test_a_repeated_row_counts_once(tmp_path, form):
    source = data_set(tmp_path, form, [("person", 100), ("person", 300), ("person", 100), ("rider", 300)])
    assert people(source, "person", "rider") == at(100, 300)
    dataset = load_dataset(str(source), "", ["person", "rider"])
    assert len(dataset.records[0]["annotations"]) == 2 and "2 repeated rows" in str(dataset.truth)


@pytest.mark.parametrize(
    "difference", [{"extra": {"box_id": 1}}, {"vbox": [1, 1, 9, 5]}, {"hbox": [1, 1, 2, 2]}, {"track_id": 4}]
)
def test_two_people_with_one_full_box_both_count_as_in_the_benchmarks(tmp_path, difference):
    row = {"fbox": [1, 1, 9, 9], "vbox": [1, 1, 9, 9], "extra": {"box_id": 0}}
    assert len(people(write_lines(tmp_path / "gt.odgt", [{"ID": "a", "gtboxes": [row, row | difference]}]))) == 2
    assert len(people(mot(tmp_path / "mot", ["1,1,5,5,9,9,1,1,1", "1,2,5,5,9,9,1,1,1"]))) == 2


@pytest.mark.parametrize(
    "ending",
    ["0.91", "7", "0.91 1", "0.91 7", "0.5 0.4 0.5 0.5", "0.5 0.4 2 0.5 0.6 1", "0.5 0.4 2 0 0 0 0.91 3"],
    ids=["score", "track", "both", "both, later", "keypoints", "with flags", "with all"],
)
def test_yolo_rows_that_go_on_after_the_box_never_become_outlines(tmp_path, ending):
    rows = [f"0 0.5 0.5 0.1 0.4 {ending}", "0 0.1 0.5 0.1 0.4"]
    with pytest.raises(CrowdpedError, match=r"a\.txt, line 1: .*'rows: boxes'"):
        read_dataset(yolo(tmp_path, rows))
    assert people(yolo(tmp_path, rows, more="rows: boxes")) == [[450, 120, 550, 280], [50, 120, 150, 280]]


def test_yolo_outlines_are_read_where_nothing_else_fits_or_the_user_says_so(tmp_path):
    kite, box = "0 .2 .1 .3 .2 .2 .6 .1 .2", [100, 40, 300, 240]
    rotated = "0 .2 .1 .3 .35 .2 .6 .1 .35"
    for sure in ([rotated], [f"{rotated} .2 .1"], [kite, "0 .2 .1 .3 .2 .1 .6"]):
        assert people(yolo(tmp_path, sure)) == [box]
    with pytest.raises(CrowdpedError, match="'rows: outlines'"):
        read_dataset(yolo(tmp_path, [kite]))
    assert people(yolo(tmp_path, [kite], more="rows: outlines")) == [box]
    for more, message in (("rows: outlines", "not the points"), ("rows: masks", "must be 'boxes' or")):
        with pytest.raises(CrowdpedError, match=message):
            read_dataset(yolo(tmp_path, [f"{kite} 0.9"], more=more))


def test_yolo_label_files_that_match_no_image_are_named(tmp_path):
    source, row = yolo(tmp_path, ["0 .5 .5 .1 .4"]), "0 .1 .5 .1 .4"
    picture(tmp_path / "images/val/b.jpg")
    write(tmp_path / "labels/val/classes.txt", "person\n")
    assert len(people(source)) == 1
    write(tmp_path / "labels/val/old/b_1.txt", row)
    with pytest.raises(CrowdpedError, match=r"match no image: .*b_1\.txt.*b\.jpg"):
        read_dataset(source)
    write(tmp_path / "labels/val/b.jpg.txt", row)
    assert len(people(source)) == 2 and "b_1.txt" in str(read_dataset(source))


def test_darknets_layout_and_its_settings(tmp_path):
    for name in "abc":
        picture(tmp_path / f"JPEGImages/{name}.jpg")
    for name in "ac":  # c is of another split, and b has nobody in it
        write(tmp_path / f"labels/{name}.txt", "1 0.125 0.45 0.05 0.4\n0 0.5 0.5 0.1 0.1")
    write(tmp_path / "val.txt", "/home/old/set/JPEGImages/a.jpg\n/home/old/set/JPEGImages/b.jpg\n")
    write(tmp_path / "obj.names", "dog\nperson\n")
    assert people(write(tmp_path / "obj.data", "classes = 2\nvalid  = data/val.txt\nnames = data/obj.names")) == at(100)
    assert people(write(tmp_path / "data.yaml", "val: JPEGImages\nnames: [dog, person]")) == at(100, 100)


def test_mot_rows_keep_their_class_whatever_follows_it(tmp_path):
    def sequence(*endings):
        return mot(tmp_path, [f"1,{row},{100 * row + 1},101,50,160,{end}" for row, end in enumerate(endings, start=1)])

    assert people(sequence("1,1,1,-1", "1,3,1,-1")) == people(sequence("1,1,0.5,7", "1,1,0.1,7", "1,3,1,7")) == at(100)
    assert people(sequence("1,-1,-1,-1", "1,-1,-1,-1")) == people(sequence("1,0,1", "1,0,1")) == at(100, 200)
    assert people(sequence("1,1,0,0", "1,1,1,2")) == at(100, 200)  # that 0 is no visibility
    for unclear in (["1,3,1"], ["1,3,-1,-1"], ["1,0,1", "1,2,1"], ["1,1,1", "1,20,1"]):
        with pytest.raises(CrowdpedError, match=r"Which class .*--category"):
            read_dataset(sequence(*unclear))
    visdrone = sequence("1,1,0,0", "1,2,1,1", "1,4,0,0", "0,0,0,0")
    with pytest.raises(CrowdpedError, match=r"Which class .* 0, 1, 2, 4"):
        read_dataset(visdrone)
    assert read_dataset(visdrone, ["1", 2]).images[0].ignore.tolist() == [False, False, True]
    assert people(sequence("1,1,1", "0,3,1"), 3) == at(100)  # that choice was for another data set


def test_voc_boxes_regions_and_parts(tmp_path):
    head = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"
    things = [voc_object("person", 100, head), voc_object("Person", 300, "<difficult>1</difficult>")]
    file = voc_file(tmp_path / "Annotations/a.xml", *things, voc_object("dog", 500), file_name="before renaming.jpg")
    picture(tmp_path / "JPEGImages/a.jpg")
    picture(tmp_path / "JPEGImages/unlabelled.jpg")
    for source in (tmp_path, file.parent, file):
        (record,) = load_dataset(str(source)).records
        assert record["file_name"] == str(tmp_path / "JPEGImages/a.jpg")
        assert [(each["bbox"], each["iscrowd"]) for each in record["annotations"]] == [(*at(100), 0), (*at(300), 1)]
    assert "unlabelled.jpg" in str(read_dataset(tmp_path))
    found = [{"file_name": "JPEGImages/a.jpg", "category_id": 1, "bbox": [100, 100, 50, 160], "score": 1}]
    results = write_lines(tmp_path / "found.json", [found])
    assert crowdped("score", "--gt", tmp_path, "--detections", results, "--json", tmp_path / "s") == 0
    assert json.loads((tmp_path / "s").read_text())["COCO_AP"] == pytest.approx(100)


def test_voc_splits_and_faults(tmp_path):
    for name, x in (("a", 100), ("b", 300)):
        picture(tmp_path / f"JPEGImages/{name}.jpg")
        voc_file(tmp_path / f"Annotations/{name}.xml", voc_object("person", x))
    write(tmp_path / "ImageSets/Main/train.txt", "b\n")
    assert people(f"{tmp_path}:train") == at(300) and people(tmp_path / "Annotations") == at(100, 300)
    with pytest.raises(CrowdpedError, match=r"no ImageSets/Main/val\.txt"):
        read_dataset(tmp_path)
    write(tmp_path / "ImageSets/Main/val.txt", "a\ngone\n")
    with pytest.raises(CrowdpedError, match="no XML file: 'gone'"):
        read_dataset(tmp_path)
    whole = (tmp_path / "Annotations/a.xml").read_text()
    for text, message in (
        (whole, "both for"),
        (whole.replace("a.jpg", "gone.jpg"), "missing.*'c'"),
        (whole[:-9], r"c\.xml is cut off"),
        (whole.replace("xmax", "right"), r"c\.xml: 'xmax' is missing"),
        (whole.replace(">260<", ">nan<"), r"c\.xml: .*finite"),
        ("<annotations/>", "not a Pascal VOC file"),
    ):
        write(tmp_path / "Annotations/c.xml", text)
        with pytest.raises(CrowdpedError, match=message):
            load_dataset(str(tmp_path / "Annotations"))


@pytest.mark.parametrize("form", FORMATS)
def test_images_are_listed_whatever_is_wrong_with_the_labels(tmp_path, form):
    source = data_set(tmp_path, form, [("person", 1e9), ("rider", 300)])
    with pytest.raises(CrowdpedError):
        read_dataset(source)
    assert [Image.open(image.path).size for image in read_image_list(source).images] == [(1000, 400)]


def test_a_listing_has_the_person_category_and_the_turn_that_the_labels_imply(tmp_path):
    source = yolo(tmp_path, [], ["car", "person"])
    (tmp_path / "labels/val/a.txt").unlink()
    assert read_image_list(source).person_categories == ["1"]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (200, 400)).save(tmp_path / "turned.jpg", exif=exif)
    for box, size in (([300, 10, 50, 90], (400, 200)), ([10, 300, 50, 90], (200, 400))):
        record = {"ID": "turned", "width": 200, "height": 400, "gtboxes": [{"fbox": box}]}
        assert read_image_list(write_lines(tmp_path / "gt.odgt", [record])).images[0].size == size
