_BASE_: [gbs.yaml, ../variants/gbs_literal.yaml]
OUTPUT_DIR: output/mini/gbs_literal
