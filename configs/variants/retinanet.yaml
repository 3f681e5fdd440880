# The one-stage baseline of V2F-Net's Table 5.
MODEL:
  META_ARCHITECTURE: CrowdRetinaNet
