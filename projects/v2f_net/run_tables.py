"""Run V2F-Net's tables on the installed data set. The paper's figures are CrowdHuman AP / MR / RecallAtJI.

Table 8 is table 2 with --configs citypersons.
"""

import sys

from crowdped.report.tables import Model, Row, main

BASELINE, V2F, NO_EPM, V_AND_F, F2, RETINANET, V2F_RETINANET = (
    Model(name, name) for name in ("faster_rcnn", "v2f", "v2f_no_epm", "v_and_f", "f2", "retinanet", "v2f_retinanet")
)
SOFT = Model("v2f_soft", "v2f", {"MODEL.V2F.EPM.LABELS": "soft"})
NMS_ON, ORACLE = "MODEL.V2F.NMS_ON", "MODEL.V2F.ORACLE"

_BY_IOU = {
    0.5: ("85.18 / 49.18", "85.01 / 53.75"),
    0.4: ("88.68 / 44.23", "88.85 / 47.38"),
    0.3: ("90.76 / 41.89", "91.39 / 41.22"),
    0.2: ("92.35 / 38.95", "93.20 / 35.08"),
    0.1: ("93.82 / 35.85", "94.86 / 29.23"),
}

TABLES = {
    "1": [
        *(Row(f"Full boxes, IoU {iou}", BASELINE, paper[0], iou=iou) for iou, paper in _BY_IOU.items()),
        *(
            Row(f"Visible boxes, IoU {iou}", NO_EPM, paper[1], boxes="visible", iou=iou)
            for iou, paper in _BY_IOU.items()
        ),
    ],
    "2": [
        Row("Baseline", BASELINE, "85.18 / 46.95 / 76.90"),
        Row("V2F", NO_EPM, "90.81 / 43.06 / 83.92"),
        Row("V2F and EPM", V2F, "91.03 / 42.28 / 84.20"),
    ],
    "3": [
        Row("F, NMS on full", BASELINE, "85.18 / 46.95 / 76.90"),
        Row("V&F, NMS on full", V_AND_F, "85.19 / 45.17 / 77.71"),
        Row("V&F, NMS on visible", V_AND_F, "86.70 / 51.94 / 79.61", {NMS_ON: "visible"}),
        Row("F², NMS on full", F2, "87.51 / 43.89 / 79.96"),
        Row("V2F, NMS on full", NO_EPM, "86.04 / 43.84 / 80.20", {NMS_ON: "full"}),
        Row("V2F, NMS on visible", NO_EPM, "90.81 / 43.06 / 83.92"),
    ],
    "4": [
        Row("V&F, visible boxes", V_AND_F, "78.92 / 65.78 / 74.78", {NMS_ON: "visible"}, boxes="visible"),
        Row("V2F, visible boxes", NO_EPM, "84.90 / 51.93 / 78.54", boxes="visible"),
    ],
    "5": [
        Row("Faster R-CNN", BASELINE, "85.18 / 46.95 / 76.90"),
        Row("V2F-Net on it", V2F, "91.03 / 42.28 / 84.20"),
        Row("RetinaNet", RETINANET, "81.81 / 56.64 / 74.58"),
        Row("V2F-Net on it", V2F_RETINANET, "84.92 / 53.99 / 76.75"),
    ],
    "6": [Row("Hard labels", V2F, "91.03 / 42.28"), Row("Soft labels", SOFT, "90.35 / 42.67")],
    "9": [
        Row("V2F-Net", V2F, "91.03 / 42.31"),
        Row("P-VDN", V2F, "91.99 / 20.52", {ORACLE: "P-VDN"}),
        Row("P-VDN+NMS", V2F, "95.14 / 17.67", {ORACLE: "P-VDN+NMS"}),
        Row("P-FEN", V2F, "92.25 / 35.56", {ORACLE: "P-FEN"}),
    ],
}

if __name__ == "__main__":
    sys.exit(main(TABLES, __doc__))
