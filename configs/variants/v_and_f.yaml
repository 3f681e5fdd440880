# V2F-Net's Table 3, V&F: both boxes from one head, with NMS on the full one.
MODEL:
  V2F:
    PARALLEL_VISIBLE: True
    NMS_ON: full
