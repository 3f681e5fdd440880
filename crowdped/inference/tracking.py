"""The same ID for the same person from frame to frame, by BoT-SORT from the ``trackers`` package."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..data.records import Floats, Pixels
from ..errors import require
from .people import People

_MOTION_WIDTH = 384  # the camera's motion is measured on a picture about this wide


@dataclass(frozen=True)
class TrackerSettings:
    """Chosen by ``benchmarks/tracking.py``. Scores are on a scale that puts the model's own threshold at 0.5."""

    start_score: float = 0.6  # a new track needs this,
    strong_score: float = 0.5  # a lost one is found again with this, and a weaker detection only continues a track
    strong_overlap: float = 0.15  # the least IoU times score, between a track's forecast and a strong detection
    weak_overlap: float = 0.5  # the least IoU with a weak one
    memory: float = 2.0  # seconds for which a lost track is kept
    longest_gap: float = 1.0  # seconds. In result files, a track's shorter gaps are filled.


class CameraMotion:
    """How the whole picture has moved since the last frame, as a (2, 3) affine map."""

    def __init__(self) -> None:
        from trackers import CMC, CMCConfig

        self._estimator = CMC(CMCConfig(downscale=1, sof_max_corners=150, sof_min_distance=12))

    def __call__(self, pixels: Pixels) -> Floats:
        step = max(1, round(pixels.shape[1] / _MOTION_WIDTH))
        small = cv2.resize(pixels, (max(1, pixels.shape[1] // step), max(1, pixels.shape[0] // step)))
        return self._estimator.estimate(small) * np.array([1, 1, step])


class Tracker:
    """For one video. Give it the weak detections too: they keep a track alive while its person is mostly hidden."""

    def __init__(self, score_threshold: float, settings: TrackerSettings | None = None) -> None:
        require("trackers", "supervision")
        from trackers import BoTSORTTracker

        self.settings = settings = settings or TrackerSettings()
        self._knots = (0, min(max(score_threshold, 0.01), 0.99), 1)
        self._camera = CameraMotion()
        # Given times, it counts in thirtieths of a second whatever the video's rate, stride or dropped frames.
        self._tracker = BoTSORTTracker(
            lost_track_buffer=round(30 * settings.memory),
            track_activation_threshold=settings.start_score,
            high_conf_det_threshold=settings.strong_score,
            minimum_iou_threshold_first_assoc=settings.strong_overlap,
            minimum_iou_threshold_second_assoc=settings.weak_overlap,
            enable_cmc=False,
        )

    def __call__(self, people: People, motion: Floats | None = None) -> People:
        """Those who belong to a track, with IDs from 1. The camera's ``motion`` is measured unless it is given."""
        from supervision import Detections
        from trackers import CMC

        if motion is None and isinstance(people.source, np.ndarray):
            motion = self._camera(people.source)
        CMC.apply_batch(motion, self._tracker.tracks)
        scores = np.interp(people.scores, self._knots, (0, 0.5, 1))
        detections = Detections(people.boxes, confidence=scores, data={"row": np.arange(len(people))})
        tracked = self._tracker.update(detections, timestamp=people.time)
        ids = np.zeros(len(people), np.intp)
        if len(tracked) and tracked.tracker_id is not None:
            ids[tracked.data["row"]] = tracked.tracker_id + 1
        return replace(people, ids=ids)[ids > 0]
