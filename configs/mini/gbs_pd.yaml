_BASE_: [gbs.yaml, ../variants/gbs_pd.yaml]
OUTPUT_DIR: output/mini/gbs_pd
