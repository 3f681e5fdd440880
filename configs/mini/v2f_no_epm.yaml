_BASE_: [v2f.yaml, ../variants/v2f_no_epm.yaml]
OUTPUT_DIR: output/mini/v2f_no_epm
