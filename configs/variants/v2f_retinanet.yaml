# V2F-Net's Table 5, on RetinaNet.
MODEL:
  META_ARCHITECTURE: V2FNet
  V2F:
    DETECTOR: CrowdRetinaNet
