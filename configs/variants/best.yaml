# Beyond the papers: V2F-Net with a loose NMS and a rescorer behind it.
MODEL:
  ROI_HEADS:
    NMS_THRESH_TEST: 0.6
  V2F:
    RESCORER:
      ENABLED: True
      LOSS_WEIGHT: 3.0
