_BASE_: v2f_R50.yaml
MODEL:
  V2F:
    EPM:
      ENABLED: False
OUTPUT_DIR: output/crowdhuman/v2f_no_epm_R50
