_BASE_: [gbs_R50.yaml, ../variants/gbs_literal.yaml]
OUTPUT_DIR: output/crowdhuman/gbs_literal_R50
