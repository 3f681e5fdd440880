_BASE_: v2f_one_to_one.yaml
MODEL:
  V2F:
    RESCORER:
      ENABLED: True
      CANDIDATES_PER_IMAGE: 100
OUTPUT_DIR: output/mini/best
