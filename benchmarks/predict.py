"""What `crowdped predict` adds to the model: on 1080p video, and on 12-megapixel photos."""

import argparse
import contextlib
import os
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from crowdped import Detector
from crowdped.arrays import Pixels
from crowdped.jobs.job import Inputs
from crowdped.jobs.prediction import Options, Prediction
from crowdped.media.video import VideoReader

from .harness import Step, hardware, race

_PHOTO_SIZE = (4000, 3000)


def _frames(video: Path, count: int | None) -> list[Pixels]:
    with contextlib.closing(VideoReader(video)) as reader:
        return [frame.read() for frame in islice(reader, count)]


def _write_photos(folder: Path, frame: Pixels, count: int) -> Path:
    grain = np.random.default_rng(0).integers(8, size=(*_PHOTO_SIZE[::-1], 3), dtype=np.uint8)
    photo = Image.fromarray(cv2.add(cv2.resize(frame, _PHOTO_SIZE), grain))
    folder.mkdir()
    for number in range(count):
        photo.save(folder / f"{number}.jpg", quality=92)
    return folder


def model_alone(model: str, device: str, video: Path, count: int | None = None) -> Step:
    detector, frames = Detector.load(model, device=device), _frames(video, count)
    return lambda: detector(list(frames))


def _predict(model: str, device: str, source: Path, output: Path, options: Options) -> Step:
    detector = Detector.load(model, device=device)

    def step() -> None:
        with open(os.devnull, "w") as quiet, contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
            Prediction(Inputs([str(source)]), output, options).run(detector)

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="pretrained/fast")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--video", type=Path, required=True, help="1080p footage")
    parser.add_argument("--frames", type=int, default=40)
    parser.add_argument("--photos", type=int, default=4, help="each is the video's first frame, enlarged, with grain")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        video, folder, predict = args.video, Path(scratch), partial(_predict, args.model, args.device)
        photos = _write_photos(folder / "photos", _frames(video, 1)[0], args.photos)
        contenders = {
            "the model on decoded frames": partial(model_alone, args.model, args.device, video, args.frames),
            "predict --track": partial(predict, video, folder / "a", Options(track=True, max_frames=args.frames)),
            "predict --no-draw, photos": partial(predict, photos, folder / "b", Options(draw=False)),
            "predict, photos": partial(predict, photos, folder / "c", Options()),
        }
        timings = race(contenders, args.device, args.rounds)
    alone, tracked, undrawn, drawn = timings.values()
    notes = ["", f"{alone.over(tracked, '%')} of the model's frame rate", "", f"{drawn.over(undrawn)} the time"]
    print(f"{args.model} on {hardware(args.device)}: {args.frames} frames, {args.photos} photos")
    for (name, timing), note in zip(timings.items(), notes, strict=True):
        print(f"{name:<34}{timing}  {note}")


if __name__ == "__main__":
    main()
