_BASE_: [../crowdhuman/faster_rcnn_R50.yaml, base.yaml]
OUTPUT_DIR: output/citypersons/faster_rcnn_R50
