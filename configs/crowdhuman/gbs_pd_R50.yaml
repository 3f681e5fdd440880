# With the PD loss, which the default leaves out: see projects/gbs.
_BASE_: gbs_R50.yaml
MODEL:
  GBS:
    PD_LOSS:
      WEIGHT: 0.1
OUTPUT_DIR: output/crowdhuman/gbs_pd_R50
