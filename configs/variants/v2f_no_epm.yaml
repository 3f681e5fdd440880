# V2F-Net's Table 2, without the EPM.
MODEL:
  V2F:
    EPM:
      ENABLED: False
