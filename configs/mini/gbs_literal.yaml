_BASE_: [gbs_pd.yaml, ../variants/gbs_literal.yaml]
OUTPUT_DIR: output/mini/gbs_literal
