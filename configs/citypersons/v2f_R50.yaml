_BASE_: [../crowdhuman/v2f_R50.yaml, base.yaml]
OUTPUT_DIR: output/citypersons/v2f_R50
