"""The lines of a MOTChallenge result file, with the short gaps of each track filled."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ..data.records import Floats, as_xywh
from ..inference.people import People


class _Rows(NamedTuple):
    frame: int
    time: float
    people: dict[int, tuple[Floats, float]]  # by ID: x, y, w, h and the score


def _line(frame: int, track: int, box: Floats, score: float) -> str:
    x, y, w, h = box.tolist()
    return f"{frame},{track},{x + 1:.2f},{y + 1:.2f},{w:.2f},{h:.2f},{score:.4f},-1,-1,-1\n"  # its pixels count from 1


def detection_lines(frame: int, people: People) -> str:
    return "".join(_line(frame, -1, *row) for row in zip(as_xywh(people.boxes), people.scores.tolist(), strict=True))


class TrackLines:
    """Holds back the last ``longest_gap`` seconds, to fill in, with score 0, a person who comes back."""

    def __init__(self, longest_gap: float) -> None:
        self._longest_gap = longest_gap
        self._recent: deque[_Rows] = deque()

    def add(self, people: People) -> str:
        """The lines of the frames that are now too old to change."""
        assert people.ids is not None and people.frame is not None and people.time is not None
        ready = self.flush(before=people.time - self._longest_gap)
        rows = zip(as_xywh(people.boxes), people.scores.tolist(), strict=True)
        now = _Rows(people.frame, people.time, dict(zip(people.ids.tolist(), rows, strict=True)))
        for track in now.people.keys() - (self._recent[-1].people if self._recent else now.people).keys():
            self._fill(track, now)
        self._recent.append(now)
        return ready

    def _fill(self, track: int, now: _Rows) -> None:
        last = next((rows for rows in reversed(self._recent) if track in rows.people), None)
        for rows in self._recent if last else ():
            if last and rows.frame > last.frame:
                share = (rows.time - last.time) / (now.time - last.time)
                ends = [last.people[track][0], now.people[track][0]]
                rows.people[track] = (np.average(ends, axis=0, weights=[1 - share, share]), 0.0)

    def flush(self, before: float = float("inf")) -> str:
        lines = []
        while self._recent and self._recent[0].time < before:
            frame, _, people = self._recent.popleft()
            lines += [_line(frame, track, *people[track]) for track in sorted(people)]
        return "".join(lines)
