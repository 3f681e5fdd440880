_BASE_: poto.yaml
MODEL:
  ONE_TO_ONE:
    MATCHER: settled
  GBS:
    SAMPLER:
      ENABLED: True
OUTPUT_DIR: output/mini/gbs
