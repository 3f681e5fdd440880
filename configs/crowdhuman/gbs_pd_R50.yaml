# Another name for gbs_R50.
_BASE_: gbs_R50.yaml
OUTPUT_DIR: output/crowdhuman/gbs_pd_R50
