# V2F-Net's Table 3, V&F: both boxes from one head, with NMS on the full one.
_BASE_: faster_rcnn.yaml
MODEL:
  V2F:
    PARALLEL_VISIBLE: True
    NMS_ON: full
OUTPUT_DIR: output/mini/v_and_f
