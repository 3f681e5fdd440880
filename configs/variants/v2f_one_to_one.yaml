# Beyond the papers: the one-to-one detector as the VDN. Both boxes, and no NMS anywhere.
MODEL:
  META_ARCHITECTURE: V2FNet
  V2F:
    DETECTOR: OneToOneDetector
    RESCORER:
      ENABLED: True
