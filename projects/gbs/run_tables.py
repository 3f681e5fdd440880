"""Run the Gaussian Balanced Sampling paper's tables on the installed data set, and one of ours on its parts.

The paper's figures are CrowdHuman AP / MR / Recall; those with a sign are relative to its best row.
"""

import sys

from crowdped.report.tables import Model, Row, main

POTO, GBS, LITERAL = (Model(name, name) for name in ("poto", "gbs", "gbs_literal"))
BEST = "89.3 / 50.3 / 97.3"


def sampler(**settings: object) -> Model:
    name = "_".join(["gbs", *(f"{key.lower()}-{value}" for key, value in settings.items())])
    return Model(name, "gbs", {f"MODEL.GBS.SAMPLER.{key}": value for key, value in settings.items()})


def thresholds(norm: bool, radius: int, low: float, high: float, paper: str) -> Row:
    model = sampler(DENSITY_NORM=norm, RADIUS=radius, DELTA_LOW=low, DELTA_HIGH=high)
    return Row(f"Norm {'on' if norm else 'off'}, r {radius}, δ_l {low}, δ_h {high}", model, paper)


def clip(pixels: int) -> Model:
    return Model(f"gbs_clip-{pixels}", "gbs", {"MODEL.GBS.PD_LOSS.DISTANCE_CLIP": pixels})


def matcher(name: str) -> Model:
    return Model(f"poto_{name}", "poto", {"MODEL.ONE_TO_ONE.MATCHER": name})


TABLES = {
    "1": [Row("POTO", POTO, "88.7 / 52.0 / 96.6"), Row("GBS", GBS, BEST)],
    "2": [
        thresholds(False, 4, 0, 0.9, "-3.4 / +6.3 / -1.8"),
        thresholds(False, 4, 0, 0.64, "-2.2 / +3.8 / +0.1"),
        thresholds(False, 4, 0, 0.62, "-1.8 / +3.0 / -0.2"),
        thresholds(False, 2, 0, 1.1, "-3.9 / +5.9 / -1.5"),
        thresholds(False, 2, 0, 0.7, "-0.1 / +0.5 / -1.3"),
        thresholds(False, 2, 0.2, 1.4, "-1.0 / +1.4 / -0"),
        thresholds(False, 2, 0.1, 1.4, "-2.5 / +4.2 / -2.3"),
        thresholds(False, 2, 0.2, 1.2, "-0.6 / +0.2 / -0.6"),
        thresholds(True, 2, 0, 0.4, "-3.6 / +6.4 / -0.3"),
        thresholds(True, 2, 0, 0.2, "-1.7 / +1.7 / -0.1"),
        Row("Norm on, r 2, δ_l 0, δ_h 0.1", GBS, BEST),
    ],
    "3": [
        Row("No distance clip", clip(0), "-3.9 / +6.2 / -0.2"),
        Row("μ 10", clip(10), "-1.7 / +1.7 / +0.2"),
        Row("μ 20", GBS, BEST),
    ],
    "4": [
        Row("Softmax", sampler(WEIGHTING="softmax"), "-1.4 / +0.5 / -1.3"),
        Row("Not normalised", sampler(WEIGHTING="unnormalised", DENSITY_NORM=False), ""),
        Row("No NRS", sampler(WEIGHTING="none"), "-15.2 / +18.0 / -0.9"),
        Row("Clip, μ_l 0.5", sampler(WEIGHTING="clip", MIN_WEIGHT=0.5), "-3.1 / +4 / -0.5"),
        Row("Clip, μ_l 0.1", sampler(WEIGHTING="clip"), BEST),
        Row("Additive, our default", GBS),
    ],
    "parts": [
        Row("POTO", POTO),
        Row("POTO, plain argmax", matcher("argmax")),
        Row("POTO, settled argmax", matcher("settled")),
        Row("GBS without the PD loss", Model("gbs_no_pd", "gbs", {"MODEL.GBS.PD_LOSS.WEIGHT": 0})),
        Row("GBS", GBS),
        Row("GBS with score weighting", GBS, at_test={"MODEL.GBS.SCORE_WEIGHTING.ENABLED": True}),
        Row("Eq. 5 as written", LITERAL),
    ],
}

if __name__ == "__main__":
    sys.exit(main(TABLES, __doc__))
