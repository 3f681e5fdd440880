# V2F-Net's Table 3, F²: a second head refines the full box, and does not score it again.
MODEL:
  META_ARCHITECTURE: V2FNet
  V2F:
    DETECT: full
    EPM:
      ENABLED: False
