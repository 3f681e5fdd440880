_BASE_: poto_R50.yaml
MODEL:
  ONE_TO_ONE:
    MATCHER: settled
  GBS:
    SAMPLER:
      ENABLED: True
OUTPUT_DIR: output/crowdhuman/gbs_R50
