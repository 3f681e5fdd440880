"""`predict` loses nothing, and skips nothing in silence."""

import json
import os
import resource
import shutil
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from footage import contents, counts, picture, timing, walk, write_video
from helpers import crowdped, read_lines, write_lines
from PIL import Image
from pycocotools.coco import COCO


def photos(folder, count=12, level=255):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, count + 1):
        Image.fromarray(picture(number, level=level)).save(folder / f"{number}.png")
    return folder


def send(blocks, number, at):
    blocks.before_each = lambda seen: seen == at and signal.raise_signal(number)


def record(folder):
    return json.loads((folder / "run.json").read_text())


@contextmanager
def disk_full_at(size):
    """No file grows past ``size``."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_rerun_whose_only_input_fails_changes_nothing(predict_blocks, tmp_path):
    assert predict_blocks(photos(tmp_path / "in"), "--format", "odgt", "coco", "mot") == 0
    before = contents(tmp_path / "out")
    (tmp_path / "bad.jpg").write_text("no picture")
    assert predict_blocks(tmp_path / "bad.jpg") == 1
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("how", ["ctrl-c", "failures", "crash"])
def test_a_rerun_that_does_less_keeps_both_runs(how, predict_blocks, blocks, tmp_path):
    assert predict_blocks(photos(tmp_path / "in")) == 0
    before = contents(tmp_path / "out")
    if how == "crash":
        blocks.before_each = lambda seen: 1 / (seen - 3)
        with pytest.raises(ZeroDivisionError):
            predict_blocks(tmp_path / "in")
    elif how == "ctrl-c":
        send(blocks, signal.SIGINT, at=3)
        assert predict_blocks(tmp_path / "in") == 130
    else:
        (tmp_path / "in/5.png").write_text("no picture")
        assert predict_blocks(tmp_path / "in") == 1
    after = contents(tmp_path / "out")
    assert {name: after[name] for name in after if not name.startswith("unfinished-1/")} == before
    second = tmp_path / "out/unfinished-1"
    assert (
        3 <= len(counts(second)) == len(read_lines(second / "detections.odgt")) == len(contents(second / "drawn")) < 12
    )


def test_a_rerun_with_the_same_bad_file_takes_the_folder(predict_blocks, tmp_path):
    (photos(tmp_path / "in") / "5.png").write_text("no picture")
    assert predict_blocks(tmp_path / "in") == 1 and predict_blocks(tmp_path / "in", "--threshold", 0.999) == 1
    assert {row["people"] for row in counts(tmp_path / "out")} == {"0"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_what_is_done(number, predict_blocks, blocks, tmp_path):
    before = signal.signal(number, signal.default_int_handler)  # in case the tests run with it ignored
    send(blocks, number, at=7)
    try:
        assert predict_blocks(write_video(tmp_path / "a.mp4", walk(30)), "--format", "coco", "--track") == 128 + number
    finally:
        assert signal.signal(number, before) is signal.default_int_handler
    out = tmp_path / "out"
    done = len(counts(out))
    assert 6 <= done < 30 and len(COCO(out / "detections.json").imgs) == len(timing(out / "drawn/a.mp4")[0]) == done
    assert len((out / "mot/a.mp4.txt").read_text().splitlines()) == done
    assert not record(out)["finished"] and record(out)["not_done"] == ["a.mp4"]


def test_a_rerun_removes_the_earlier_files_and_none_of_the_users(predict_blocks, tmp_path):
    out, clip = tmp_path / "out", write_video(tmp_path / "a.mp4", walk(2))
    assert predict_blocks(photos(tmp_path / "in", 2), clip, "--format", "coco", "mot") == 0
    for name in ("notes.txt", "mot/gt.txt"):
        (out / name).write_text("mine")
    assert predict_blocks(tmp_path / "in/1.png", "--no-draw") == 0
    assert sorted(contents(out)) == ["counts.csv", "detections.odgt", "mot/gt.txt", "notes.txt", "run.json"]
    assert not (out / "drawn").exists()


@pytest.mark.parametrize("doubt", ["a retouched picture", "live", "an old record of a URL"])
def test_a_rerun_removes_nothing_that_is_in_doubt(doubt, predict_blocks, tmp_path, capsys):
    out, inputs = tmp_path / "out", (photos(tmp_path / "in", 2), write_video(tmp_path / "a.mp4", walk(2)))
    assert predict_blocks(*inputs, "--format", "odgt", "mot") == 0
    written = record(out)
    if doubt == "a retouched picture":
        (out / "drawn/in/1.png").write_text("retouched")
    elif doubt == "live":
        (out / "run.json").write_text(json.dumps(written | {"live": True}))
    elif doubt == "an old record of a URL":
        del written["file_sizes"]
        (out / "run.json").write_text(json.dumps(written | {"inputs": ["http://127.0.0.1/a.mp4"]}))
    earlier, own = contents(out), ["drawn/holiday.jpg", "drawn/in/1.jpg", "drawn/in/3.png", "drawn/mine/b.mp4"]
    (out / "drawn/mine").mkdir()
    for name in own:
        (out / name).write_text("mine")
    assert predict_blocks(*inputs) == 0 and "earlier-1" in capsys.readouterr().out
    assert contents(out / "earlier-1") == earlier
    assert [(out / name).read_text() for name in own] == ["mine"] * 4 and len(counts(out)) == 4


def test_results_with_no_record_are_left_alone(predict_blocks, tmp_path, capsys):
    assert predict_blocks(photos(tmp_path / "in", 2)) == 0
    (tmp_path / "out/run.json").unlink()
    earlier = contents(tmp_path / "out")
    assert predict_blocks(tmp_path / "in") == 1 and "run.json" in capsys.readouterr().err
    assert contents(tmp_path / "out") == earlier


def test_files_of_another_program_are_not_replaced(predict_blocks, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/counts.csv").write_text("door,people\n")
    assert predict_blocks(photos(tmp_path / "in", 1)) == 1 and "counts.csv" in capsys.readouterr().err
    assert contents(tmp_path / "out") == {"counts.csv": b"door,people\n"}


def test_a_second_run_at_once_is_refused(predict_blocks, blocks, tmp_path, capsys):
    statuses = []

    def second_run(seen):
        blocks.before_each = lambda seen: None
        statuses.append(predict_blocks(photos(tmp_path / "other", 2)))

    blocks.before_each = second_run
    assert predict_blocks(photos(tmp_path / "in")) == 0 and statuses == [1] and "Another run" in capsys.readouterr().err
    assert len(counts(tmp_path / "out")) == 12


def test_a_full_disk_leaves_no_broken_video(predict_blocks, tmp_path, capsys):
    grain = np.random.default_rng(0).integers(256, size=(20, 128, 192, 3), dtype=np.uint8)
    clip = write_video(tmp_path / "a.mkv", list(grain))
    with disk_full_at(20_000):
        assert predict_blocks(clip) == 1
    assert "Cannot write the video a.mp4" in capsys.readouterr().err
    assert sorted(contents(tmp_path / "out")) == ["counts.csv", "detections.odgt", "run.json"]


def test_a_full_disk_leaves_whole_lines_that_agree(predict_blocks, tmp_path, capsys):
    folder = photos(tmp_path / "in")
    with disk_full_at(1500):
        assert predict_blocks(folder, "--no-draw") == 1
    assert 3 < len(counts(tmp_path / "out")) == len(read_lines(tmp_path / "out/detections.odgt")) < 12
    assert not record(tmp_path / "out")["finished"]


def test_links_are_followed_and_all_else_is_named(predict_blocks, tmp_path, capsys):
    folder = photos(tmp_path / "in", 1)
    (folder / "linked").symlink_to(photos(tmp_path / "elsewhere", 1))
    (folder / "loop").symlink_to(folder)
    (folder / "gone").symlink_to(tmp_path / "nowhere")
    (folder / "notes.txt").write_text("Some words.\n" * 200)
    (folder / "notes.nfo").write_text("Some words.\n" * 200)
    os.mkfifo(folder / "pipe")
    photos(folder / ".cache", 1)
    first, second = Image.fromarray(picture()), Image.fromarray(picture(30))
    first.save(folder / "no suffix", "JPEG")
    first.save(folder / "pages.tif", save_all=True, append_images=[second])
    assert predict_blocks(folder, "--no-draw") == 0
    assert [row["file"] for row in counts(tmp_path / "out")] == ["1.png", "linked/1.png", "no suffix", "pages.tif"]
    names = {"loop", "gone", "notes.txt", "notes.nfo", "pipe", ".cache", "pages.tif"}
    errors, left_out = capsys.readouterr().err, record(tmp_path / "out")["left_out"]
    assert all(str(folder / name) in errors for name in names)
    assert {os.path.basename(path) for paths in left_out.values() for path in paths} == names


def test_mot_frames_keep_their_numbers_after_an_unreadable_image(predict_blocks, tmp_path):
    (photos(tmp_path / "in", 4) / "2.png").write_text("no picture")
    assert predict_blocks(tmp_path / "in", "--format", "mot", "--threshold", 0.5) == 1
    assert np.loadtxt(tmp_path / "out/mot/images.txt", delimiter=",")[:, [0, 2]].tolist() == [[1, 2], [3, 4], [4, 5]]


@pytest.mark.parametrize("value", ["1.5", "-0.1", "nan"])
def test_a_threshold_outside_0_to_1_is_refused(value, predict_blocks, tmp_path):
    with pytest.raises(SystemExit):
        predict_blocks(tmp_path, f"--threshold={value}")


@pytest.mark.parametrize("name", ["detections.odgt", "detections.json"])
def test_scoring_by_default_sees_the_weak_detections(name, predict_blocks, tmp_path):
    photos(tmp_path / "images", 4, level=80)
    people = [{"ID": str(x), "gtboxes": [{"tag": "person", "fbox": [x, 20, 10, 30]}]} for x in range(1, 5)]
    truth, out = write_lines(tmp_path / "truth.odgt", people), tmp_path / "out"
    assert predict_blocks(tmp_path / "images", "--format", "odgt", "coco") == 0
    assert crowdped("score", "--gt", truth, "--detections", out / name, "--json", tmp_path / "s") == 0
    assert json.loads((tmp_path / "s").read_text())["Recall"] == 100
    assert {row["people"] for row in counts(out)} == {"0"}
    np.testing.assert_array_equal(Image.open(out / "drawn/1.png"), picture(1, level=80))


def test_a_data_set_keeps_its_ids_and_category(predict_blocks, tmp_path):
    photos(tmp_path / "images", 3)
    images = [{"id": 70 + x, "file_name": f"{x}.png", "width": 96, "height": 64} for x in (3, 1)]
    boxes = [{"id": x, "image_id": 70 + x, "category_id": 4, "bbox": [x, 20, 10, 30]} for x in (3, 1)]
    truth = {"images": images, "annotations": boxes, "categories": [{"id": 4, "name": "person"}]}
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    assert predict_blocks(tmp_path / "truth.json", "--format", "odgt", "coco", "--threshold", 0.5) == 0
    assert [line["ID"] for line in read_lines(tmp_path / "out/detections.odgt")] == ["73", "71"]
    found = json.loads((tmp_path / "out/detections.json").read_text())
    keys = ("image_id", "category_id", "bbox")
    assert found["images"] == images
    assert [[each[key] for key in keys] for each in found["annotations"]] == [[b[key] for key in keys] for b in boxes]
    assert sorted(contents(tmp_path / "out/drawn")) == ["1.png", "3.png"]


def test_a_sequence_keeps_its_name_frames_and_rate(predict_blocks, tmp_path, capsys):
    sequence = photos(tmp_path / "hall/img1", 6).parent
    (sequence / "seqinfo.ini").write_text("[Sequence]\nframeRate=4\nseqLength=6\n")
    write_video(sequence / "video.mp4", walk(2))
    assert predict_blocks(f"{sequence}:3-5", "--track") == 0
    assert [(row["frame"], row["time"]) for row in counts(tmp_path / "out")] == [
        ("3", "0.500"),
        ("4", "0.750"),
        ("5", "1.000"),
    ]
    assert np.loadtxt(tmp_path / "out/mot/hall.txt", delimiter=",")[:, :3].tolist() == [[3, 1, 4], [4, 1, 5], [5, 1, 6]]
    assert predict_blocks(sequence, "--stride", 5) == 0 and "video.mp4" in capsys.readouterr().err
    assert [line["ID"] for line in read_lines(tmp_path / "out/detections.odgt")] == ["hall/000001", "hall/000006"]
    shutil.rmtree(sequence / "img1")
    assert predict_blocks(sequence) == 0 and [row["file"] for row in counts(tmp_path / "out")] == ["video.mp4"] * 2


def test_notes_that_a_shell_took_in_do_not_stop_the_photos(predict_blocks, tmp_path, capsys):
    (photos(tmp_path / "in", 2) / "notes.json").write_text("{}")
    assert predict_blocks(*(tmp_path / "in").iterdir()) == 1 and "notes.json" in capsys.readouterr().err
    assert len(counts(tmp_path / "out")) == 2
