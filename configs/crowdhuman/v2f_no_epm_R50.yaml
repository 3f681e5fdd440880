_BASE_: [v2f_R50.yaml, ../variants/v2f_no_epm.yaml]
OUTPUT_DIR: output/crowdhuman/v2f_no_epm_R50
