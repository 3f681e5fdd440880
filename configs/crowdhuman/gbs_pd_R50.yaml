_BASE_: [gbs_R50.yaml, ../variants/gbs_pd.yaml]
OUTPUT_DIR: output/crowdhuman/gbs_pd_R50
