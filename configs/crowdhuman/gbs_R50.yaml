_BASE_: [poto_R50.yaml, ../variants/gbs.yaml]
OUTPUT_DIR: output/crowdhuman/gbs_R50
