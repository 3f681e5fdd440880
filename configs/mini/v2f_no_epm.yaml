_BASE_: v2f.yaml
MODEL:
  V2F:
    EPM:
      ENABLED: False
OUTPUT_DIR: output/mini/v2f_no_epm
