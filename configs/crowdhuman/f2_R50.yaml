_BASE_: [faster_rcnn_R50.yaml, ../variants/f2.yaml]
OUTPUT_DIR: output/crowdhuman/f2_R50
