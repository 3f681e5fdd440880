# With the PD loss, which the default leaves out: see projects/gbs.
_BASE_: gbs.yaml
MODEL:
  GBS:
    PD_LOSS:
      WEIGHT: 0.1
OUTPUT_DIR: output/mini/gbs_pd
