_BASE_: [faster_rcnn.yaml, ../variants/retinanet.yaml]
OUTPUT_DIR: output/mini/retinanet
